"""The task that reads the planes and paints them."""

from collections.abc import Mapping
from dataclasses import dataclass

from xpool.errors import format_bytes
from xpool.inspection.describe import as_text
from xpool.inspection.preview.choosing import Map, Planes
from xpool.inspection.preview.classes import MOST_SWATCHES, Classes, find_classes, holds_classes
from xpool.inspection.preview.colours import ColourScale, blank, find_scale
from xpool.inspection.preview.compass import Compass, Turn
from xpool.inspection.preview.document import Picture, Preview
from xpool.inspection.preview.sampling import Plane, affordable_part, sample
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_MOST_DECODED = 256 * 2**20
# As it is stored, as it is decoded, and the part of it that is kept.
_COPIES_OF_A_CHUNK = 3


@dataclass(frozen=True)
class _View:
    """The part of a plane that a picture shows, with the values read from it."""

    plane: Plane
    part: tuple[range, range]
    values: Array
    turn: Turn


def draw(planes: Planes, memory: int) -> Preview:
    """``memory`` is what it may use at once, in bytes."""
    preview = planes.preview.model_copy(deep=True)
    views = {}
    for side, figure in (("source", planes.source), ("result", planes.result)):
        try:
            if isinstance(figure, Map):
                part, turn = _part(figure.plane, memory), (figure.compass or Compass()).turn()
                views[side] = _View(figure.plane, part, sample(figure.plane, part), turn)
            elif figure:
                setattr(preview, side, figure.plot(_part(figure.plane, memory)))
        except PoolingError as error:
            preview.notes.append(as_text(f"The {side} cannot be shown. {error}"))
    has_classes = {holds_classes(one.plane.variable) or planes.is_mode for one in views.values()}
    are_two_plots = bool(preview.source and preview.result)
    preview.shared_scale &= are_two_plots or (len(views) == 2 and len(has_classes) == 1)
    for group in [views] if preview.shared_scale and views else [{k: v} for k, v in views.items()]:
        colours = _colours(group, planes)
        for side, view in group.items():
            setattr(preview, side, _picture(view, colours))
    return preview


def _part(plane: Plane, memory: int) -> tuple[range, range]:
    largest = min(_MOST_DECODED, memory // _COPIES_OF_A_CHUNK)
    part = affordable_part(plane, min(_MOST_DECODED, memory))
    if part is None or plane.chunk_bytes > largest:
        raise PoolingError(
            f"It is stored in chunks of {format_bytes(plane.chunk_bytes)}, and a picture "
            f"decodes at most {format_bytes(largest)} at once."
        )
    return part


def _colours(views: Mapping[str, _View], planes: Planes) -> Classes | ColourScale | None:
    """One legend for all these sides. None if every cell is missing."""
    values = [one.values for one in views.values()]
    variables = [one.plane.variable for one in views.values()]
    is_gradient = planes.is_gradient and "result" in views
    may_be_classes = not is_gradient and (planes.is_mode or holds_classes(variables[0]))
    classes = find_classes(values, variables[0]) if may_be_classes else None
    # The mode of a measurement is in whole numbers too.
    if classes and (holds_classes(variables[0]) or classes.values.size <= MOST_SWATCHES):
        return classes
    return find_scale(values, variables[-1].attrs, about_zero=is_gradient)


def _picture(view: _View, colours: Classes | ColourScale | None) -> Picture:
    turn = view.turn
    order = -1 if turn.transposes else 1
    shape, part = view.plane.shape[::order], view.part[::order]
    values = view.values.T if turn.transposes else view.values
    rows, columns = (
        (size - cells.stop, size - cells.start) if flips else (cells.start, cells.stop)
        for size, cells, flips in zip(shape, part, turn.flips, strict=True)
    )
    upright = values[:: -1 if turn.flips[0] else 1, :: -1 if turn.flips[1] else 1]
    swatches = colours.swatches() if isinstance(colours, Classes) else []
    return Picture(
        image=colours.paint(upright) if colours else blank(upright.shape),
        shape=(shape[0], shape[1]),
        rows=rows,
        columns=columns,
        thinned=values.size < len(part[0]) * len(part[1]),
        units=as_text(view.plane.variable.attrs.get("units", "")),
        bar=colours.bar() if isinstance(colours, ColourScale) else None,
        classes=swatches,
        more_classes=colours.values.size - len(swatches) if isinstance(colours, Classes) else 0,
    )
