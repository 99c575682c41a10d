"""Several poolings in a row, as one result. Each reads the one before as a lazy dataset."""

from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from xpool.graph.derived import derived
from xpool.operations.backward import backward
from xpool.operations.forward import forward
from xpool.operations.layout import ResultLayout
from xpool.operations.request import Request
from xpool.schema.request import about_step


def chained(source: xr.Dataset, grad: xr.Dataset | None, steps: Sequence[Request]) -> ResultLayout:
    """The last step's result, or with ``grad`` the gradient through them all."""
    sources = [source]
    warnings: list[str] = []
    for number, step in enumerate(steps[:-1]):
        with about_step(number):
            # Only the job's own result must fit the target's format.
            between = forward(sources[-1], replace(step, format=None))
        sources.append(_as_source(between))
        warnings += between.warnings
    if grad is None:
        with about_step(len(steps) - 1):
            result = forward(sources[-1], steps[-1])
        return replace(result, warnings=[*dict.fromkeys([*warnings, *result.warnings])])
    for number in reversed(range(1, len(steps))):
        with about_step(number):
            grad = _as_source(backward(sources[number], grad, replace(steps[number], format=None)))
    return backward(source, grad, steps[0])


def _as_source(layout: ResultLayout) -> xr.Dataset:
    return layout.assemble({name: derived(one.expr) for name, one in layout.computed.items()})
