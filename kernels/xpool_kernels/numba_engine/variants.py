"""What is compiled into a kernel, and how it is chosen."""

from dataclasses import dataclass, replace

import numpy as np

from xpool_kernels.allocation import CACHE_LINE, LARGE_RESULT
from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, is_integer, limits
from xpool_kernels.numba_engine.simd import LANES
from xpool_kernels.numba_engine.tallies import Extreme, Spread, Sum, Tally, Winner
from xpool_kernels.numba_engine.trees import Tree, roundings, stages
from xpool_kernels.pooling import Rules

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


@dataclass(frozen=True)
class Variant:
    """All that can affect a result's bits follows from the options, and never from the block."""

    reduction: str
    backward: bool
    cell: DType
    weight: DType | None
    weighs_rows: bool
    result: DType
    work: DType
    """The float type of counts, and of sums that are not exact."""
    place: DType
    masks_nan: bool
    masks_nodata: bool
    hopeful: bool
    """Takes every cell for valid, counts nothing, and stops at the first sign that it is wrong."""
    stride: int | None
    down: Tree | None
    along: Tree | None
    spread: Tree | None
    """None where the taps are merged one by one, in a loop for any number of them."""
    scans: bool
    """The rows are merged by ``Scan``, and not along a tree."""
    long: bool
    streams: bool
    """The result is written past the cache."""
    fixes_shape: bool
    """The planes are so narrow that their bookkeeping would cost more than their cells."""

    @property
    def tallies(self) -> tuple[Tally, ...]:
        name = self.reduction
        count = () if self.hopeful else (Sum("count", self.work),)
        if name in ("max", "min") and self.backward:
            return Winner(self.cell, name == "max", self.place), *count
        if name in ("max", "min", "median", "mode"):
            return Extreme(self.cell, name == "max"), *count
        if name in ("var", "std"):
            return Spread(), *count
        weight = () if self.weight is None or name == "sum" else (Sum("weight", FLOAT64),)
        if name == "count" or self.backward:
            return *weight, *count
        exact = name == "sum" and is_integer(self.result)
        return Sum("total", self.result if exact else self.work, not self.hopeful), *weight, *count

    @property
    def wide_tallies(self) -> tuple[Tally, ...]:
        """The same, but with a float64 total where a float32 one would round."""
        if not self.may_overflow:
            return self.tallies
        return Sum("total", FLOAT64), *self.tallies[1:]

    @property
    def goes_by_bands(self) -> bool:
        """Whether each band of rows is done in all planes before the next, to reuse its weights."""
        keeps_rows = self.scans or len(self.down or ()) > 1
        return self.weight is not None and not self.weighs_rows and not keeps_rows

    @property
    def rounds(self) -> bool:
        return self.reduction in ("mean", "median") and is_integer(self.result)

    @property
    def may_overflow(self) -> bool:
        """Whether a sum can be infinite where a float64 sum would not be."""
        sums = self.reduction in ("mean", "sum") and not self.backward
        return sums and self.work == self.cell == FLOAT32

    @property
    def may_overflow_float64(self) -> bool:
        """Whether a float64 sum can be infinite though the result is not."""
        if self.reduction == "mean" and self.backward:
            return self.weight is not None and self.weight == FLOAT64
        is_wide = self.cell == FLOAT64 or (self.weight is not None and self.weight == FLOAT64)
        return is_wide and self.reduction in ("mean", "var", "std")

    @property
    def careful(self) -> "Variant":
        return replace(self, hopeful=False)

    @property
    def wide(self) -> "Variant":
        return replace(self, hopeful=False, work=FLOAT64, streams=False)


