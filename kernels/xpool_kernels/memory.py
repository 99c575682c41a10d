"""The most bytes that the kernels hold beside their inputs. It is for sizing blocks."""

from collections.abc import Sequence
from math import prod

from xpool_kernels.allocation import LANES
from xpool_kernels.dtypes import FLOAT32, FLOAT64, DType
from xpool_kernels.merged_gradients import GRADIENT_CELLS
from xpool_kernels.numpy_engine.bands import BAND_CELLS
from xpool_kernels.partials import MOST_CELLS, Partials
from xpool_kernels.pooling import Pooling
from xpool_kernels.reductions import RANGE
from xpool_kernels.run import SLAB_CELLS
from xpool_kernels.sorting import slides_histogram, sorts_singly, suits_byte_histograms

# Bytes per cell for a step that NumPy takes in float64, with its temporary arrays.
_FLOAT64_STEP = 6 * FLOAT64.itemsize


def partial_bytes(
    partials: Partials, cells: int, windows: int, *, merges: bool, reordered: bool
) -> int:
    """For ``partial``, or for ``merge`` with so many records as its cells. With the result."""
    pooling, record = partials.pooling, partials.dtype.itemsize
    # Cells may be masked or reordered, each in a copy. Squares take float64 copies as well.
    squares = pooling.reduction.statistic.degree > 1
    per_cell = _FLOAT64_STEP if squares else 2 * partials.source_type.itemsize + 2
    if partials.source_type == FLOAT64:  # Cells whose sums overflow are copied at another scale.
        per_cell += 2 * FLOAT64.itemsize
    # Each field is copied out, and records that overflow are copied at another scale.
    per_cell += record + _FLOAT64_STEP if merges else _transform_bytes(pooling)
    is_copied = merges or reordered or partials.copies_cells
    most = max(MOST_CELLS, 2 * cells // windows)
    at_once = min(cells, most) if is_copied else 0
    # The engines' tables take a few numbers for each row, and rows may be short.
    return per_cell * at_once + cells // 8 + 4 * record * windows


def gradient_bytes(cells: int, windows: int) -> int:
    """Without the result."""
    return 2 * _FLOAT64_STEP * (min(cells, GRADIENT_CELLS) + windows)


def finish_bytes(pooling: Pooling) -> int:
    """For each record, without the result."""
    return _FLOAT64_STEP * (2 if pooling.reduction.transform else 1)


def scratch_bytes(
    pooling: Pooling,
    shapes: Sequence[Sequence[int]],
    types: Sequence[DType],
    *,
    reordered: bool,
    backward: bool,
) -> int:
    """For ``pool_block`` or ``backward_block``, without the result.

    ``shapes`` are those of the cells, the windows and any weights, with the pooled axes last.
    ``types`` are those of the source, any incoming gradient, and any weights.
    """
    ndim = len(pooling.axes)
    cells, windows, *weights = ((prod(one[:-ndim]), prod(one[-ndim:-1]), one[-1]) for one in shapes)
    if sorts_singly(pooling):
        # Windows that do not lie end to end may each have a list of their cells.
        sides = zip(pooling.axes, shapes[1][-ndim:], strict=True)
        lists = sum(8 * count * (axis.window + 32) for axis, count in sides if not axis.tiles)
        return (
            pooling.window_cells * (3 * pooling.cell_type.itemsize + 18)
            + 80 * prod(windows)
            + lists
        )
    planes = min(prod(cells[:-2]), max(SLAB_CELLS // prod(cells[-2:]), 1))
    in_slab, out_slab = planes * prod(cells[-2:]), planes * prod(windows[-2:])
    is_complex = pooling.cell_type.kind == "c"
    converts = pooling.converts or is_complex or pooling.result_type.char == "e"
    converts = (converts and not pooling.engine_rounds) or pooling.reduction.transform is not None

    total = _engine_bytes(pooling, cells, windows, backward)
    total += (in_slab + out_slab) * _transform_bytes(pooling)
    if reordered or is_complex or types[0] != pooling.cell_type:
        # The next slab is made before the last one is let go.
        slabs = 1 + (planes < prod(cells[:-2])) + is_complex
        total += slabs * in_slab * pooling.cell_type.itemsize
    if backward:
        # The incoming gradient is converted, and near a padded edge spread out.
        padded = any(axis.mode != "clipped" for axis in pooling.axes)
        if reordered or converts or padded or types[1] != pooling.result_type:
            total += out_slab * (2 + 2 * is_complex) * (8 if converts else types[1].itemsize + 2)
    made = in_slab if backward else out_slab
    if pooling.reduction.statistic == RANGE:  # It holds both extremes, or both of their gradients.
        total += prod(cells if backward else windows) * (8 if backward else _FLOAT64_STEP)
    if converts:
        total += made * _FLOAT64_STEP
    elif reordered or not backward:
        # Sums that overflow are worked out again.
        total += made * (32 if pooling.cell_type.itemsize == 8 and types[0].kind in "iu" else 4)
    for shape in weights:
        spread = (planes if prod(shape[:-2]) > 1 else 1) * cells[-2]
        is_plain = not reordered and types[-1] in (FLOAT32, FLOAT64) and shape == cells
        total += 0 if is_plain else spread * shape[-1] * 8
    return total


def _transform_bytes(pooling: Pooling) -> int:
    """Transformed cells are masked in a copy, and the steps between take about as much again."""
    transform = pooling.reduction.transform
    return 3 * transform.dtype.itemsize if transform else 0


def _engine_bytes(
    pooling: Pooling, cells: Sequence[int], windows: Sequence[int], backward: bool
) -> int:
    rows, columns, is_numpy = pooling.rows, pooling.columns, pooling.engine == "numpy"
    width = max(cells[-1], (windows[-1] - 1) * columns.stride + columns.span)
    total = 160 * max(min(BAND_CELLS, prod(cells[:-1]) * width), 2 * width)
    under_windows = min(rows.span, cells[-2]) * width
    if rows.stride < rows.span:
        # A running tally has up to three float64, and a window's rows are tallied from both ends.
        total += 2 * 3 * 8 * under_windows
    if is_numpy or backward:
        is_heavy = backward or pooling.weighted or pooling.reduction.statistic.degree > 1
        total += (_FLOAT64_STEP if is_heavy and is_numpy else 16) * under_windows
    if pooling.footprint is not None:
        # Every row of a window has a line of tallies, and each window its count of cells.
        total += 40 * rows.window * (width + 4 * LANES) + 200 * pooling.window_cells
        total += 24 * (windows[-2] + columns.window) * (windows[-1] + rows.window)
    if slides_histogram(pooling):
        by_column = suits_byte_histograms(pooling.reduction, pooling.cell_type, rows, columns)
        total += 256 * (width + columns.span) if by_column else 9 * 256**pooling.cell_type.itemsize
    elif not pooling.reduction.merges:
        per_tap = (
            (32 + 32 * pooling.has_shares) * windows[-1]
            if is_numpy
            else LANES * pooling.cell_type.itemsize + 48
        )
        total += pooling.window_cells * per_tap
    # The rows' taps.
    return total + 64 * (windows[-2] * rows.stride + rows.span)
