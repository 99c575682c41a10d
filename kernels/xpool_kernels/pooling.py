"""The caller's options, and their checks against one input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import DTypeLike

from xpool_kernels import checks, dtypes
from xpool_kernels.classes import INDICATOR, NO_CLASS, can_be_missing
from xpool_kernels.dtypes import FLOAT32, FLOAT64, Array, DType, as_cell, is_integer
from xpool_kernels.errors import PoolingError
from xpool_kernels.footprints import FootprintLike, fewest_present, parse_footprint
from xpool_kernels.geometry import Geometry
from xpool_kernels.padding import ValueLike, parse_value
from xpool_kernels.reductions import MODE, Reduction, find_reduction, names_with
from xpool_kernels.window import Axis

EngineName: TypeAlias = Literal["numba", "numpy"]


class Rules(NamedTuple):
    """What an engine needs to tell valid cells and windows from missing ones."""

    masked: bool
    """False if no cell can be missing."""
    has_nodata: bool
    nodata: Any
    padding_value: Any
    skipna: bool
    min_count: int

    def is_valid(self, cells: Any) -> Array:
        valid = cells == cells
        return np.asarray(valid & (cells != self.nodata) if self.has_nodata else valid)

    def has_result(self, valid: Array, present: Any) -> Array:
        """For windows with so many valid cells, and so many that are not clipped."""
        return np.asarray(valid >= np.maximum(0 if self.skipna else present, self.min_count))

    def missing(self, dtype: DType) -> Any:
        """What an engine writes for a missing result of this type."""
        if not is_integer(dtype):
            return dtype.type(np.nan)
        return self.nodata if self.nodata.dtype == dtype else dtype.type(0)


@dataclass(frozen=True)
class Pooling:
    """A reduction and its windows, checked against one input's shape and type."""

    reduction: Reduction
    axes: tuple[Axis, ...]
    """The input's last ones."""
    engine: EngineName
    has_weights: bool
    has_shares: bool
    """Those of a grid's windows, or a footprint's weights."""
    footprint: Array | None
    """For the last two axes. Without shares, it is boolean."""
    rules: Rules
    nodata: Any
    """As the caller gave it; ``rules`` has it as a cell."""
    cell_type: DType
    """What the engines read the input as."""
    result_type: DType
    converts: bool
    """The caller asked for a type other than the reduction's own."""

    @property
    def rows(self) -> Axis:
        """As an engine sees them: all axes but the last, flattened."""
        *leading, _ = self.axes
        if len(leading) == 1:
            return leading[0]
        window = prod(axis.window for axis in leading)
        return Axis(window * prod(axis.count for axis in leading), window, window)

    @property
    def columns(self) -> Axis:
        return self.axes[-1]

    @property
    def weighted(self) -> bool:
        return self.has_weights or (self.has_shares and self.reduction.takes_weights)

    @property
    def window_cells(self) -> int:
        return prod(axis.window for axis in self.axes)

    @property
    def fewest_cells(self) -> int:
        """The least that any window has, padding included unless it is clipped."""
        if self.footprint is None:
            return prod(axis.fewest_cells for axis in self.axes)
        leading = prod(axis.fewest_cells for axis in self.axes[:-2])
        return leading * fewest_present(self.footprint, self.axes[-2:])

    @property
    def engine_rounds(self) -> bool:
        """An average of integers fits their own type, if float64 holds that type exactly."""
        averages = self.reduction.is_average and not self.weighted
        cell = self.cell_type
        fits = cell == self.result_type and is_integer(cell) and cell.itemsize <= 4
        return averages and fits and (self.nodata is None or self.rules.has_nodata)

    def transformed_back(self, means: Array) -> Array:
        transform = self.reduction.transform
        return transform.invert(means, self.result_type, self.nodata) if transform else means

    def as_result(self, values: Array, missing: Array | None) -> Array:
        """Rounded once to the result's type, with the missing windows marked."""
        dtype, nodata = self.result_type, self.nodata
        if self.reduction.counts:
            missing = nodata = None
        if not is_integer(dtype):
            return dtypes.to_float(values, missing, dtype, strict=self.converts)
        if missing is not None and not is_integer(values.dtype):
            values = np.where(missing, np.nan, values)
        return dtypes.to_integer(values, missing, dtype, nodata)

    def check_grad_type(self, dtype: DType) -> None:
        if not dtypes.is_poolable(dtype) or (dtype.kind == "c" and self.cell_type.kind != "c"):
            raise PoolingError(
                f"grad has type {dtype}. Convert it to a type such as float64.", option="grad"
            )


