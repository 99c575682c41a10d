"""What a target that can be appended to says about itself, and what one append will do to it."""

from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from xpool.formats.zarr.marker import MARKER, RECORD, Marker, read_documents
from xpool.results.targets import INCOMPLETE, write_errors_explained
from xpool.schema.documents import AppendPlan
from xpool.sources.past import Past
from xpool.storage import open_store
from xpool.storage.paths import DataRoots, StoragePath


class Record(BaseModel):
    """The content of a hidden file in the target: all that the next append compares."""

    options: dict[str, Any]
    """The inputs that shape the result, without those that have their defaults."""
    past: Past
    companions: int
    """A digest of the stamps of the weights' and the mask's files."""
    grid: dict[str, str]
    """A digest of each of the result's other axes."""
    storage: dict[str, str]
    """For each array, what its stored chunks depend on."""
    digests: Any
    """Those of the result's steps, as `frozen` gives them."""

    def write(self, result: StoragePath) -> None:
        open_store(result / RECORD).write(self.model_dump_json().encode())


@dataclass(frozen=True)
class Found:
    """A target's two hidden files, as they were at one time."""

    target: StoragePath
    roots: DataRoots | None
    digest: str
    marker: Marker | None = None
    """None unless xpool has published a whole result there."""
    record: Record | None = None

    @classmethod
    def at(cls, target: StoragePath, roots: DataRoots | None) -> Self:
        files, digest = _read(target, roots)
        marker = record = None
        with suppress(ValidationError, KeyError):
            marker = Marker.model_validate_json(files[MARKER])
            record = Record.model_validate_json(files[RECORD])
        return cls(target, roots, digest, marker, record)

    def is_outdated(self) -> bool:
        return _read(self.target, self.roots)[1] != self.digest


@dataclass(frozen=True)
class Append:
    """One job's change to its target: it makes it, rebuilds it, extends it or leaves it."""

    found: Found | None
    """None if the job replaces whatever is there."""
    record: Record
    """As it will be."""
    steps: int
    start: int | None
    """The first step to compute, if the target is extended in place."""

    @property
    def rebuilds(self) -> bool:
        return self.start is None and bool(self.found and self.found.marker)

    @property
    def is_done(self) -> bool:
        """A step that completes no window is still remembered, so that its file stays closed."""
        if self.start != self.steps or not (self.found and self.found.record and self.found.marker):
            return False
        is_known = self.found.record.past.files == self.record.past.files
        return is_known and not self.found.marker.unfinished

    @property
    def digest(self) -> str:
        """Finished blocks count only while it stays the same."""
        facts = (self.found.digest if self.found else "") + self.record.model_dump_json()
        return sha256(facts.encode()).hexdigest()

    def is_outdated(self) -> bool:
        return bool(self.found and self.found.is_outdated())

    def document(self) -> AppendPlan:
        return AppendPlan(kept=self.start or 0, computed=self.steps - (self.start or 0))


def _read(target: StoragePath, roots: DataRoots | None) -> tuple[dict[str, bytes], str]:
    with write_errors_explained(target):
        keys = (MARKER, RECORD, INCOMPLETE)
        files = read_documents(open_store(target, roots), keys, lambda _, data: bytes(data))
    files = {} if INCOMPLETE in files else files
    return files, sha256(b"".join(files.values())).hexdigest()
