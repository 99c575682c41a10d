"""Which reduction each variable gets."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import xarray as xr

from xpool.errors import listed
from xpool.labels.kinds import MEASURES, MIXED, Kind
from xpool.labels.roles import find_data
from xpool.operations.request import Request
from xpool_kernels import PoolingError, checks
from xpool_kernels.errors import concerning
from xpool_kernels.reductions import find_reduction


class Chosen(NamedTuple):
    """The reductions, by the names of the results."""

    reductions: dict[Hashable, str]
    origins: dict[Hashable, Hashable]
    """Each result's variable, which has another name if it was given a list."""
    assumed: dict[Hashable, Kind]
    """The kinds that decided some."""
    warnings: list[str]
    """Of those that make no sense."""


@concerning("reduction")
def choose_reductions(
    dataset: xr.Dataset,
    pooled: Sequence[Hashable],
    unasked: Sequence[Hashable],
    kinds: Mapping[Hashable, Kind],
    request: Request,
) -> Chosen:
    given = _given(dataset, request.reduction)
    implied = [*unasked, *(name for name in pooled if kinds.get(name) is MEASURES)]
    if "*" not in given and (lacking := [n for n in pooled if n not in (*given, *implied)]):
        raise PoolingError(
            f"reduction has no entry for {listed(lacking)}. Add '*' for the rest, as in "
            "*=auto, or leave them out with variables."
        )
    chosen, rest = Chosen({}, {}, {}, []), given.get("*", "auto")
    doubts: dict[tuple[Kind, str], list[Hashable]] = {}
    for name in pooled:
        kind = kinds.get(name)
        # Other variables know a formula's term by its name.
        is_exempt = kind is MEASURES or (name in unasked and isinstance(rest, list))
        asked = given.get(name, "auto" if is_exempt else rest)
        if kind is MIXED and asked == "auto":
            raise PoolingError(
                f"The bands of {str(name)!r} hold several kinds of values, such as classes beside "
                "temperatures, and no one mean suits them all. Name a reduction, or split the file."
            )
        if kind and asked == "auto":
            chosen.assumed[name] = kind
        for result, one in _results(dataset, name, suited(kind) if asked == "auto" else asked):
            chosen.reductions[result], chosen.origins[result] = one, name
            if kind and asked != "auto" and kind.is_senseless(find_reduction(one)):
                doubts.setdefault((kind, one), []).append(name)
    chosen.warnings.extend(
        f"The {asked} of {kind.name} makes little sense. Use reduction {kind.reduction!r} or "
        f"'auto' for {listed(names)}."
        for (kind, asked), names in doubts.items()
    )
    if rest not in ("auto", "sum") and {*pooled} <= {*implied} - {*given}:
        chosen.warnings.append(
            f"Summed {listed(pooled)} ({MEASURES.name}). For the {rest}, name it in a map."
        )
    return chosen


def suited(kind: Kind | None) -> str:
    """What ``"auto"`` stands for."""
    return kind.reduction if kind else "mean"


def check_exists(dataset: xr.Dataset, name: Hashable, option: str) -> None:
    if name not in dataset.data_vars:
        raise PoolingError(
            f"{option} names {name!r}, but there is no such variable. "
            f"Choose among {listed(find_data(dataset))}.",
            option=option,
        )


def _results(
    dataset: xr.Dataset, name: Hashable, asked: str | list[str]
) -> list[tuple[Hashable, str]]:
    if isinstance(asked, str):
        return [(name, asked)]
    results: list[tuple[Hashable, str]] = [(f"{name}_{one}", one) for one in asked]
    if taken := [new for new, _ in results if new in dataset.variables or new in dataset.dims]:
        raise PoolingError(
            f"A list of reductions would name a result {listed(taken)}, as the source has one "
            "already. Rename that, or ask for this reduction alone."
        )
    return results


def _name(given: Any) -> str:
    is_auto = isinstance(given, str) and checks.as_keyword(given) == "auto"
    return "auto" if is_auto else find_reduction(given).name


def _names(given: Any) -> str | list[str]:
    if (several := checks.as_sequence(given)) is None:
        return _name(given)
    names = list(map(_name, several))
    if not names or "auto" in names:
        raise PoolingError("A list of reductions must name each one, as in ['min', 'max'].")
    if twice := [one for place, one in enumerate(names) if one in names[:place]]:
        raise PoolingError(f"The list of reductions has {twice[0]!r} twice. Give each once.")
    return names


def _given(dataset: xr.Dataset, reduction: Any) -> dict[Hashable, str | list[str]]:
    entries = reduction if isinstance(reduction, Mapping) else {"*": reduction}
    given = {key: _names(one) for key, one in entries.items()}
    for name in given.keys() - {"*"}:
        check_exists(dataset, name, "reduction")
    return given
