"""Masks: cells that count as missing, because of what another variable holds there."""

import operator
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import isnan
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.graph.expr import Expr, mapped
from xpool.operations.selection import Selection
from xpool.operations.weights import fits, on_the_grid
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, is_integer
from xpool_kernels.errors import concerning

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


@dataclass(frozen=True)
class Mask:
    """The cells to keep: those where a variable is not missing, and passes a comparison."""

    name: str
    comparison: str = "!="
    number: float = 0
    array: xr.DataArray | None = None
    """The variable, if it comes from another file."""

    def __repr__(self) -> str:
        return repr(f"{self.name}{self.comparison}{self.number}")

    def keeps(self, values: Array) -> Array:
        return np.asarray(_COMPARISONS[self.comparison](values, self.number) & (values == values))


@concerning("mask")
def parse_mask(text: str) -> Mask:
    """
    >>> parse_mask("lsm < 0.5"), parse_mask("sea")
    ('lsm<0.5', 'sea!=0')
    """
    name, *test = (one.strip() for one in re.split(f"({'|'.join(_COMPARISONS)})", text, maxsplit=1))
    if not test:
        return Mask(name)
    typed = test[1].replace("\N{MINUS SIGN}", "-")
    with suppress(ValueError):
        if not isnan(number := (int if typed.lstrip("-").isdigit() else float)(typed)):
            return Mask(name, test[0], number)
    raise PoolingError(
        f"mask must be a variable, or one comparison with a number such as 'lsm<0.5', not {text!r}."
    )


@concerning("mask")
def find_masks(
    dataset: xr.Dataset, selection: Selection, mask: Mask | None
) -> dict[Hashable, Expr]:
    """For each variable along the mask's dimensions, which of its cells are kept."""
    if mask is None:
        return {}
    if mask.array is None and mask.name not in dataset.variables:
        raise PoolingError(
            f"mask {mask} names no variable of the source. "
            f"Use one of {listed(dataset.variables)}, or name the mask's own file."
        )
    array = dataset[mask.name] if mask.array is None else mask.array
    values = on_the_grid(dataset, selection, array, "the mask", is_foreign=mask.array is not None)
    kept = mapped(mask.keeps, values, np.dtype(bool))
    pooled = {name: dataset.variables[name].sizes for name in selection.reductions}
    return {name: kept for name, sizes in pooled.items() if fits(values, name, sizes, "the mask")}


def masked(source: Expr, kept: Expr, nodata: Any) -> Expr:
    missing = source.dtype.type(nodata if is_integer(source.dtype) else np.nan)
    return mapped(partial(_where, missing), source, source.dtype, others=[kept])


def _where(missing: Any, values: Array, kept: Array) -> Array:
    return np.where(kept, values, missing)