def choose(
    reduction: str,
    x: Array,
    weights: Array | None,
    rows: Taps,
    columns: Taps,
    rules: Rules,
    out: Array,
    *,
    backward: bool,
) -> Variant:
    """The quickest kernel that may give the result."""
    large, sorts = x.size >= _LARGE_BLOCK, reduction in ("median", "mode")
    trees = [stages(taps.window, taps.stride) for taps in (rows, columns)]
    scans = _scans(rows) and not sorts
    stride = 1 if len(columns.present) == 1 else columns.stride

    def compiled_in(tree: Tree) -> Tree | None:
        worthwhile = len(tree) > 1 or (large and tree[0].length <= _MOST_COMPILED)
        return tree if worthwhile and not sorts else None

    places = len(rows.cells) << place_shift(columns)
    return Variant(
        reduction=reduction,
        backward=backward,
        cell=x.dtype,
        weight=None if weights is None else weights.dtype,
        weighs_rows=weights is not None and weights.shape[-1] == 1,
        result=out.dtype,
        work=_work_type(
            reduction, x.dtype, weights is not None, rows, columns, out.dtype, backward
        ),
        place=np.dtype("int32") if places < 2**31 - 1 else INT64,
        masks_nan=rules.masked and not is_integer(x.dtype),
        masks_nodata=rules.masked and rules.has_nodata,
        hopeful=_can_hope(reduction, rows, columns, rules, backward),
        stride=stride if large and stride <= _MOST_COMPILED else None,
        down=None if scans else compiled_in(trees[0]),
        along=compiled_in(trees[1]),
        spread=compiled_in(stages(columns.window, 1)) if backward else None,
        scans=scans,
        streams=not backward and _can_stream(out),
        fixes_shape=x.shape[-1] <= _NARROW and x.size >= _HUGE_BLOCK,
        long=max(tree[-1].reads for tree in trees) > _LONG and not sorts,
    )


def place_shift(columns: Taps) -> int:
    """A cell's place is its padded row, shifted left by this, and its padded column."""
    return len(columns.cells).bit_length()


def _scans(rows: Taps) -> bool:
    overlaps = len(stages(rows.window, rows.stride)) > 1
    is_tall = _TALL <= rows.window <= _LONG
    return overlaps and is_tall and rows.dilation == 1 and rows.origin is not None


def _can_stream(out: Array) -> bool:
    aligned = out.ctypes.data % CACHE_LINE == 0 and out.shape[-1] % LANES == 0
    return aligned and out.nbytes >= LARGE_RESULT


def _can_hope(reduction: str, rows: Taps, columns: Taps, rules: Rules, backward: bool) -> bool:
    any_cell_will_do = rules.min_count == 1 and (rules.skipna or not rules.masked)
    if reduction in ("max", "min") and backward:
        return any_cell_will_do
    if rules.masked and (rules.has_nodata or np.isnan(rules.padding_value)):
        return False
    if rows.present.min() * columns.present.min() < rules.min_count:
        return False
    if reduction in ("max", "min"):
        return any_cell_will_do or not rules.masked
    return reduction in ("mean", "sum")


def _work_type(
    reduction: str,
    cell: DType,
    weighted: bool,
    rows: Taps,
    columns: Taps,
    result: DType,
    backward: bool,
) -> DType:
    cells = rows.window * columns.window
    if weighted or cells >= _FLOAT32_EXACT or reduction in ("var", "std"):
        return FLOAT64
    if reduction not in ("mean", "sum"):
        return FLOAT32
    if reduction == "mean" and is_integer(result):
        # With a bit to spare, a quotient is on the same side of every half as the exact one.
        return FLOAT32 if 2 * cells * max(map(abs, limits(cell))) < _FLOAT32_EXACT else FLOAT64
    if is_integer(cell) and not backward:
        narrow = cells * max(map(abs, limits(cell))) < _FLOAT32_EXACT
    else:
        down = 2 if _scans(rows) else roundings(rows.window, rows.stride)
        narrow = down + roundings(columns.window, columns.stride) < _FLOAT32_ROUNDINGS
    return FLOAT32 if narrow and result == FLOAT32 else FLOAT64
