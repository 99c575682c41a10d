"""What a staging folder remembers, so that its job can carry on after a crash."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from xpool.results.build import BUILD
from xpool.schema.capacity import Capacity
from xpool.schema.request import FormatName
from xpool.storage import places
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp


class Basis(BaseModel):
    """What a job's blocks were computed from. They count only while all of it stays the same."""

    build: str
    request: str
    sources: str
    layout: str
    stamp: Stamp
    capacity: Capacity


class _Lasting(BaseModel):
    """What every version must be able to read, to publish a result that another one staged."""

    job: str | None
    """None at the command line."""
    format: FormatName
    folder: str
    """A new start takes a new one, which no straggler of the old knows."""
    phase: Literal["filling", "publishing", "published"] = "filling"


class Journal(_Lasting):
    basis: Basis | None = None
    """None if another build of xpool wrote the journal."""
    done: list[tuple[int, int]] = []
    """Ranges of task numbers. Tasks finish nearly in order, so there are few."""

    @classmethod
    def load(cls, place: StoragePath) -> Self | None:
        data = places.read(place) or b""
        with suppress(ValidationError):
            journal = cls.model_validate_json(data)
            if journal.basis and journal.basis.build == BUILD:
                return journal
        with suppress(ValidationError):
            return cls(**dict(_Lasting.model_validate_json(data)))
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
