"""The table of reductions. The engines and the service read from it how reductions differ."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from xpool_kernels import checks
from xpool_kernels.dtypes import FLOAT64, INT64, DType, is_integer, mean_type, sum_type
from xpool_kernels.errors import PoolingError
from xpool_kernels.transforms import DECIBELS, DIRECTIONS, Transform

PERCENTILE_NAME = r"p[0-9]+(?:\.[0-9]+)?"


class Statistic(NamedTuple):
    """What the engines have kernels for. Several reductions can share one."""

    name: str
    tally: Literal["weight", "total", "squares", "best", "extremes"] | None
    """The partial result that it is finished from. Two weights or two totals merge by adding, two
    sums of squared deviations by way of their means, and of two extremes the better one stays.
    None if a window's cells must be sorted."""
    gradient: Literal["linear", "slope", "winner"] | None = None
    """A cell's share of it is a constant, is linear in the cell, or is all for the best cell."""
    degree: int = 1
    """Doubling the cells doubles it so many times."""
    averages: bool = False
    """The tally is divided by the window's weight."""
    in_range: bool = False
    """It lies between the window's least and greatest cell."""
    selects: bool = False
    """It is one of the window's own cells."""


COUNT = Statistic("count", "weight", degree=0)
SUM = Statistic("sum", "total", "linear")
MEAN = Statistic("mean", "total", "linear", averages=True, in_range=True)
VARIANCE = Statistic("variance", "squares", "slope", degree=2, averages=True)
MEAN_SQUARE = Statistic("mean_square", "total", "slope", degree=2, averages=True)
MAX = Statistic("max", "best", "winner", in_range=True, selects=True)
MIN = Statistic("min", "best", "winner", in_range=True, selects=True)
RANGE = Statistic("range", "extremes", "winner")
PERCENTILE = Statistic("percentile", None, in_range=True)
MODE = Statistic("mode", None, in_range=True, selects=True)


@dataclass(frozen=True)
class Reduction:
    """A way to make one value of a window: a statistic, and any step before and after it."""

    name: str
    summary: str
    statistic: Statistic
    cf_method: str
    cf_comment: str = ""
    """For ``cell_methods``: the nearest of CF's methods, and what that leaves unsaid."""
    transform: Transform | None = None
    """The result is the mean of the transformed cells, transformed back."""
    root: bool = False
    """The result is the square root of the statistic."""
    percent: float = 50
    """Which percentile it is, if it is one."""
    by_class: bool = False
    """It has a result for each class: the mean of that class's indicator."""

    def finish(self, tally: Any, weight: Any) -> Any:
        """From a tally to the result, for NumPy's arrays and the compiled kernels' vectors."""
        value = tally / weight if self.statistic.averages else tally
        return np.sqrt(value) if self.root else value

    def result_type(self, dtype: DType, *, weighted: bool, has_nodata: bool) -> DType:
        if self.selects:
            return dtype
        if self.counts:
            return mean_type(dtype.type(0).real.dtype) if weighted else INT64
        if self.sums and not weighted:
            return FLOAT64 if has_nodata and is_integer(dtype) else sum_type(dtype)
        return mean_type(dtype)

    @property
    def degree(self) -> int:
        """The result has the cells' units to this power."""
        return self.statistic.degree // 2 if self.root else self.statistic.degree

    @property
    def counts(self) -> bool:
        """A count has no units of the cells', and is never missing."""
        return self.statistic == COUNT

    @property
    def sums(self) -> bool:
        return self.statistic == SUM

    @property
    def selects(self) -> bool:
        return self.statistic.selects

    @property
    def merges(self) -> bool:
        """Whether a window's result follows from partial results of its parts."""
        return self.statistic.tally is not None

    @property
    def is_average(self) -> bool:
        """A plain value between the cells, which can be rounded to their own type."""
        return self.keeps_scale and not (self.selects or self.transform)

    @property
    def keeps_scale(self) -> bool:
        """The result lies between the window's least and greatest cell."""
        return self.statistic.in_range and not self.by_class

    @property
    def is_spread(self) -> bool:
        """A distance between cells, which for dates is a duration."""
        return self.statistic == RANGE or (self.statistic == VARIANCE and self.root)

    @property
    def is_circular(self) -> bool:
        return self.transform == DIRECTIONS

    @property
    def is_linear(self) -> bool:
        return self.statistic.gradient == "linear" and not (self.transform or self.by_class)

    @property
    def keeps_lone_cell(self) -> bool:
        """Whether the result for a window of one cell is that cell."""
        return self.sums or (self.keeps_scale and not self.is_circular)

    @property
    def has_gradient(self) -> bool:
        is_smooth = self.transform in (None, DECIBELS) and not self.by_class
        return self.statistic.gradient is not None and is_smooth

    @property
    def takes_weights(self) -> bool:
        return self.statistic.tally in ("weight", "total", "squares")

    @property
    def takes_complex(self) -> bool:
        return self.counts or self.is_linear

    @property
    def takes_dates(self) -> bool:
        """Dates have no zero, so the result must be a date, a duration or a count."""
        return self.selects or self.is_average or self.is_spread or self.counts


REDUCTIONS = {
    reduction.name: reduction
    for reduction in (
        Reduction("mean", "Mean", MEAN, "mean"),
        Reduction("sum", "Sum", SUM, "sum"),
        Reduction("max", "Maximum", MAX, "maximum"),
        Reduction("min", "Minimum", MIN, "minimum"),
        Reduction("count", "Count of valid cells", COUNT, "sum", "of valid cells"),
        Reduction("var", "Variance", VARIANCE, "variance"),
        Reduction("std", "Standard deviation", VARIANCE, "standard_deviation", root=True),
        Reduction("median", "Median", PERCENTILE, "median"),
        Reduction("mode", "Mode (commonest)", MODE, "mode"),
        Reduction("circmean", "Mean of directions", MEAN, "mean", "circmean", DIRECTIONS),
        Reduction("dbmean", "Mean of decibels", MEAN, "mean", "dbmean of the powers", DECIBELS),
        Reduction("rms", "Root mean square", MEAN_SQUARE, "root_mean_square", root=True),
        Reduction("range", "Range (maximum - minimum)", RANGE, "range"),
        Reduction("fractions", "Fractions of classes", MEAN, "mean", "fractions", by_class=True),
    )
}


def find_reduction(name: object) -> Reduction:
    """One of the table's, or a percentile: the median's record with another percent."""
    word = checks.as_keyword(name) if isinstance(name, str) else ""
    if word in REDUCTIONS:
        return REDUCTIONS[word]
    if not re.fullmatch(PERCENTILE_NAME, word):
        raise PoolingError(
            f"Unknown reduction {name!r}. Choose one of: {', '.join(REDUCTIONS)}, "
            "or a percentile such as p90.",
            option="reduction",
        )
    if (percent := float(word[1:])) > 100:
        raise PoolingError(
            f"There is no percentile {word}. They go from p0 to p100.", option="reduction"
        )
    median = replace(REDUCTIONS["median"], name=word, percent=percent)
    # CF has no method for the others, and the median's would be untrue.
    return median if percent == 50 else replace(median, cf_method="percentile", cf_comment=word)


def names_with(ability: str) -> str:
    """For error messages: the reductions that have an ability."""
    return ", ".join(name for name, one in REDUCTIONS.items() if getattr(one, ability))
