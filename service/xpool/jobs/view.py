"""The jobs and files as one user sees them. All that a user names is looked up here."""

from contextlib import AbstractContextManager
from dataclasses import replace

from xpool.jobs.files import ArrivingFile, Files, no_job, no_upload
from xpool.jobs.model import Job, may_see
from xpool.jobs.search import Search
from xpool.jobs.store import JobStore
from xpool.schema.documents import ADMIN, FileOutcomes, KeptUpload
from xpool.schema.limits import Limits
from xpool.storage.paths import DataRoots, StoragePath


class UserView:
    """A path resolver, and a job store, in which other users' jobs and uploads do not exist."""

    def __init__(self, user: str, store: JobStore, files: Files, limits: Limits) -> None:
        self.user, self._store, self._files, self._limits = user, store, files, limits
        self.roots = files.roots

    def job(self, job_id: str) -> Job | None:
        job = self._store.get(job_id)
        return job if job and may_see(self.user, job.owner) else None

    def jobs(self, search: Search, limit: int) -> list[Job]:
        """Newest first."""
        if self.user == ADMIN:
            return self._store.page(search, limit)
        is_own = search.owner in (None, self.user)
        return self._store.page(replace(search, owner=self.user), limit) if is_own else []

    def outcomes(self, job: Job) -> FileOutcomes | None:
        return self._store.outcomes(job.id)

    def result(self, job: Job) -> StoragePath | None:
        return self._files.result(job) if self._files.has_result(job) else None

    def source(self, name: str) -> StoragePath:
        kind, _, identifier = name.partition(":")
        if kind == "upload" and identifier and not self._sees_upload(name):
            raise no_upload(identifier)
        if kind == "job" and identifier and not self.job(identifier):
            raise no_job(identifier)
        return self._files.source(name)

    def target(self, name: str) -> StoragePath:
        return self._files.target(name)

    def data_roots(self, source: StoragePath) -> DataRoots:
        return self._files.data_roots(source)

    def uploads(self) -> list[KeptUpload]:
        return self._files.uploads(self.user)

    def new_upload(
        self, name: str, temporary: bool
    ) -> AbstractContextManager[tuple[str, ArrivingFile]]:
        return self._files.new_upload(name, temporary, self.user)

    def remove_upload(self, identifier: str) -> bool:
        """Whether there was one."""
        is_seen = self._sees_upload(f"upload:{identifier}")
        return is_seen and self._files.remove_upload(identifier, self.user)

    def kept_bytes(self) -> int:
        return self._store.kept_bytes(self.user)

    def check_space(self, size: int) -> None:
        """For so many more bytes in the service's store."""
        if size and self.user != ADMIN and self._limits.user_bytes:
            used = self.kept_bytes() + self._files.arriving_bytes(self.user)
            self._limits.check_user_bytes(used, size)

    def _sees_upload(self, source: str) -> bool:
        # SQLite takes no lone surrogate, and no ID has one.
        return source.isascii() and may_see(self.user, self._store.owner_of(source))