@dataclass(frozen=True, kw_only=True)
class Options(Geometry):
    """Every option that is not data, as the caller gave it."""

    padding_value: ValueLike = 0
    footprint: FootprintLike | None = None
    classes: Sequence[int] | None = None
    skipna: bool = True
    min_count: int = 1
    nodata: complex | None = None
    dtype: DTypeLike | None = None
    engine: EngineName = "numba"

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", checks.as_type_name(self.dtype))

    def bind(
        self,
        name: str,
        axes: Sequence[Axis],
        dtype: DType,
        *,
        weighted: bool = False,
        backward: bool = False,
        takes_shares: bool = True,
    ) -> Pooling:
        """Check all that can be checked without reading the input.

        For fractions, it gives the pooling of the classes' indicators.
        """
        reduction = find_reduction(name)
        dtype = dtype.newbyteorder("=") if dtypes.is_poolable(dtype) else dtype
        constant = any(axis.mode == "constant" for axis in axes)
        footprint = None if self.footprint is None else parse_footprint(self.footprint, axes)
        is_graded = footprint is not None and footprint.dtype != bool
        on_grid = takes_shares and any(axis.shares is not None for axis in axes)
        has_shares = on_grid or is_graded
        has_shares = has_shares and (reduction.takes_weights or reduction.statistic == MODE)
        has_weights, weighted = weighted, weighted or (has_shares and reduction.takes_weights)
        if footprint is not None and on_grid:
            raise PoolingError(
                "footprint does not go with a grid. Make them two steps.", option="footprint"
            )
        footprint = footprint > 0 if footprint is not None and not has_shares else footprint
        has_own_weights = has_weights or (weighted and on_grid)
        _check_abilities(reduction, dtype, has_own_weights, backward, constant)

        nodata = None if self.nodata is None else checks.number("nodata", self.nodata)
        nodata = None if nodata != nodata else nodata
        if reduction.by_class:
            of_indicators = self._of_indicators(can_be_missing(dtype, nodata), constant)
            return Options.bind(of_indicators, "mean", axes, INDICATOR, weighted=has_weights)
        natural = (find_reduction("mean") if backward else reduction).result_type(
            dtype, weighted=weighted, has_nodata=nodata is not None
        )
        result_type = self._result_type(dtype, natural, backward)
        value = parse_value(self.padding_value, dtype)
        if value != 0 and not constant:
            raise PoolingError(
                f"padding_value {self.padding_value} has no effect without constant padding. "
                "Set padding_mode to 'constant', or leave padding_value out.",
                option="padding_value",
            )
        min_count = checks.whole_number("min_count", self.min_count, 1)
        cells = prod(axis.window for axis in axes)
        if footprint is not None:
            cells = cells // footprint.size * int(np.count_nonzero(footprint))
        if min_count > cells:
            raise PoolingError(
                f"min_count {min_count} cannot be met: a window has "
                f"at most {cells} cells. Use a min_count of at most {cells}, or a larger window.",
                option="min_count",
            )
        cell_type, padding_value = _cell_type(dtype, result_type, reduction, value)

        skipna = checks.flag("skipna", self.skipna)
        marker = as_cell(nodata, dtype)
        if marker is None and constant and value == nodata:
            # Only the padding is missing. As a float, nodata might round to a real cell's value.
            if is_integer(cell_type):
                marker = padding_value
            else:
                padding_value = cell_type.type(np.nan)
        shape_only = backward and reduction.is_linear and not skipna
        rules = Rules(
            masked=not shape_only and (marker is not None or not is_integer(cell_type)),
            has_nodata=marker is not None,
            nodata=cell_type.type(0 if marker is None else marker),
            padding_value=padding_value,
            skipna=skipna,
            min_count=min_count,
        )
        engine = cast(EngineName, checks.choice("engine", self.engine, get_args(EngineName)))
        # A sorting network has no room for shares.
        engine = "numpy" if has_shares and not reduction.merges else engine
        # The compiled gradients go by rows and then columns, which a footprint cannot.
        engine = "numpy" if backward and footprint is not None else engine
        if not reduction.merges and footprint is None:
            axes = [axis.trimmed() for axis in axes]
        pooling = Pooling(
            reduction=reduction,
            axes=tuple(axes),
            engine=engine,
            has_weights=has_weights,
            has_shares=has_shares,
            footprint=footprint,
            rules=rules,
            nodata=nodata,
            cell_type=cell_type,
            result_type=result_type,
            converts=result_type != natural,
        )
        _check_missing_can_be_marked(pooling)
        return pooling

    def _of_indicators(self, masked: bool, constant: bool) -> "Options":
        if constant:
            raise PoolingError(
                "Constant padding is of no class. Use another padding_mode.", option="padding_mode"
            )
        if self._result_type(INDICATOR, FLOAT32, backward=False).kind != "f":
            raise PoolingError(
                f"Fractions do not fit dtype {self.dtype!r}. Use a float type.", option="dtype"
            )
        return replace(self, nodata=NO_CLASS if masked else None)

    def _result_type(self, dtype: DType, natural: DType, backward: bool) -> DType:
        if self.dtype is None:
            return natural
        try:
            same = isinstance(self.dtype, str) and self.dtype == "same"
            asked = dtype if same else np.dtype(self.dtype)
        except (TypeError, ValueError, SyntaxError):
            asked = np.dtype(object)
        if not dtypes.is_poolable(asked):
            raise PoolingError(
                f"dtype must be 'same' or a NumPy type such as 'float32', not {self.dtype!r}.",
                option="dtype",
            )
        if natural.kind == "c" and asked.kind != "c":
            raise PoolingError(
                f"A complex result does not fit {asked}. Ask for a complex dtype.", option="dtype"
            )
        # One set of options serves both passes, and a gradient is never rounded to integers.
        return natural if backward and is_integer(asked) else asked.newbyteorder("=")


