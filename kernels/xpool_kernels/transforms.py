"""Values whose mean is taken in another form: directions as unit vectors, decibels as powers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpool_kernels.dtypes import FLOAT64, Array, DType, is_integer

# Opposite directions in float32, such as 10.1 and 190.1, leave a mean vector of up to 2.7e-7.
_CANCELLED = 5e-7
# In degrees: what sines, their sum and the arctangent may lose.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Transform:
    """A map of cells to what is averaged, and of that mean back to a result."""

    dtype: DType
    """Of what is averaged."""
    apply: Callable[[Array], Array]
    invert: Callable[[Array, DType, Any], Array]
    """To float64. It is also given the result's type and nodata."""


def _unit_vectors(degrees: Array) -> Array:
    angles = degrees.astype(FLOAT64, order="C")
    with np.errstate(invalid="ignore"):
        # Centred on north, so that 350 and 10 cancel exactly.
        angles -= 360 * np.rint(angles / 360)
        angles *= np.pi / 180
        vectors = np.empty(angles.shape, "complex128")
        vectors.real, vectors.imag = np.cos(angles), np.sin(angles)
    # An infinity has no direction, but as NaN it would be skipped.
    vectors[np.isinf(degrees)] = np.inf
    return vectors


def _direction(vectors: Array, dtype: DType, nodata: Any) -> Array:
    north, east = vectors.real.copy(), vectors.imag.copy()
    degrees = np.arctan2(east, north) * (180 / np.pi)
    degrees[np.isinf(north) | (north * north + east * east < _CANCELLED**2)] = np.nan
    # Rounding errors must not turn north into 359.99..., or decide a tie between two integers.
    halves = np.rint(degrees * 2) / 2
    degrees = np.where(abs(degrees - halves) < _ROUNDING, halves, degrees) % 360
    if not is_integer(dtype):
        return np.where(degrees.astype(dtype) == 360, 0, degrees)
    whole = np.rint(degrees)
    if nodata in (0, 359):
        # The nearest other value may lie across north.
        whole += (whole % 360 == nodata) * np.where(degrees < whole, -1, 1)
        return np.asarray(whole % 360)
    return np.where(whole == 360, 0, degrees)


def _powers(decibels: Array) -> Array:
    powers = decibels.astype(FLOAT64, order="C")
    powers *= np.log(10) / 10
    with np.errstate(over="ignore", under="ignore"):
        np.exp(powers, out=powers)
    return powers


def _decibels(powers: Array, dtype: DType, nodata: Any) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(10 * np.log10(powers))


DIRECTIONS = Transform(np.dtype("complex128"), _unit_vectors, _direction)
DECIBELS = Transform(FLOAT64, _powers, _decibels)
