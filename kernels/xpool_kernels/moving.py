"""Pooling other axes than the last: they are moved there, and back in the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from xpool_kernels import checks
from xpool_kernels.errors import PoolingError
from xpool_kernels.pooling import Options
from xpool_kernels.window import Axis


@dataclass(frozen=True)
class Layout:
    """Where an input's pooled axes are, and their windows."""

    options: Options
    shape: tuple[int, ...]
    places: Sequence[int]
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, options: Options, shape: tuple[int, ...], given: Any) -> Self:
        if given is None:
            axes = options.axes(shape)
            return cls(options, shape, range(len(shape))[-len(axes) :], axes)
        options = with_sides(options, len(places := parse_axes(given, len(shape))))
        axes = options.axes([shape[one] for one in places], [f"axis {one}" for one in places])
        return cls(options, shape, places, axes)

    def result_shape(self, classes: int | None = None) -> tuple[int, ...]:
        counts = {place: axis.count for place, axis in zip(self.places, self.axes, strict=True)}
        shape = [counts.get(place, size) for place, size in enumerate(self.shape)]
        if classes is not None:
            shape.insert(min(self.places), classes)
        return tuple(shape)

    def last(self, values: Any) -> Any:
        """A view of the input, its weights or its result, with the pooled axes last."""
        if values is None:
            return None
        values = np.array(values, copy=None, ndmin=len(self.shape))
        places = result_axes(self.places, values.ndim > len(self.shape))
        return values.transpose(*(one for one in range(values.ndim) if one not in places), *places)


def parse_axes(axes: Any, ndim: int) -> list[int]:
    given = [axes] if (listed := checks.as_sequence(axes)) is None else listed
    is_axis = all(hasattr(one, "__index__") and -ndim <= one < ndim for one in given)
    found = [int(one) % ndim for one in given] if is_axis else []
    if not found or len({*found}) < len(found):
        raise PoolingError(
            f"axes must be different axes of the input, from {-ndim} to {ndim - 1}, not {axes!r}."
        )
    return found


def last_axes(count: int) -> list[int]:
    return list(range(-count, 0))


def result_axes(axes: Sequence[int], has_classes: bool) -> list[int]:
    """Where a result's last axes go. Its classes come before the first pooled axis."""
    return [min(axes), *(one + 1 for one in axes)] if has_classes else [*axes]


def with_sides(options: Options, count: int) -> Options:
    """One value of window or size stands for so many axes."""
    name = "window" if options.size is None else "size"
    if (value := getattr(options, name)) is None:
        return options
    if len(sides := checks.as_sequence(value) or [value] * count) != count:
        raise PoolingError(f"{name} has {len(sides)} sides, and axes names {count}. Match them.")
    changed: dict[str, Any] = {name: sides}
    return replace(options, **changed)
