"""What the kernels read: one plane's cells, a row at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import Array
from xpool_kernels.numba_engine.compiler import jit
from xpool_kernels.padding import CLIPPED
from xpool_kernels.pooling import Rules

Term: TypeAlias = Callable[[Any, Any], Any]


class Plane(NamedTuple):
    x: Array
    weights: Array
    """``x`` again if there are none: unweighted terms never load them."""
    weighted: bool
    constant_row: Array
    """Stands in for every row of constant padding."""
    rows: Taps
    columns: Taps
    rules: Rules


@jit
def source_of(taps: Taps, window: int, tap: int) -> Any:
    return taps.cells[window * taps.stride + tap * taps.dilation]


@jit
def read_row(plane: Plane, source: int) -> tuple[Array, Array]:
    """The values and weights of a row that is not clipped."""
    return plane.x[source] if source >= 0 else plane.constant_row, plane.weights[max(source, 0)]


@jit
def interior(columns: Taps) -> tuple[slice, slice]:
    """Where the interior lies in a row of the block, and in a line of padded positions."""
    last = columns.first + columns.stop - columns.start
    return slice(columns.first, last), slice(columns.start, columns.stop)


@jit
def cell_at(values: Array, source: int, rules: Rules) -> Any:
    return values[source] if source >= 0 else rules.padding_value


@jit
def is_missing(value: Any, rules: Rules) -> Any:
    return rules.masked & ((value != value) | (rules.has_nodata & (value == rules.nodata)))


@jit
def meets_missing(plane: Plane, row: int) -> bool:
    """Whether this row of windows may hold a missing cell."""
    rules = plane.rules
    if not rules.masked:
        return False
    found = is_missing(rules.padding_value, rules)
    for tap in range(plane.rows.window):
        source = source_of(plane.rows, row, tap)
        if source != CLIPPED and not found:
            values = read_row(plane, source)[0]
            for column in range(len(values)):
                found |= is_missing(values[column], rules)
    return bool(found)


@jit
def fill(line: Array, value: Any) -> None:
    for index in range(len(line)):
        line[index] = value


@jit
def copy(line: Array, target: Array) -> None:
    for index in range(len(target)):
        target[index] = line[index]


@jit
def value_term(value: Any, weight: Any) -> Any:
    return value


@jit
def weighted_term(value: Any, weight: Any) -> Any:
    return value * weight if weight > 0 else 0.0


@jit
def unit_term(value: Any, weight: Any) -> Any:
    return 1.0


@jit
def weight_term(value: Any, weight: Any) -> Any:
    return weight
