"""What a job with many results remembers of each, so that it can carry on after a crash."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Self
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from xpool.results.locks import LockedError, locked
from xpool.results.staging import discard_staging, request_digest, staging_folder
from xpool.results.workspace import Workspace
from xpool.schema.request import JobSpec
from xpool.schema.templates import is_template
from xpool.storage import open_store, stamps
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath, locate
from xpool.storage.stores import METADATA, WritableStore

_BEGUN, _DONE, _WORKSPACE = "begun-", "done-", "files"


class Receipt(BaseModel):
    """One result that the job has written."""

    inputs: int
    result: int
    """Digests, which show whether it still stands."""
    run: str
    warnings: list[str]
    blocks: int
    decoded_bytes: int
    result_bytes: int


@dataclass(frozen=True)
class Ledger:
    """A workspace with a file for each result that is begun or done. Workers write them."""

    space: Workspace
    job_id: str | None

    @classmethod
    @contextmanager
    def opened(cls, template: StoragePath, spec: JobSpec, job_id: str | None) -> Iterator[Self]:
        """It is locked, so that the same job cannot run twice at once."""
        folder = ledger_folder(template, spec, job_id)
        with storage_faults(), locked(folder, job_id or uuid4().hex, template):
            yield cls(Workspace(folder / _WORKSPACE, uuid4().hex[:12]), job_id)

    def discard(self) -> None:
        """With the staging folders of its unfinished results."""
        self.space.give_up()
        store, around = open_store(self.space.folder), open_store(self.space.folder.parent)
        begun = ((store / name).read() for name in store.names() if name.startswith(_BEGUN))
        for target in filter(None, begun):
            with suppress(LockedError):  # A task that still runs tidies up by itself.
                discard_staging(locate(os.fsdecode(target)), self.job_id)
        # Among them may be what a crash left of an earlier removal.
        for name in around.names():
            if not (around / name).is_file():
                (around / name).remove_folder()

    def begin(self, target: StoragePath) -> None:
        self._file(_BEGUN, target).write(os.fsencode(str(target)))

    def finish(self, target: StoragePath, receipt: Receipt) -> None:
        """Until the receipt is safe, the result's own journal shows that it is this job's."""
        self._file(_DONE, target).write(receipt.model_dump_json().encode(), durably=True)

    def tidy(self, target: StoragePath) -> None:
        discard_staging(target, self.job_id)
        self._file(_BEGUN, target).delete()

    def knowing(self) -> Callable[[StoragePath], bool]:
        """Tells whether the job has begun a target before now."""
        names = {*open_store(self.space.folder).names()}
        return lambda target: any(self._file(k, target).path.name in names for k in (_BEGUN, _DONE))

    def receipt(self, target: StoragePath) -> Receipt | None:
        with suppress(ValidationError):
            return Receipt.model_validate_json(self._file(_DONE, target).read() or b"")
        return None

    def _file(self, kind: str, target: StoragePath) -> WritableStore:
        digest = sha256(os.fsencode(str(target))).hexdigest()[:32]
        return open_store(self.space.folder / f"{kind}{digest}")


def result_stamp(target: StoragePath) -> int:
    """It changes when the result is replaced or removed."""
    store = open_store(target)
    files = [store] if store.is_file() else [store / name for name in METADATA]
    return stamps.total(filter(None, (one.stamp() for one in files))).contents


def ledger_folder(template: StoragePath, spec: JobSpec, job_id: str | None) -> StoragePath:
    """In the deepest folder that all the results share. Other jobs may use the template too."""
    shared = next(one for one in template.parents if not is_template(str(one)))
    return staging_folder(shared / f"ledger of {job_id or request_digest(spec)}")


@storage_faults()
def discard_ledger(template: StoragePath, spec: JobSpec, job_id: str | None) -> None:
    if ledger_folder(template, spec, job_id).exists():
        with Ledger.opened(template, spec, job_id) as ledger:
            ledger.discard()
