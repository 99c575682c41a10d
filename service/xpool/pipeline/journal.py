"""What a staging folder remembers, so that its job can carry on after a crash."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from xpool.pipeline import places
from xpool.pipeline.search import Capacity
from xpool.spec import FormatName
from xpool.storage import Place


class Journal(BaseModel):
    job: str | None
    """None at the command line."""
    request: str
    sources: str
    layout: str
    """Digests. Finished tasks count only while all three stay the same."""
    capacity: Capacity
    """That for which the blocks were planned."""
    format: FormatName
    folder: str
    """A new start takes a new one, which no straggler of the old knows."""
    phase: Literal["filling", "publishing", "published"] = "filling"
    done: list[tuple[int, int]] = []
    """Ranges of task numbers. Tasks finish nearly in order, so there are few."""

    @classmethod
    def load(cls, place: Place) -> Self | None:
        try:
            return cls.model_validate_json(places.read(place) or b"")
        except ValidationError:
            return None

    def mark_done(self, number: int) -> None:
        done, start, stop = self.done, number, number + 1
        place = bisect_right(done, (start, stop))
        if place < len(done) and done[place][0] == stop:
            stop = done.pop(place)[1]
        if place and done[place - 1][1] == start:
            place -= 1
            start = done.pop(place)[0]
        done.insert(place, (start, stop))

    def count_done(self, numbers: range) -> int:
        return sum(len(range(max(a, numbers.start), min(b, numbers.stop))) for a, b in self.done)

    def remaining(self, numbers: range) -> Iterator[int]:
        edges = [numbers.start, *(edge for both in self.done for edge in both), numbers.stop]
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            yield from range(max(start, numbers.start), min(stop, numbers.stop))
