"""From a pyramid's ``factor`` and ``levels`` to the windows of each level."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import xarray as xr

from xpool.graph.expr import Sizes
from xpool.labels.dims import PooledDims, check_dims
from xpool.labels.roles import text
from xpool.labels.units import in_metres
from xpool_kernels import PoolingError, checks

_TOP_SIZE = 256
# Labels are rounded, and that must not decide whether a cell is twice as long as another.
_TWICE = 2 - 1e-6


def level_windows(
    dataset: xr.Dataset, dims: PooledDims, factor: Any, levels: int | None
) -> list[Sizes]:
    """Level 0 first. All name the same dimensions: ``dims``, and any others that shrink."""
    is_auto = checks.as_keyword(factor) == "auto" if isinstance(factor, str) else False
    steps = _toward_cubes(dataset, dims) if is_auto else _given(dataset, dims, factor)
    named = dict.fromkeys(dim for step in (dims, *steps) for dim in step)
    every = [*_until_one_cell(dataset, dict.fromkeys(named, 1), steps)]
    if levels is None:
        shrinking = [dim for dim in named if every[-1][dim] >= dataset.sizes[dim]]
        fit = (all(dataset.sizes[d] <= _TOP_SIZE * one[d] for d in shrinking) for one in every)
        return every[: [*fit].index(True) + 1]
    if (levels := checks.whole_number("levels", levels, 1)) > len(every):
        cells = "x".join(str(dataset.sizes[dim]) for dim in named)
        raise PoolingError(
            f"levels cannot be {levels}: with factor {factor}, level {len(every) - 1} of "
            f"{cells} cells is already one cell. Ask for at most {len(every)}.",
            option="levels",
        )
    return every[:levels]


def _until_one_cell(dataset: xr.Dataset, window: Sizes, steps: Sequence[Sizes]) -> Iterator[Sizes]:
    """Along each dimension that a later step would shrink."""
    for number, step in enumerate(chain(steps, repeat(steps[-1]))):
        yield window
        later = {d for one in steps[min(number, len(steps) - 1) :] for d in one if one[d] > 1}
        if all(window[dim] >= dataset.sizes[dim] for dim in later):
            return
        window = {dim: size * step.get(dim, 1) for dim, size in window.items()}


def _given(dataset: xr.Dataset, dims: PooledDims, factor: Any) -> list[Sizes]:
    maps = [factor] if isinstance(factor, Mapping) else checks.as_sequence(factor)
    if maps is None:
        return [dict.fromkeys(dims, checks.whole_number("factor", factor, 2))]
    if not maps or not all(isinstance(one, Mapping) for one in maps):
        raise PoolingError(
            f"factor cannot be {factor!r}. Name the dimensions, as in {{'z': 1, 'y': 2, 'x': 2}}, "
            "or list such a map for each step.",
            option="factor",
        )
    steps: list[Sizes] = []
    for one in maps:
        check_dims(dataset, one, "factor")
        steps.append({dim: checks.whole_number("factor", n, 1) for dim, n in one.items()})
        if max(steps[-1].values(), default=1) == 1:
            raise PoolingError(
                f"factor {dict(one)} shrinks nothing. Give a dimension 2 or more.", option="factor"
            )
    return steps


def _toward_cubes(dataset: xr.Dataset, dims: PooledDims) -> list[Sizes]:
    """Each step halves the axes whose cells are under twice the finest one's."""
    lengths = _cell_lengths(dataset, dims)
    cells = {dim: dataset.sizes[dim] for dim in lengths}
    steps: list[Sizes] = []
    while left := [dim for dim in lengths if cells[dim] > 1]:
        finest = min(lengths[dim] for dim in left)
        steps.append(step := {dim: 2 for dim in left if lengths[dim] < _TWICE * finest})
        for dim in step:
            lengths[dim], cells[dim] = 2 * lengths[dim], -(-cells[dim] // 2)
    return steps or [dict.fromkeys(dims, 2)]


def _cell_lengths(dataset: xr.Dataset, dims: PooledDims) -> dict[Hashable, float]:
    """Also along a depth, if that is evenly spaced, and is measured as the others are."""
    found = {dim: _spacing(dataset, dim) for dim in dims}
    for dim in (dim for dim in dataset.dims if dim not in dims and _is_depth(dataset, dim)):
        if (own := _spacing(dataset, dim))[0] and own[1] in ("", found[dims[-1]][1]):
            found[dim] = own
    lengths = {dim: length for dim, (length, _) in found.items()}
    if all(lengths.values()) and len({unit for _, unit in found.values()}) == 1:
        return lengths
    # Without a common measure, cells count as cubes.
    return dict.fromkeys(found, 1.0)


def _is_depth(dataset: xr.Dataset, dim: Hashable) -> bool:
    is_named = re.fullmatch(r"z|depth|slices?", str(dim).lower()) is not None
    return is_named or text(dataset[dim].attrs, "axis").upper() == "Z"


def _spacing(dataset: xr.Dataset, dim: Hashable) -> tuple[float, str]:
    """With its unit. It is 0 unless the labels are evenly spaced numbers."""
    labels, unit = dataset[dim].to_numpy(), text(dataset[dim].attrs, "units")
    if labels.dtype.kind not in "iuf" or labels.size < 2:
        return 0, unit
    steps = np.diff(labels.astype(float))
    step = abs(steps.mean()) if np.allclose(steps, steps.mean(), rtol=0.01, atol=0) else 0
    if metres := in_metres(unit):
        return step * metres, "m"
    return step, "degree" if unit.startswith("degree") else unit
