"""Several poolings in a row, as one result. Each reads the one before as a lazy dataset."""

from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from xpool.graph.derived import derived
from xpool.operations.backward import backward
from xpool.operations.forward import forward
from xpool.operations.layout import ResultLayout
from xpool.operations.request import Request


def chained(source: xr.Dataset, grad: xr.Dataset | None, steps: Sequence[Request]) -> ResultLayout:
    """The last step's result, or with ``grad`` the gradient through them all."""
    first, *rest = steps
    if not rest:
        return forward(source, first) if grad is None else backward(source, grad, first)
    # Only the job's own result must fit the target's format.
    between = forward(source, replace(first, format=None))
    later = [replace(one, format=first.format if grad is None else None) for one in rest]
    result = chained(_as_source(between), grad, later)
    if grad is None:
        return replace(result, warnings=[*dict.fromkeys([*between.warnings, *result.warnings])])
    return backward(source, _as_source(result), first)


def _as_source(layout: ResultLayout) -> xr.Dataset:
    return layout.assemble({name: derived(one.expr) for name, one in layout.computed.items()})
