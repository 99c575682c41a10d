"""The reductions, and what each accepts and returns."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from xpool_kernels import checks
from xpool_kernels.dtypes import FLOAT64, INT64, DType, is_integer, mean_type, sum_type
from xpool_kernels.transforms import DECIBELS, DIRECTIONS, Transform

ReductionName: TypeAlias = Literal[
    "mean", "sum", "max", "min", "count", "var", "std", "median", "mode", "circmean", "dbmean"
]


@dataclass(frozen=True)
class Reduction:
    name: str
    summary: str = ""
    takes_weights: bool = False
    takes_complex: bool = False
    has_gradient: bool = False
    is_linear: bool = False
    selects: bool = False
    """The result is one of the window's own values."""
    transform: Transform | None = None
    """The result is the mean of the transformed cells, transformed back."""

    def result_type(self, dtype: DType, *, weighted: bool, has_nodata: bool) -> DType:
        if self.selects:
            return dtype
        if self.name == "count":
            return mean_type(dtype.type(0).real.dtype) if weighted else INT64
        if self.name == "sum" and not weighted:
            return FLOAT64 if has_nodata and is_integer(dtype) else sum_type(dtype)
        return mean_type(dtype)


REDUCTIONS = {
    reduction.name: reduction
    for reduction in (
        Reduction(
            "mean", takes_weights=True, takes_complex=True, has_gradient=True, is_linear=True
        ),
        Reduction("sum", takes_weights=True, takes_complex=True, has_gradient=True, is_linear=True),
        Reduction("max", has_gradient=True, selects=True),
        Reduction("min", has_gradient=True, selects=True),
        Reduction("count", takes_weights=True, takes_complex=True),
        Reduction("var", takes_weights=True, has_gradient=True),
        Reduction("std", takes_weights=True, has_gradient=True),
        Reduction("median"),
        Reduction("mode", selects=True),
        Reduction("circmean", takes_weights=True, transform=DIRECTIONS),
        Reduction("dbmean", takes_weights=True, has_gradient=True, transform=DECIBELS),
    )
}


def find_reduction(name: object) -> Reduction:
    return REDUCTIONS[checks.choice("reduction", name, REDUCTIONS)]


def names_with(ability: str) -> str:
    """For error messages: the reductions that have an ability."""
    return ", ".join(name for name, one in REDUCTIONS.items() if getattr(one, ability))
