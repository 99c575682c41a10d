"""The task that reads the planes and paints them."""

from dataclasses import dataclass

from xpool.errors import format_bytes
from xpool.inspection.describe import as_text
from xpool.inspection.preview.choosing import Planes
from xpool.inspection.preview.colours import ColourScale, find_scale
from xpool.inspection.preview.compass import Turn
from xpool.inspection.preview.document import ColourBar, Picture, Preview
from xpool.inspection.preview.sampling import Plane, affordable_part, sample
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_MOST_DECODED = 256 * 2**20


@dataclass(frozen=True)
class _View:
    """The part of a plane that a picture shows, with the values read from it."""

    plane: Plane
    part: tuple[range, range]
    values: Array


def draw(planes: Planes, memory: int) -> Preview:
    """``memory`` is what the worker's thread may use. Decoding a chunk takes a few copies of it."""
    budget = min(_MOST_DECODED, memory // 4)
    preview = planes.preview.model_copy(deep=True)
    views = {}
    for side, plane in (("source", planes.source), ("result", planes.result)):
        try:
            if plane is not None:
                views[side] = _view(plane, budget)
        except PoolingError as error:
            preview.notes.append(as_text(f"The {side} cannot be shown. {error}"))
    preview.shared_scale &= len(views) == 2
    if not views or planes.compass is None:
        return preview
    turn = planes.compass.turn()
    turns = {
        "source": turn,
        "result": planes.result_compass.turn() if planes.result_compass else turn,
    }
    for side, view in views.items():
        together = list(views.values()) if preview.shared_scale else [view]
        scale = find_scale(
            [one.values for one in together],
            together[-1].plane.variable.attrs,
            about_zero=planes.is_gradient and side == "result",
        )
        setattr(preview, side, _picture(view, scale, turns[side]))
    return preview


def _view(plane: Plane, budget: int) -> _View:
    part = affordable_part(plane, budget)
    if part is None:
        raise PoolingError(
            f"It is stored in chunks of {format_bytes(plane.chunk_bytes)}, and a picture "
            f"decodes at most {format_bytes(budget)}."
        )
    return _View(plane, part, sample(plane, part))


def _picture(view: _View, scale: ColourScale | None, turn: Turn) -> Picture:
    order = -1 if turn.transposes else 1
    shape, part = view.plane.shape[::order], view.part[::order]
    values = view.values.T if turn.transposes else view.values
    rows, columns = (
        (size - cells.stop, size - cells.start) if flips else (cells.start, cells.stop)
        for size, cells, flips in zip(shape, part, turn.flips, strict=True)
    )
    upright = values[:: -1 if turn.flips[0] else 1, :: -1 if turn.flips[1] else 1]
    return Picture(
        image=(scale or ColourScale(0, 1)).paint(upright),
        shape=(shape[0], shape[1]),
        rows=rows,
        columns=columns,
        thinned=values.size < len(part[0]) * len(part[1]),
        units=as_text(view.plane.variable.attrs.get("units", "")),
        bar=scale and ColourBar(low=scale.low, high=scale.high, image=scale.bar()),
    )
