"""What a staging folder remembers, so that its job can carry on after a crash."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from xpool.results.build import BUILD
from xpool.schema.capacity import Capacity
from xpool.schema.request import FormatName
from xpool.storage.stamps import Stamp


class Basis(BaseModel):
    """What a job's blocks were computed from. They count only while all of it stays the same."""

    build: str
    request: str
    sources: str
    layout: str
    stamp: Stamp
    capacity: Capacity


class _StableFields(BaseModel):
    """The part of a journal that every version reads, to publish what another one staged."""

    job: str | None
    """None at the command line."""
    format: FormatName
    folder: str
    """The workspace. Each fresh start takes a new one, so that no earlier task writes into it."""
    phase: Literal["filling", "publishing", "published"] = "filling"
    rebuilds: bool = False
    """The result is that of an append which has to replace its target."""
    extends_from: int | None = None
    """The first step that the result holds, if it is to be added to its target."""


class Journal(_StableFields):
    """A job's phase and its finished tasks."""

    basis: Basis | None = None
    """None if another build of xpool wrote the journal."""
    done: list[tuple[int, int]] = []
    """Ranges of task numbers. Tasks finish nearly in order, so there are few."""

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        with suppress(ValidationError):
            journal = cls.model_validate_json(data)
            if journal.basis and journal.basis.build == BUILD:
                return journal
        with suppress(ValidationError):
            return cls(**dict(_StableFields.model_validate_json(data)))
        return None

    def mark_done(self, number: int) -> None:
        done, start, stop = self.done, number, number + 1
        index = bisect_right(done, (start, stop))
        if index < len(done) and done[index][0] == stop:
            stop = done.pop(index)[1]
        if index and done[index - 1][1] == start:
            index -= 1
            start = done.pop(index)[0]
        done.insert(index, (start, stop))

    def count_done(self, numbers: range) -> int:
        return sum(len(range(max(a, numbers.start), min(b, numbers.stop))) for a, b in self.done)

    def remaining(self, numbers: range) -> Iterator[int]:
        edges = [numbers.start, *(edge for both in self.done for edge in both), numbers.stop]
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            yield from range(max(start, numbers.start), min(stop, numbers.stop))
