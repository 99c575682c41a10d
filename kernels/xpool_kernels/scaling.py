"""Powers of two that bring a window's sums back into float64's range. They round nothing."""

from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import FLOAT64, Array

_LIMITS = np.finfo(FLOAT64)
# Up to these, not even a weighted sum of squares overflows.
_SAFE_VALUE, _SAFE_WEIGHT = np.float64(2.0**400), np.float64(2.0**128)


class Scale(NamedTuple):
    """How many times the weights and the values are halved."""

    weights: int
    values: int


# A window takes the first at which it is finite. The steps are small enough that what overflows
# at one does not underflow at the next, even when it is squared.
SCALES = [Scale(weights, values) for weights in (0, 512) for values in (0, 400, 800, 1200)]


def can_overflow(values: Array, weights: Array | None, nodata: Any) -> bool:
    """False for ordinary numbers, and for infinities, which no scale makes finite."""
    if weights is not None and weights.max() > _SAFE_WEIGHT:
        return True
    if values.dtype.kind == "c":
        return can_overflow(values.real, None, None) or can_overflow(values.imag, None, None)
    huge = ((values > _SAFE_VALUE) | (values < -_SAFE_VALUE)) & np.isfinite(values)
    return bool((huge if nodata is None else huge & (values != nodata)).any())


def times_power_of_two(values: Array, exponent: Array | int) -> Array:
    """In float64, or complex128."""
    if values.dtype.kind != "c":
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(np.ldexp(values.astype(FLOAT64, copy=False), exponent))
    result = np.empty(values.shape, "complex128")
    result.real, result.imag = (
        times_power_of_two(part, exponent) for part in (values.real, values.imag)
    )
    return result


def scaled_weights(weights: Array, exponent: Array | int) -> Array:
    """No weight underflows to 0, which would hide an infinite cell."""
    scaled = times_power_of_two(weights, exponent)
    return np.where(weights > 0, np.maximum(scaled, _LIMITS.smallest_subnormal), scaled)


def unscaled(results: Array, halvings: Array | int, degree: int) -> Array:
    """The results for the values as they were. ``degree`` is the reduction's."""
    restored = times_power_of_two(results, halvings * degree)
    if degree == 1:
        # These never exceed the largest cell, except by rounding.
        for part in (np.real, np.imag) if results.dtype.kind == "c" else (np.real,):
            own, was_finite = part(restored), np.isfinite(part(results))
            np.clip(own, _LIMITS.min, _LIMITS.max, out=own, where=was_finite)
    return restored
