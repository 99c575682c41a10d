"""What is compiled into a kernel, and how it is chosen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpool_kernels.allocation import CACHE_LINE, LANES, LARGE_RESULT
from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, is_integer, limits
from xpool_kernels.numba_engine.tallies import Extreme, PackedWinner, Spread, Sum, Tally, Winner
from xpool_kernels.numba_engine.trees import Tree, roundings, stages
from xpool_kernels.padding import CONSTANT
from xpool_kernels.reductions import COUNT, MAX, MEAN, MEAN_SQUARE, MIN, SUM, VARIANCE, Reduction
from xpool_kernels.slab import Slab

# Each rounding is off by at most 2**-24 in float32, and a mean may be off by 2e-6.
_FLOAT32_ROUNDINGS = 32
_FLOAT32_EXACT = 2**24
# And in float64 by 2**-53 and 1e-13, for the two axes together.
_LONG = 400
# Smaller blocks are done before a kernel for their stride and window could be compiled.
_LARGE_BLOCK = 1 << 14
_MOST_COMPILED = 8
# From this height on, a scan reads fewer lines than a tree.
_TALL = 16
# A kernel for one shape of plane pays only for narrow planes, and for very many of them.
_NARROW = 128
_HUGE_BLOCK = 1 << 20
# Beyond these, a window's rows or its sorted taps no longer fit the registers.
_MOST_DIRECT_ROWS, _MOST_DIRECT_RANKS = 9, 27
# Larger windows are merged as quickly by way of a line, unless cells or planes are narrow.
_ALWAYS_DIRECT = 4
# Of bytes, in a direct kernel.
_MOST_LANES = 32


class DirectShape(NamedTuple):
    """A strip of small windows."""

    rows: int
    new_rows: int
    """Those that the row of windows above did not read."""
    adjacent: int
    """So many of the new ones follow each other in memory, and are prefetched as one run."""
    columns: int
    stride: int
    lanes: int
    span: int
    """The columns under it."""

    @property
    def reach(self) -> int:
        """The lanes that hold them. LLVM does badly with vectors of other sizes than 2**n."""
        return 1 << (self.span - 1).bit_length()

    @property
    def taps(self) -> int:
        return self.rows * self.columns


@dataclass(frozen=True)
class Variant:
    """The choices that are compiled into one kernel.

    All that can affect a result's bits follows from the options, and never from the block.
    """

    reduction: Reduction
    backward: bool
    cell: DType
    weight: DType | None
    weighs_rows: bool
    has_shares: bool
    result: DType
    work: DType
    """The float type of counts, and of sums that are not exact."""
    place: DType
    masks_nan: bool
    masks_nodata: bool
    dense: bool
    """Assumes that no cell is missing, and stops at the first sign of one. Otherwise the kernel
    is masked: it tests and counts the cells."""
    stride: int | None
    down: Tree | None
    along: Tree | None
    spread: Tree | None
    """None where the taps are merged one by one, in a loop for any number of them."""
    scans: bool
    """The rows are merged by ``RowScanner``, and not along a tree."""
    long: bool
    """So many taps are merged that they are grouped, to keep rounding errors small."""
    streams: bool
    """The result is written with stores that bypass the cache."""
    direct: DirectShape | None
    """The taps are read straight from the input, and not by way of a padded line."""
    fixes_shape: bool
    """The planes' sizes are compiled in: narrow planes spend more on indices than on cells."""

    @property
    def tallies(self) -> tuple[Tally, ...]:
        statistic = self.reduction.statistic
        count = () if self.dense else (Sum("count", self.whole or self.work),)
        if statistic in (MAX, MIN) and self.backward:
            fits = max(self.cell.itemsize, self.place.itemsize) <= 4
            return (PackedWinner if fits else Winner)(
                self.cell, statistic == MAX, self.place
            ), *count
        if statistic in (MAX, MIN) or not self.reduction.merges:
            return Extreme(self.cell, statistic == MAX), *count
        if statistic == VARIANCE:
            return Spread(), *count
        if statistic not in (COUNT, SUM, MEAN, MEAN_SQUARE):
            raise KeyError(statistic)
        has_weight = (self.weight is not None or self.has_shares) and statistic != SUM
        weight = (Sum("weight", FLOAT64),) if has_weight else ()
        if statistic == MEAN_SQUARE:
            return Sum("total", FLOAT64, not self.dense, squares=True), *weight, *count
        if statistic == COUNT or self.backward:
            return *weight, *count
        exact = statistic == SUM and is_integer(self.result)
        total = self.whole or (self.result if exact else self.work)
        return Sum("total", total, not self.dense), *weight, *count

    @property
    def whole(self) -> DType | None:
        """The type in which small windows of narrow integers are summed and counted."""
        is_narrow = is_integer(self.cell) and self.cell.itemsize <= 2
        is_plain = self.direct is not None and self.weight is None
        return np.dtype(f"i{2 * self.cell.itemsize}") if is_narrow and is_plain else None

    @property
    def read_tallies(self) -> tuple[Tally, ...]:
        """What cells are read as. A scan keeps a float64 total where a float32 one would round."""
        if not (self.scans and self.may_overflow):
            return self.tallies
        return Sum("total", FLOAT64), *self.tallies[1:]

    @property
    def keeps_rows(self) -> bool:
        """Whether rows of windows share merged rows, so that each row is read only once."""
        return self.scans or len(self.down or ()) > 1

    @property
    def goes_by_bands(self) -> bool:
        """Whether each band of rows is done in all planes before the next, to reuse its weights."""
        return self.weight is not None and not self.weighs_rows and not self.keeps_rows

    @property
    def rounds(self) -> bool:
        return self.reduction.is_average and is_integer(self.result)

    @property
    def may_overflow(self) -> bool:
        """Whether a sum can be infinite where a float64 sum would not be."""
        sums = self.reduction.is_linear and not self.backward
        return sums and self.work == self.cell == FLOAT32

    @property
    def may_overflow_float64(self) -> bool:
        """Whether a float64 sum can be infinite though the result is not."""
        wide_weights = self.weight is not None and self.weight == FLOAT64
        wide_cells = self.cell == FLOAT64 and not (self.backward and self.reduction.is_linear)
        return self.reduction.statistic.averages and (wide_weights or wide_cells)