def _check_abilities(
    reduction: Reduction, dtype: DType, weighted: bool, backward: bool, constant: bool
) -> None:
    name = reduction.name
    if not dtypes.is_poolable(dtype):
        raise PoolingError(
            f"Values of type {dtype} cannot be pooled. Convert them to a type such as float64."
        )
    if dtype.kind == "c" and not reduction.takes_complex:
        raise PoolingError(
            f"Complex numbers have no {name}. Use one of {names_with('takes_complex')}, "
            "or pool their magnitude.",
            option="reduction",
        )
    if backward and not reduction.has_gradient:
        raise PoolingError(
            f"{name} has no gradient. These do: {names_with('has_gradient')}.", option="reduction"
        )
    if weighted and not reduction.takes_weights:
        raise PoolingError(
            f"{name} takes no weights. "
            f"Leave them out, or use one of {names_with('takes_weights')}.",
            option="weights",
        )
    if weighted and constant:
        raise PoolingError(
            "Constant padding has no weight or share. Use another padding_mode, or no weights.",
            option="padding_mode",
        )


def _cell_type(
    dtype: DType, result_type: DType, reduction: Reduction, padding_value: complex
) -> tuple[DType, Any]:
    """The first type that holds both the input and the padding, and the padding as its cell."""
    exact = reduction.selects or (reduction.sums and is_integer(result_type))
    wider = result_type if exact and result_type.kind != "c" else FLOAT64
    for candidate in (dtype, np.result_type(dtype, wider)):
        if (cell := as_cell(padding_value, candidate)) is not None:
            # Numba has no float16, and bools have no arithmetic.
            native = {"e": FLOAT32, "?": np.dtype("uint8")}.get(candidate.char, candidate)
            return native, native.type(cell)
    raise PoolingError(
        f"padding_value {padding_value} does not fit {dtype}. Use one that does, such as "
        "'lowest' or 'highest', or ask for a dtype that holds it.",
        option="padding_value",
    )


def _check_missing_can_be_marked(pooling: Pooling) -> None:
    if not is_integer(pooling.result_type) or pooling.reduction.counts:
        return
    if as_cell(pooling.nodata, pooling.result_type) is not None:
        return
    if pooling.rules.has_nodata or pooling.fewest_cells < pooling.rules.min_count:
        raise dtypes.cannot_mark_missing(pooling.result_type, pooling.nodata)
