"""Which reduction each variable gets."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import xarray as xr

from xpool.errors import listed
from xpool.labels.kinds import MEASURES, MIXED, Kind
from xpool.labels.roles import find_data
from xpool.operations.request import Request
from xpool_kernels import PoolingError, checks
from xpool_kernels.reductions import REDUCTIONS


def choose_reductions(
    dataset: xr.Dataset,
    pooled: Sequence[Hashable],
    unasked: Sequence[Hashable],
    kinds: Mapping[Hashable, Kind],
    request: Request,
) -> tuple[dict[Hashable, str], dict[Hashable, Kind], list[str]]:
    """The reductions; the kinds that decided some; and warnings of those that make no sense."""
    given = _given(dataset, request.reduction)
    implied = [*unasked, *(name for name in pooled if kinds.get(name) is MEASURES)]
    if "*" not in given and (lacking := [n for n in pooled if n not in (*given, *implied)]):
        raise PoolingError(
            f"reduction has no entry for {listed(lacking)}. Add '*' for the rest, as in "
            "{'*': 'auto'}, or leave them out with variables."
        )
    chosen: dict[Hashable, str] = {}
    assumed: dict[Hashable, Kind] = {}
    doubts: dict[tuple[Kind, str], list[Hashable]] = {}
    for name in pooled:
        kind = kinds.get(name)
        asked = given.get(name, "auto" if kind is MEASURES else given.get("*", "auto"))
        chosen[name] = suited(kind) if asked == "auto" else asked
        if kind and asked == "auto":
            assumed[name] = kind
        if assumed.get(name) is MIXED:
            raise PoolingError(
                f"The bands of {str(name)!r} hold several kinds of values, such as classes beside "
                "temperatures, and no one mean suits them all. Name a reduction, or split the file."
            )
        if kind and asked in kind.senseless:
            doubts.setdefault((kind, asked), []).append(name)
    warnings = [
        f"The {asked} of {kind.name} makes little sense. Use reduction {kind.reduction!r} or "
        f"'auto' for {listed(names)}."
        for (kind, asked), names in doubts.items()
    ]
    if (rest := given.get("*", "auto")) not in ("auto", "sum") and {*pooled} <= {*implied} - {
        *given
    }:
        warnings.append(
            f"Summed {listed(pooled)} ({MEASURES.name}). For the {rest}, name it in a map."
        )
    return chosen, assumed, warnings


def suited(kind: Kind | None) -> str:
    """What ``"auto"`` stands for."""
    return kind.reduction if kind else "mean"


def check_exists(dataset: xr.Dataset, name: Hashable, option: str) -> None:
    if name not in dataset.data_vars:
        raise PoolingError(
            f"{option} names {name!r}, but there is no such variable. "
            f"Choose among {listed(find_data(dataset))}."
        )


def _given(dataset: xr.Dataset, reduction: Any) -> dict[Hashable, str]:
    entries = reduction if isinstance(reduction, Mapping) else {"*": reduction}
    given = {
        key: checks.choice("reduction", one, ["auto", *REDUCTIONS]) for key, one in entries.items()
    }
    for name in given.keys() - {"*"}:
        check_exists(dataset, name, "reduction")
    return given
