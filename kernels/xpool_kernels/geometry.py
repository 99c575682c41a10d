"""The options that place windows, and the axes that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, TypeAlias, get_args

from xpool_kernels import checks
from xpool_kernels.errors import PoolingError
from xpool_kernels.padding import (
    BOTH_WIDTHS,
    ModeLike,
    PaddingLike,
    Same,
    parse_mode,
    parse_widths,
)
from xpool_kernels.spans import Overlap, split_evenly
from xpool_kernels.window import Axis, tiled

StepsLike: TypeAlias = int | Sequence[int]
WindowLike: TypeAlias = int | Literal["all"] | Sequence[int | Literal["all"]]


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """The options that place windows, as the caller gave them."""

    window: WindowLike | None = None
    stride: StepsLike | None = None
    dilation: StepsLike = 1
    padding: PaddingLike = 0
    padding_mode: ModeLike = "clipped"
    ceil_mode: bool = False
    size: StepsLike | None = None
    overlap: Overlap = "fraction"

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick the options out of a function's arguments or a request's fields."""
        names = {one.name for one in fields(cls)}
        return cls(**{name: one for name, one in arguments.items() if name in names})

    def axes(self, shape: Sequence[int], names: Sequence[str] = ()) -> tuple[Axis, ...]:
        """The last axes of an input: one for each of the window's sides, or else two."""
        overlap = checks.choice("overlap", self.overlap, get_args(Overlap))
        if (self.window is None) == (self.size is None):
            raise PoolingError(
                "Give either window, for cells per window, or size, for windows.", option="window"
            )
        if self.size is None and overlap != "fraction":
            raise PoolingError(
                "overlap has no effect on a window of whole cells. Leave it out.", option="overlap"
            )
        option, value = ("window", self.window) if self.size is None else ("size", self.size)
        count = 2 if (sides := checks.as_sequence(value)) is None else len(sides)
        if not 0 < count <= len(shape):
            raise PoolingError(
                f"The input has shape {tuple(shape)}, and {option} {value!r} pools its last "
                f"{count} axes. Give the {option} one side for each axis to pool, as in (3,).",
                option=option,
            )
        if not names:
            names = (
                ("the rows", "the columns")
                if count == 2
                else [f"axis {n}" for n in range(-count, 0)]
            )
        given = {one.name: getattr(self, one.name) for one in _PER_AXIS}
        given["window"] = "all" if self.window is None else self.window
        meanings = {"padding": BOTH_WIDTHS}
        spread = {
            key: checks.each(key, one, count, meanings.get(key, "(rows, columns)"))
            for key, one in given.items()
        }
        # One value is meant for the counted axes, if there are any.
        has_counted = not all(map(is_whole, spread["window"]))
        for_all = {k for k, one in given.items() if has_counted and not checks.as_sequence(one)}
        axes = []
        for number, (size, name) in enumerate(zip(shape[-count:], names, strict=True)):
            own = {key: values[number] for key, values in spread.items()}
            if size < 1:
                raise PoolingError(f"There are no cells along {name}. Pool an input that has some.")
            if is_whole(own["window"]):
                _check_left_out({key: own[key] for key in own.keys() - for_all}, name)
                axes.append(tiled(size, size))
            else:
                axes.append(_counted(size, name, self.ceil_mode, **own))
        if self.size is None:
            return tuple(axes)
        sizes = zip(axes, checks.each("size", self.size, count), names, strict=True)
        return tuple(
            split_evenly(axis.size, checked_size(size, axis.size, name), overlap)
            for axis, size, name in sizes
        )


_PER_AXIS = [one for one in fields(Geometry) if one.name not in ("ceil_mode", "size", "overlap")]
_MOST_NEW_CELLS = 2**20


def is_whole(window: Any) -> bool:
    return isinstance(window, str) and checks.as_keyword(window) == "all"


def checked_size(size: Any, cells: int, name: str) -> int:
    if (count := checks.whole_number("size", size, 1)) > cells + _MOST_NEW_CELLS:
        raise PoolingError(
            f"size is {count} along {name}, which has {cells} cells. Ask for fewer.", option="size"
        )
    return count


def _check_left_out(options: Mapping[str, Any], name: str) -> None:
    for option in _PER_AXIS[1:]:
        value = options.get(option.name, option.default)
        if any(
            checks.as_keyword(one) != option.default for one in checks.as_sequence(value) or [value]
        ):
            raise PoolingError(
                f"{option.name} needs a window of so many cells, and that along {name} is not one. "
                f"Leave {option.name} out there.",
                option=option.name,
            )


def _counted(size: int, name: str, ceil_mode: bool, **given: Any) -> Axis:
    window = checks.whole_number("window", given["window"], 1)
    stride = window if given["stride"] is None else given["stride"]
    stride = checks.whole_number("stride", stride, 1)
    dilation = checks.whole_number("dilation", given["dilation"], 1)
    span = (window - 1) * dilation + 1
    if isinstance(given["padding"], str):
        is_upper = checks.choice("padding", given["padding"], get_args(Same)) == "same"
        total = max((-(-size // stride) - 1) * stride + span - size, 0)
        before = total // 2 if is_upper else total - total // 2
        after = total - before
    else:
        before, after = parse_widths(given["padding"])
    mode, ceil_mode = parse_mode(given["padding_mode"]), checks.flag("ceil_mode", ceil_mode)
    axis = Axis(size, window, stride, dilation, before, after, mode, ceil_mode)
    if axis.count < 1:
        raise PoolingError(
            f"No window fits along {name}: it spans {span} cells, and there are "
            f"{before + size + after}, padding included. Use a smaller window or dilation, "
            "more padding, or ceil_mode.",
            option="dilation" if window <= before + size + after else "window",
        )
    return axis
