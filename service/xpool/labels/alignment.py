"""Checking that weights and gradients lie on the grid that they are used with."""

import warnings
from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

from xpool.labels.decoding import as_floats
from xpool.recipe import evaluate
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array


def check_coordinates(
    found: xr.Dataset | xr.DataArray,
    expected: xr.Dataset,
    dims: Iterable[Hashable],
    *,
    what: str,
    whose: str,
) -> None:
    """Compare the dimension coordinates that both have."""
    for dim in dims:
        if dim not in found.indexes or dim not in expected.indexes:
            continue
        theirs, ours = _comparable(dim, found[dim].variable, expected[dim].variable)
        if theirs.shape == ours.shape and (wrong := np.flatnonzero(~_close(theirs, ours))).size:
            index = wrong[0]
            raise PoolingError(
                f"The {str(dim)!r} coordinate of {what} is not that of {whose}: cell {index} is "
                f"at {theirs[index]} instead of {ours[index]}. Put them on one grid, in one order."
            )


def _comparable(dim: Hashable, *coordinates: xr.Variable) -> list[Array]:
    if len({str(one.attrs.get("units")) for one in coordinates}) > 1:
        # The same times are often written again in other units.
        with warnings.catch_warnings(action="ignore"):
            try:
                decoded = [xr.decode_cf(xr.Dataset({dim: one}))[dim] for one in coordinates]
                return [one.to_numpy() for one in decoded]
            except ValueError:
                pass
    recipes = [as_floats(dim, one) for one in coordinates]
    return [evaluate(recipe, recipe.whole) for recipe in recipes]


def _close(theirs: Array, ours: Array) -> Array:
    if theirs.dtype.kind in "iuf" and ours.dtype.kind in "iuf":
        # One of them may have been through float32.
        spacing = abs(np.diff(ours.astype(float))).min() if ours.size > 1 else np.inf
        tolerance = np.minimum(1e-6 * abs(ours).max(initial=0) + 1e-12, spacing / 4)
        return np.isclose(theirs, ours, rtol=0, atol=tolerance, equal_nan=True)
    if theirs.dtype.kind == ours.dtype.kind != "O":
        return np.asarray(theirs == ours)
    return np.asarray(theirs.astype(str) == ours.astype(str))