def choose(reduction: Reduction, slab: Slab, out: Array, *, backward: bool) -> Variant:
    """The quickest kernel that may give the result."""
    x, weights, rows, columns, rules = slab.x, slab.weights, slab.rows, slab.columns, slab.rules
    large, by_tap = x.size >= _LARGE_BLOCK, not reduction.merges or slab.footprint is not None
    trees = [stages(taps.window, taps.stride) for taps in (rows, columns)]
    scans = _scans(rows) and not by_tap
    stride = 1 if len(columns.present) == 1 else columns.stride

    def compiled_in(tree: Tree) -> Tree | None:
        worthwhile = len(tree) > 1 or (large and tree[0].length <= _MOST_COMPILED)
        return tree if worthwhile and not by_tap else None

    reads = rows.window * columns.window if by_tap else max(tree[-1].reads for tree in trees)
    places = len(rows.cells) << place_shift(columns)
    fixes_shape = x.shape[-1] <= _NARROW and x.size >= _HUGE_BLOCK
    is_simple = large and (not reduction.merges or all(len(tree) == 1 for tree in trees))
    return Variant(
        reduction=reduction,
        backward=backward,
        cell=slab.cell_type,
        weight=None if weights is None else weights.dtype,
        weighs_rows=weights is not None and weights.shape[-1] == 1,
        has_shares=slab.has_shares,
        result=out.dtype,
        work=_work_type(reduction, slab, out.dtype, backward),
        place=np.dtype("int32") if places < 2**31 - 1 else INT64,
        masks_nan=rules.masked and not is_integer(slab.cell_type),
        masks_nodata=rules.masked and rules.has_nodata,
        dense=_may_be_dense(reduction, slab, backward),
        stride=stride if large and stride <= _MOST_COMPILED else None,
        down=None if scans else compiled_in(trees[0]),
        along=compiled_in(trees[1]),
        spread=compiled_in(stages(columns.window, 1)) if backward else None,
        scans=scans,
        streams=not backward and _can_stream(out),
        direct=_direct(reduction, slab, stride, fixes_shape)
        if is_simple and not backward
        else None,
        fixes_shape=fixes_shape,
        long=reads > _LONG and reduction.merges,
    )


