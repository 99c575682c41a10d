"""The service's files: its data roots, and the uploads and results that it keeps."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from xpool.errors import ConflictError, NotAllowedError
from xpool.formats.zarr.reader import is_store
from xpool.jobs.database import storing
from xpool.jobs.model import Job, may_see
from xpool.jobs.store import JobStore
from xpool.results.ledger import discard_ledger
from xpool.results.staging import PREFIX, discard_staging
from xpool.results.targets import has_result
from xpool.schema.documents import ADMIN, KeptUpload
from xpool.schema.formats import FORMATS
from xpool.storage import open_store
from xpool.storage.faults import storage_faults
from xpool.storage.paths import (
    DataRoots,
    StoragePath,
    confined,
    is_in_any,
    is_inside,
    is_url,
    locate,
    real_path,
    writable,
)
from xpool.storage.stores import ABSENT, WritableStore
from xpool_kernels import PoolingError
from xpool_kernels.errors import concerning

DATABASE, ACCESS_FOLDER = "jobs.sqlite", "access"
STATE_NAMES = (DATABASE, *(f"{DATABASE}-{end}" for end in ("wal", "shm", "journal")), ACCESS_FOLDER)
"""What the service keeps in its state folder, besides the default store."""

_TEMPORARY = "-temporary"
# An upload's ID begins with its service's, since several may share a store. Older ones do not.
_ID = re.compile(f"(?:(?P<service>[0-9a-f]{{8}})-)?[0-9a-f]{{32}}(?:{_TEMPORARY})?")
_ABANDONED_AFTER = timedelta(days=7)


class ArrivingFile:
    """An upload's file, with a digest of what has been written to it."""

    def __init__(self, file: BinaryIO, owner: str) -> None:
        self._file, self.owner, self.digest, self.size = file, owner, sha256(), 0

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self._file.write(data)
        self.digest.update(data)


