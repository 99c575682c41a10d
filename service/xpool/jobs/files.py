"""The service's files: its data roots, and the uploads and results that it keeps."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from xpool.errors import NotAllowedError, listed
from xpool.formats.outputs import OUTPUTS
from xpool.jobs.model import Job
from xpool.jobs.store import JobStore
from xpool.pipeline.sources import refuse_url
from xpool_kernels import PoolingError


class Files:
    """Resolves the names in requests. Nothing outside the data roots can be named by its path."""

    def __init__(self, roots: Sequence[str], state: Path, store: str, jobs: JobStore) -> None:
        self._roots = self.roots = [Path(root).resolve() for root in roots]
        kept = Path(store).resolve()
        self._uploads, self._results = kept / "uploads", kept / "results"
        # A root may lie inside the state folder, as when both are on one volume.
        holds_root = any(root.is_relative_to(state.resolve()) for root in self._roots)
        own = list(state.resolve().glob("jobs.sqlite*")) if holds_root else [state.resolve()]
        self._private = [*own, self._uploads, self._results]
        self._jobs = jobs
        for folder in (self._uploads, self._results):
            with suppress(OSError):
                folder.mkdir(parents=True)
            if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
                raise PoolingError(f"Cannot write in {folder}. Choose another --store.")

    def source(self, name: str) -> Path:
        kind, _, identifier = name.partition(":")
        if kind == "upload" and identifier:
            return self._upload(identifier)
        if kind == "job" and identifier:
            return self._finished(identifier)
        return self._in_roots(name)

    def target(self, name: str) -> Path:
        if name.startswith(("upload:", "job:")):
            raise PoolingError(f"{name!r} cannot be a target. Give a path, or leave target out.")
        path = self._in_roots(name)
        if any(held.is_relative_to(path) for held in (*self._roots, *self._private)):
            raise NotAllowedError(
                f"The target {name!r} holds other data. Name a new path inside it."
            )
        return path

    def result(self, job: Job) -> Path:
        if job.target is not None:
            return Path(job.target)
        return self._results / job.id / f"result{OUTPUTS[job.format].suffixes[0]}"

    def remove_kept_result(self, job: Job) -> None:
        shutil.rmtree(self._results / job.id, ignore_errors=True)

    @contextmanager
    def new_upload(self, name: str) -> Iterator[tuple[str, BinaryIO]]:
        """The upload's source name, and its file. It can be found only once it is whole."""
        identifier = uuid4().hex
        partial = self._uploads / f".{identifier}"
        partial.mkdir(parents=True)
        # The name only helps people to recognise the file: formats are told by content.
        harmless = re.sub(r"[^\w. -]", "_", name)[-50:].lstrip(".") or "upload"
        try:
            with (partial / harmless).open("wb") as file:
                yield f"upload:{identifier}", file
            partial.rename(self._uploads / identifier)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def remove_upload(self, identifier: str) -> bool:
        """Whether there was one."""
        try:
            shutil.rmtree(self._upload(identifier).parent)
        except PoolingError:
            return False
        return True

    def _in_roots(self, name: str) -> Path:
        refuse_url(name)
        try:
            given = Path(name).expanduser() if name.startswith("~/") else name
            path = (self._roots[0] / given).resolve()
        except (OSError, RuntimeError, ValueError) as error:
            raise PoolingError(f"{name!r} is not a usable path: {error}") from error
        if not any(path.is_relative_to(root) for root in self._roots):
            raise NotAllowedError(
                f"{name!r} is outside the data roots ({listed(self._roots)}). "
                "Upload the file, or start the service with --data for its folder."
            )
        if any(path.is_relative_to(own) for own in self._private):
            raise NotAllowedError(f"{name!r} is the service's own. Use 'upload:ID' or 'job:ID'.")
        return path

    def _upload(self, identifier: str) -> Path:
        found = (
            (self._uploads / identifier).glob("*")
            if re.fullmatch("[0-9a-f]{32}", identifier)
            else ()
        )
        for path in found:
            return path
        raise PoolingError(
            f"There is no upload {identifier!r}. Use the source that POST /uploads gave."
        )

    def _finished(self, identifier: str) -> Path:
        job = self._jobs.get(identifier)
        if job is None:
            raise PoolingError(f"There is no job {identifier!r}. GET /jobs lists them.")
        if job.status != "successful":
            raise PoolingError(
                f"Job {identifier} is {job.status}. Only a successful job has a result."
            )
        return self.result(job) if job.target is None else self._in_roots(job.target)
