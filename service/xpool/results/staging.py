"""The hidden folder beside the target, in which a result grows until it is whole."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from uuid import uuid4

from xpool.results import publishing
from xpool.results.appending import Append
from xpool.results.build import BUILD
from xpool.results.extending import check_extendable, extend
from xpool.results.journal import Basis, Journal
from xpool.results.locks import LOCK, locked
from xpool.results.targets import INCOMPLETE, check_target
from xpool.results.workspace import Workspace
from xpool.schema.capacity import Capacity
from xpool.schema.formats import FORMATS
from xpool.schema.request import FormatName, JobSpec
from xpool.storage import holds_anything, open_store
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp

PREFIX = ".xpool-"


class Staging:
    """A locked staging folder, with its journal and its workspace."""

    def __init__(
        self, target: StoragePath, job_id: str | None, check_lock: Callable[[], None]
    ) -> None:
        self.target, self.job_id, self._check_lock = target, job_id, check_lock
        self._folder = open_store(staging_folder(target))
        self._run = uuid4().hex[:12]
        self._journal_file = self._folder / "journal"
        self.journal = Journal.parse(self._journal_file.read() or b"")

    @property
    def space(self) -> Workspace:
        assert self.journal is not None
        return Workspace(self._folder.path / self.journal.folder, self._run)

    def earlier(self, spec: JobSpec) -> Journal | None:
        """The journal, if it is this job's."""
        journal = self.journal
        if not journal or journal.job != self.job_id:
            return None
        # Another build's digests say nothing, but a service's job is known by its id.
        is_same = (
            journal.basis.request == request_digest(spec) if journal.basis else bool(self.job_id)
        )
        if not is_same:
            return None
        # Somebody may have removed a result that was published just before a crash.
        if journal.phase == "filling" or holds_anything(self.target):
            return journal
        is_staged = journal.phase == "publishing" and holds_anything(self.space.result)
        return journal if is_staged else None

    def can_resume(self, spec: JobSpec, basis: Basis) -> bool:
        journal = self.earlier(spec)
        if not journal or journal.basis != basis:
            return False
        return journal.phase != "filling" or self.space.exists()

    def start_afresh(
        self,
        basis: Basis,
        format: FormatName,
        create: Callable[[Workspace], None],
        append: Append | None = None,
    ) -> None:
        """``create`` writes all of the result that no task does."""
        self.clear()
        self.journal = Journal(job=self.job_id, basis=basis, format=format, folder=uuid4().hex[:12])
        space = self.space
        space.create()
        create(space)
        if append:
            self.journal.rebuilds, self.journal.extends_from = append.rebuilds, append.start
            append.record.write(space.result)
        if not FORMATS[format].is_one_file:
            publishing.hold_back_metadata(space.result)
        open_store(space.folder).sync_tree()
        self.save()

    def save(self) -> None:
        """Blocks are synced before they count, so an older journal only costs some work."""
        assert self.journal is not None
        self._journal_file.update_json(self.journal.model_dump_json().encode())

    def check_target(self, *, overwrite: bool) -> None:
        """Anything may have come there meanwhile, but the job's own result is no obstacle."""
        assert self.journal is not None
        result, phase = self.space.result, self.journal.phase
        is_copied = self._folder.is_remote
        if phase == "published" or not (is_copied or result.exists()):
            return
        if self.journal.extends_from is not None:
            check_extendable(self.target)
            return
        # In an object store, a try that was cut off may have copied the whole result.
        overwrite = overwrite or self.journal.rebuilds or (phase == "publishing" and is_copied)
        check_target(self.target, FORMATS[self.journal.format], overwrite=overwrite, new=result)

    def publish(self, between: Callable[[], None]) -> None:
        def check() -> None:
            between()
            self._check_lock()

        assert self.journal is not None
        if self.journal.phase != "published":
            self._check_lock()
            self._abort_copies()
            self.journal.phase = "publishing"
            self._journal_file.write(self.journal.model_dump_json().encode(), durably=True)
            result, format = self.space.result, FORMATS[self.journal.format]
            if (start := self.journal.extends_from) is None:
                publishing.publish(result, self.target, format, check)
            else:
                extend(result, self.target, start, check)
            self.journal.phase = "published"
            self.save()

    def clear(self) -> None:
        if self.journal is not None:
            publishing.restore_replaced(self.space.result, self.target)
            self._abort_copies()
        # First, so that what a crash leaves of the rest is never taken for finished work.
        self._journal_file.delete()
        self.journal = None
        for name in self._folder.names():
            entry = self._folder / name
            if not entry.is_file():
                Workspace(entry.path, self._run).remove()
            elif name != LOCK:
                entry.delete()

    def _abort_copies(self) -> None:
        """A try that was killed while it published leaves multipart uploads."""
        if self.journal is not None and self.journal.phase == "publishing":
            open_store(self.target).abort_uploads()


def staging_folder(target: StoragePath) -> StoragePath:
    """Its name follows from the target's, so that any later job finds it."""
    return target.parent / f"{PREFIX}{sha256(os.fsencode(target.name)).hexdigest()[:16]}"


@contextmanager
def staged(target: StoragePath, job_id: str | None) -> Iterator[Staging]:
    owner = job_id or uuid4().hex
    with storage_faults(), locked(staging_folder(target), owner, target) as check_lock:
        yield Staging(target, job_id, check_lock)


def discard_staging(target: StoragePath, job_id: str | None) -> None:
    """Unless another job has taken the folder over."""
    with storage_faults():
        if not staging_folder(target).exists():
            return
    with staged(target, job_id) as staging:
        journal = staging.journal
        # A store that is half copied to its target has no other whole form.
        is_copying = (
            journal and journal.phase == "publishing" and open_store(target / INCOMPLETE).is_file()
        )
        if journal is None or (journal.job == job_id and not is_copying):
            staging.clear()


def request_digest(spec: JobSpec) -> str:
    return _digest(
        spec.model_dump_json(
            exclude={"inputs": {"overwrite", "skip_existing", "keep_going", "name"}}
        )
    )


def basis_of(spec: JobSpec, plan: str, sources: str, stamp: Stamp, capacity: Capacity) -> Basis:
    """``plan`` is the plan's document, and ``sources`` the fingerprint of what it opened."""
    return Basis(
        build=BUILD,
        request=request_digest(spec),
        sources=sources,
        layout=_digest(plan),
        stamp=stamp,
        capacity=capacity,
    )


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