class Files:
    """The service's path resolver, and the keeper of its uploads and results."""

    def __init__(
        self,
        roots: Sequence[str],
        state: Path,
        store: str,
        jobs: JobStore,
        read_only: Sequence[str] = (),
        users_file: Path | None = None,
    ) -> None:
        self._read_only = [locate(root) for root in read_only]
        self.roots = list(dict.fromkeys([*(locate(str(root)) for root in roots), *self._read_only]))
        kept = locate(store) / "uploads", locate(store) / "results"
        self._uploads, self._results = map(open_store, kept)
        state = state.resolve()
        # A root may lie inside the state folder, as when both are on one volume.
        is_shared = any(is_inside(root, state) for root in self.roots)
        own = [state / name for name in STATE_NAMES] if is_shared else [state]
        own += _hidden_with(users_file, self.roots) if users_file else []
        self._data_roots = DataRoots(tuple(self.roots), (*own, *kept))
        self._jobs = jobs
        self._arriving: dict[str, ArrivingFile | None] = {}
        self._removing = threading.Lock()
        for folder in (self._uploads, self._results):
            _prepare(folder)

    def source(self, name: str) -> StoragePath:
        kind, _, identifier = name.partition(":")
        if kind == "upload" and identifier:
            if upload := self._upload(identifier):
                return upload
            if _ID.fullmatch(identifier) and (known := self._jobs.name_of(name)):
                raise PoolingError(f"The upload {known!r} was removed. Upload the file again.")
            raise no_upload(identifier)
        if kind == "job" and identifier:
            return self._finished(identifier)
        return self._in_roots(name)

    @concerning("target")
    def target(self, name: str) -> StoragePath:
        if name.startswith(("upload:", "job:")):
            raise PoolingError(f"{name!r} cannot be a target. Give a path, or leave target out.")
        path = writable(self._in_roots(name))
        if (root := self._root_of(path)) in self._read_only:
            raise NotAllowedError(
                f"The target {name!r} lies in {root}, which is read-only. "
                "Choose one in another data root, or leave target out."
            )
        if any(is_inside(held, path) for held in (*self.roots, *self._data_roots.private)):
            raise NotAllowedError(
                f"The target {name!r} holds other data. Name a new path inside it."
            )
        return path

    def data_roots(self, source: StoragePath) -> DataRoots:
        is_kept = is_in_any(source, (self._uploads.path, self._results.path))
        return DataRoots((source,)) if is_kept else self._data_roots

    def result(self, job: Job) -> StoragePath:
        if job.target is None:
            return self._results.path / job.id / job.result_name
        return locate(job.target) if is_url(job.target) else Path(job.target)

    @storage_faults()
    def has_result(self, job: Job) -> bool:
        result = self.result(job)
        # The target was resolved when the job was accepted. A link put there since leads elsewhere.
        if job.status != "successful" or job.replaced or real_path(result) != result:
            return False
        if job.is_per_file:
            outcomes = self._jobs.outcomes(job.id)
            return bool(outcomes and all(has_result(locate(one.target)) for one in outcomes.files))
        return open_store(result).is_file() if FORMATS[job.format].is_one_file else is_store(result)

    @storage_faults()
    def kept_size(self, job: Job) -> int:
        result = self.result(job)
        if isinstance(result, Path):
            return sum(one.stat().st_size for one in (result, *result.rglob("*")) if one.is_file())
        return int(result.fs.du(result.path))

    def discard_unfinished(self, job: Job) -> None:
        if job.is_per_file:
            discard_ledger(self.result(job), job.spec, job.id)
        else:
            discard_staging(self.result(job), job.id)

    @storage_faults()
    def remove_kept_result(self, job: Job) -> None:
        with self._removing:
            (self._results / job.id).remove_folder()

    @contextmanager
    def new_upload(
        self, name: str, temporary: bool = False, owner: str = ADMIN
    ) -> Iterator[tuple[str, ArrivingFile]]:
        """The upload's source name, and its file. It can be found only once it is whole."""
        identifier = f"{self._jobs.service_id}-{uuid4().hex}{_TEMPORARY if temporary else ''}"
        # The name only helps people to recognise the file: formats are told by content.
        harmless = re.sub(r"[^\w. -]", "_", name)[-50:].lstrip(".") or "upload"
        self._arriving[identifier] = None
        try:
            with storage_faults(), (self._uploads / identifier).receive(harmless) as file:
                source, arriving = f"upload:{identifier}", ArrivingFile(file, owner)
                self._arriving[identifier] = arriving
                yield source, arriving
                with storing("upload"):
                    digest = arriving.digest.hexdigest()
                    self._jobs.add_upload(source, digest, owner, arriving.size, name)
                self._arriving[identifier] = None
        finally:
            del self._arriving[identifier]

    def arriving_bytes(self, owner: str) -> int:
        return sum(one.size for one in [*self._arriving.values()] if one and one.owner == owner)

    @storage_faults()
    def uploads(self, user: str = ADMIN) -> list[KeptUpload]:
        """This service's, newest first."""
        kept = (self._described(one, user) for one in self._uploads.names() if self._is_own(one))
        return sorted(filter(None, kept), key=lambda one: one.created, reverse=True)

    @storage_faults()
    def remove_upload(self, identifier: str, user: str = ADMIN) -> bool:
        """Whether there was one."""
        if self._upload(identifier) is None:
            return False
        if job := self._jobs.reader(f"upload:{identifier}", is_active=True):
            raise ConflictError(
                f"{job.named_for(user)} needs this upload. Wait for it, or cancel it."
            )
        with self._removing:
            (self._uploads / identifier).remove_folder()
        with suppress(sqlite3.OperationalError):  # Housekeeping makes up for it.
            self._jobs.uncount_upload(f"upload:{identifier}")
        return True

    def uncount_lost_uploads(self) -> None:
        """Such as those removed by hand. In this order, one that arrives meanwhile is not lost."""
        counted = {one.removeprefix("upload:") for one in self._jobs.counted_uploads()}
        for identifier in counted - {*self._arriving} - {*self._uploads.names()}:
            self._jobs.uncount_upload(f"upload:{identifier}")

    def expired_uploads(self, retention: timedelta | None) -> Iterator[str]:
        """A temporary one expires with its job, or after a week without one."""
        for identifier in self._uploads.names():
            is_temporary = identifier.endswith(_TEMPORARY)
            lifetime = retention
            if is_temporary:
                lifetime = min(retention or _ABANDONED_AFTER, _ABANDONED_AFTER)
            if not (lifetime and self._is_own(identifier) and (upload := self._upload(identifier))):
                continue
            was_used = is_temporary and self._jobs.reader(f"upload:{identifier}", is_active=False)
            if was_used or time.time() - upload.stat().st_mtime > lifetime.total_seconds():
                yield identifier

    def remove_debris(self) -> None:
        """What a crash left of an upload, or of a removal."""
        with self._removing:
            self._uploads.remove_debris(self._is_debris)
            self._results.remove_debris(self._is_debris)
        self._uploads.abort_uploads(self._is_debris)

    def _is_debris(self, identifier: str, age: timedelta) -> bool:
        if identifier in self._arriving or not _ID.fullmatch(identifier):
            return False
        return self._is_own(identifier) or age > _ABANDONED_AFTER

    def _is_own(self, identifier: str) -> bool:
        found = _ID.fullmatch(identifier)
        return found is not None and found["service"] in (None, self._jobs.service_id)

    def _in_roots(self, name: str) -> StoragePath:
        is_absolute = is_url(name) or name.startswith(("/", "~/"))
        path = locate(name if is_absolute else f"{self.roots[0]}/{name}")
        self._data_roots.check(path, name)
        depth = len(self._root_of(path).parts)
        if any(part.startswith(PREFIX) for part in path.parts[depth:]):
            raise NotAllowedError(f"{name!r} is a job's unfinished work. Choose another path.")
        return confined(path, self._data_roots)

    def _root_of(self, path: StoragePath) -> StoragePath:
        """The innermost."""
        return max((one for one in self.roots if is_inside(path, one)), key=lambda x: len(x.parts))

    @storage_faults()
    def _upload(self, identifier: str) -> StoragePath | None:
        names = (self._uploads / identifier).names() if _ID.fullmatch(identifier) else []
        return self._uploads.path / identifier / names[-1] if names else None

    def _described(self, identifier: str, user: str) -> KeptUpload | None:
        owner = self._jobs.owner_of(f"upload:{identifier}")
        with suppress(*ABSENT):  # It may be removed meanwhile.
            if may_see(user, owner) and (upload := self._upload(identifier)):
                status = upload.stat()
                return KeptUpload(
                    source=f"upload:{identifier}",
                    name=upload.name,
                    owner=owner,
                    size=status.st_size,
                    created=datetime.fromtimestamp(status.st_mtime, UTC),
                    temporary=identifier.endswith(_TEMPORARY),
                )
        return None

    def _finished(self, identifier: str) -> StoragePath:
        job = self._jobs.get(identifier)
        if job is None:
            raise no_job(identifier)
        if job.status != "successful":
            fix = "Submit it again, and name the new job" if job.has_ended else "Wait for it"
            if job.result_gone in ("deleted", "expired"):
                raise PoolingError(f"The result of job {identifier} is {job.result_gone}. {fix}.")
            raise PoolingError(f"Job {identifier} is {job.status}, and has no result. {fix}.")
        if job.is_per_file:
            raise PoolingError(f"Job {identifier} has a result for each file. Name them by a glob.")
        if job.replaced:
            raise PoolingError(f"A later job has replaced the result of {identifier}. Name that.")
        return self.result(job) if job.target is None else self._in_roots(job.target)


def no_upload(identifier: str) -> PoolingError:
    return PoolingError(
        f"There is no upload {identifier!r}. It may have been removed: upload the file again."
    )


def no_job(identifier: str) -> PoolingError:
    return PoolingError(f"There is no job {identifier!r}. Choose one from the list of jobs.")


def _hidden_with(file: Path, roots: Sequence[StoragePath]) -> list[Path]:
    """A link may lead to another file later, as Kubernetes' do, so its folder is hidden too."""
    folder = file.parent.resolve()
    hides_folder = file.is_symlink() and not any(is_inside(root, folder) for root in roots)
    return [file.resolve(), folder if hides_folder else folder / file.name]


def _prepare(folder: WritableStore) -> None:
    with suppress(OSError):
        folder.make_folder(private=True)
    # With the separator, access to anything but a folder fails.
    if not (folder.is_remote or os.access(f"{folder.path}{os.sep}", os.W_OK | os.X_OK)):
        raise PoolingError(f"Cannot write in {folder.path}. Choose another --store.")
