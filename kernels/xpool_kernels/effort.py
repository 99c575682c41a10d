"""Roughly how long a block takes on one core of about 3 GHz. It is for sizing blocks."""

from math import log2, prod

from xpool_kernels.pooling import Pooling

_LANES = 16
# In nanoseconds for each cell of each window, where NumPy cannot go by rows and then columns.
_NUMPY_FORWARD = {"median": 8, "mode": 24, "var": 9, "std": 9}
_NUMPY_BACKWARD = {"max": 1, "min": 1, "var": 14, "std": 14}


def seconds(pooling: Pooling, windows: tuple[int, ...], *, backward: bool) -> float:
    """``windows`` is how many there are along each axis, with the plane last."""
    rows, columns, name = pooling.rows, pooling.columns, pooling.reduction.name
    taps, lines, width = rows.window * columns.window, prod(windows[:-1]), windows[-1]
    if pooling.engine == "numpy":
        per_tap = (_NUMPY_BACKWARD if backward else _NUMPY_FORWARD).get(name, 0)
        separable = rows.window * columns.stride + columns.window
        return lines * width * (per_tap * taps + 0.7 * separable) / 1e9
    if name not in ("median", "mode"):
        return 0  # The other kernels take a few nanoseconds for a cell, whatever the window.
    # A sorting network works on whole vectors of windows.
    per_tap_sorted = 0.035 * min(pooling.cell_type.itemsize, 4) * log2(taps) ** 2
    return lines * -(-width // _LANES) * _LANES * taps * per_tap_sorted / 1e9
