"""The memory that a kernel needs beside its inputs and its result."""

from collections.abc import Sequence
from math import prod

from xpool_kernels.dtypes import FLOAT32, FLOAT64, DType
from xpool_kernels.pooling import Pooling

# Planes are converted in slabs of about this many cells, and at least one at a time.
_SLAB_CELLS = 2**22
# Both engines work through a plane in bands of about this many cells.
_BAND_CELLS = 2**16
# Transformed cells are masked in a copy, and the steps between take about as much again.
TRANSFORM_COPIES = 3


def kernel_scratch(
    pooling: Pooling,
    shapes: Sequence[Sequence[int]],
    types: Sequence[DType],
    *,
    reordered: bool,
    backward: bool,
) -> int:
    """``shapes`` are those of the cells, the windows and any weights, with the plane last.

    ``types`` are those of the source, any incoming gradient, and any weights.
    """
    cells, windows, *weights = shapes
    planes = min(prod(cells[:-2]), max(_SLAB_CELLS // prod(cells[-2:]), 1))
    in_slab, out_slab = planes * prod(cells[-2:]), planes * prod(windows[-2:])
    is_complex = pooling.cell_type.kind == "c"
    converts = pooling.converts or is_complex or pooling.result_type.char == "e"
    transform = pooling.reduction.transform
    converts = (converts and not pooling.engine_rounds) or transform is not None

    total = _engine(pooling, cells, windows, backward)
    if transform:
        total += (in_slab + out_slab) * TRANSFORM_COPIES * transform.dtype.itemsize
    if reordered or is_complex or types[0] != pooling.cell_type:
        # The next slab is made before the last one is let go.
        slabs = 1 + (planes < prod(cells[:-2])) + is_complex
        total += slabs * in_slab * pooling.cell_type.itemsize
    if backward:
        # The incoming gradient is converted, and near a padded edge spread out.
        padded = any(axis.mode != "clipped" for axis in (pooling.rows, pooling.columns))
        if reordered or converts or padded or types[1] != pooling.result_type:
            total += out_slab * (2 + 2 * is_complex) * (8 if converts else types[1].itemsize + 2)
    made = in_slab if backward else out_slab
    if converts:
        total += made * 48
    elif reordered or not backward:
        # Sums that overflow are worked out again.
        total += made * (32 if pooling.cell_type.itemsize == 8 and types[0].kind in "iu" else 4)
    for shape in weights:
        spread = (planes if prod(shape[:-2]) > 1 else 1) * cells[-2]
        is_plain = not reordered and types[-1] in (FLOAT32, FLOAT64) and [*shape] == [*cells]
        total += 0 if is_plain else spread * shape[-1] * 8
    return total


def _engine(pooling: Pooling, cells: Sequence[int], windows: Sequence[int], backward: bool) -> int:
    rows, columns = pooling.rows, pooling.columns
    width = max(cells[-1], (windows[-1] - 1) * columns.stride + columns.span)
    total = 160 * max(min(_BAND_CELLS, prod(cells[:-1]) * width), 2 * width)
    under_windows = min(rows.span, cells[-2]) * width
    if rows.stride < rows.span:
        # A running tally has up to three float64, and a window's rows are tallied from both ends.
        total += 2 * 3 * 8 * under_windows
    if pooling.engine == "numpy" or backward:
        is_heavy = backward or pooling.weighted or pooling.reduction.name in ("var", "std")
        total += (48 if is_heavy and pooling.engine == "numpy" else 16) * under_windows
    if pooling.reduction.name in ("median", "mode"):
        per_cell = (
            32 * windows[-1] if pooling.engine == "numpy" else 16 * pooling.cell_type.itemsize + 48
        )
        total += rows.window * columns.window * per_cell
    return total + 64 * (windows[-2] * rows.stride + rows.span)
