"""Checking that weights and gradients lie on the grid that they are used with."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial

import numpy as np
import xarray as xr

from xpool.graph.evaluator import evaluate
from xpool.graph.expr import Expr, mapped
from xpool.labels.centres import short_way
from xpool.labels.decoding import as_floats
from xpool.labels.dims import with_dims
from xpool.labels.roles import angle, find_bounds, find_data, is_position
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_SLAB_CELLS = 2**19
# Of the step between cells. Results of other tools place their centres a little differently.
_NEAR = 0.05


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


def curved(dataset: xr.Dataset) -> list[Hashable]:
    """The 2-D coordinates that place its cells."""
    labels = {*dataset.variables} - {*find_data(dataset), *find_bounds(dataset).values()}
    return [
        name
        for name, one in dataset.variables.items()
        if name in labels and one.ndim >= 2 and one.dtype.kind in "iuf" and is_position(name, one)
        if " since " not in str(one.attrs.get("units"))
    ]


def check_places(
    found: xr.Dataset,
    source: xr.Dataset,
    expected: Mapping[Hashable, Expr],
    what: str,
    whose: str,
) -> Callable[[Expr], Expr]:
    """Compare the 2-D coordinates that both have, by name or as the only angles of their kind.

    Those backed by Dask are compared only when an expression of the result is computed.
    """
    pending: list[Expr] = []
    for name, ours in expected.items():
        kind = angle(name, source.variables[name])
        alike = [n for n in curved(found) if kind and angle(n, found.variables[n]) == kind]
        other = name if name in found.variables else alike[0] if len(alike) == 1 else None
        theirs = found.variables.get(other)
        if theirs is not None and {*theirs.dims} != {*ours.dims} and theirs.shape == ours.shape:
            theirs = with_dims(theirs, ours.dims)
        if theirs is None or dict(theirs.sizes) != dict(ours.sizes):
            continue
        compare = partial(_agreed, f"The {str(name)!r} of {what} is not that of {whose}", kind)
        agreed = mapped(compare, ours, np.dtype(bool), 48, others=[as_floats(other, theirs)])
        if agreed.is_lazy:
            pending.append(agreed)
        else:
            _evaluate_in_slabs(agreed)
    return partial(_after, pending)


def _after(checks: list[Expr], expr: Expr) -> Expr:
    checks = [one for one in checks if {*one.dims} <= {*expr.dims}]
    return mapped(_first, expr, expr.dtype, others=checks) if checks else expr


def _first(values: Array, *_: Array) -> Array:
    return values


def _evaluate_in_slabs(expr: Expr) -> None:
    *leading, rows, _ = expr.dims
    step = max(_SLAB_CELLS // expr.shape[-1], 2)
    for index in np.ndindex(*expr.shape[:-2]):
        plane = {dim: range(at, at + 1) for dim, at in zip(leading, index, strict=True)}
        for top in range(0, expr.sizes[rows], step):
            evaluate(expr, {**expr.whole, **plane, rows: expr.whole[rows][top : top + step]})


def _agreed(fault: str, kind: str | None, ours: Array, theirs: Array) -> Array:
    """A cell that has no place in one of them may have been masked there."""
    differ = short_way if kind == "longitude" else np.asarray
    steps = [abs(differ(np.diff(ours.astype(float), axis=axis))) for axis in (-2, -1)]
    step = max(np.nanmedian(one) if np.isfinite(one).any() else 0 for one in steps)
    wrong = abs(differ(theirs.astype(float) - ours)) > np.maximum(_NEAR * step, 1e-6 * abs(ours))
    if wrong.any():
        raise PoolingError(
            f"{fault}: a cell is at {theirs[wrong][0]} instead of {ours[wrong][0]}. "
            "Put them on one grid, in one order."
        )
    return ~wrong


def _comparable(dim: Hashable, *coordinates: xr.Variable) -> list[Array]:
    if len({str(one.attrs.get("units")) for one in coordinates}) > 1:
        # The same times are often written again in other units.
        with warnings.catch_warnings(action="ignore"):
            try:
                decoded = [xr.decode_cf(xr.Dataset({dim: one}))[dim] for one in coordinates]
                return [one.to_numpy() for one in decoded]
            except ValueError:
                pass
    exprs = [as_floats(dim, one) for one in coordinates]
    return [evaluate(expr, expr.whole) for expr in exprs]


def _close(theirs: Array, ours: Array) -> Array:
    if theirs.dtype.kind in "iuf" and ours.dtype.kind in "iuf":
        # One of them may have been through float32.
        spacing = abs(np.diff(ours.astype(float))).min() if ours.size > 1 else np.inf
        tolerance = np.minimum(1e-6 * abs(ours).max(initial=0) + 1e-12, spacing / 4)
        return np.isclose(theirs, ours, rtol=0, atol=tolerance, equal_nan=True)
    if theirs.dtype.kind == ours.dtype.kind != "O":
        return np.asarray(theirs == ours)
    return np.asarray(theirs.astype(str) == ours.astype(str))