def place_shift(columns: Taps) -> int:
    """A cell's place is its padded row, shifted left by this, and its padded column."""
    return len(columns.cells).bit_length()


def _direct(reduction: Reduction, slab: Slab, stride: int, fixes_shape: bool) -> DirectShape | None:
    rows, columns = slab.rows, slab.columns
    is_small = rows.window <= _MOST_DIRECT_ROWS and max(columns.window, stride) <= _MOST_COMPILED
    if not reduction.merges:
        is_small = is_small and rows.window * columns.window <= _MOST_DIRECT_RANKS
    elif max(rows.window, columns.window) > _ALWAYS_DIRECT:
        is_narrow = fixes_shape or slab.x.itemsize <= 2
        is_small = is_small and columns.stride >= columns.window and is_narrow
    is_plain = columns.dilation == 1 and slab.footprint is None and not slab.has_shares
    is_plain = is_plain and not columns.border.size and CONSTANT not in rows.cells[rows.border]
    if not (is_small and is_plain):
        return None
    lanes = (
        LANES if slab.weights is not None else max(LANES, _MOST_LANES // slab.cell_type.itemsize)
    )
    windows = min(lanes, len(columns.present)) if fixes_shape else lanes
    new_rows, span = min(rows.stride, rows.window), (windows - 1) * stride + columns.window
    adjacent = min(new_rows, 2) if new_rows % 2 == 0 and new_rows <= 4 else 1
    shape = DirectShape(rows.window, new_rows, adjacent, columns.window, stride, lanes, span)
    return shape._replace(lanes=min(lanes, shape.reach))


def _scans(rows: Taps) -> bool:
    overlaps = len(stages(rows.window, rows.stride)) > 1
    is_tall = _TALL <= rows.window <= _LONG
    return overlaps and is_tall and rows.dilation == 1 and rows.origin is not None


def _can_stream(out: Array) -> bool:
    aligned = out.ctypes.data % CACHE_LINE == 0 and out.shape[-1] % _MOST_LANES == 0
    return aligned and out.nbytes >= LARGE_RESULT


def _may_be_dense(reduction: Reduction, slab: Slab, backward: bool) -> bool:
    rules, is_extreme = slab.rules, reduction.statistic.tally == "best"
    any_cell_will_do = rules.min_count == 1 and (rules.skipna or not rules.masked)
    if is_extreme and backward:
        return any_cell_will_do
    if rules.masked and (rules.has_nodata or np.isnan(rules.padding_value)):
        return False
    if slab.fewest_present < rules.min_count:
        return False
    if is_extreme:
        return any_cell_will_do or not rules.masked
    return reduction.is_linear if backward else reduction.statistic.tally == "total"


def _work_type(reduction: Reduction, slab: Slab, result: DType, backward: bool) -> DType:
    rows, columns, cell = slab.rows, slab.columns, slab.cell_type
    cells = rows.window * columns.window
    if (
        slab.weights is not None
        or slab.has_shares
        or (slab.footprint is not None and reduction.is_linear)
        or cells >= _FLOAT32_EXACT
        or reduction.statistic.degree > 1
    ):
        return FLOAT64
    if not reduction.is_linear:
        return FLOAT32
    if reduction.is_average and is_integer(result):
        # With a bit to spare, a quotient is on the same side of every half as the exact one.
        return FLOAT32 if 2 * cells * max(map(abs, limits(cell))) < _FLOAT32_EXACT else FLOAT64
    if is_integer(cell) and not backward:
        narrow = cells * max(map(abs, limits(cell))) < _FLOAT32_EXACT
    else:
        down = 2 if _scans(rows) else roundings(rows.window, rows.stride)
        narrow = down + roundings(columns.window, columns.stride) < _FLOAT32_ROUNDINGS
    return FLOAT32 if narrow and result == FLOAT32 else FLOAT64
