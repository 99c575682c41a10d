"""What workers run. A task reads and writes files itself, so any task can run again."""

import pickle
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Self
from uuid import uuid4

from xpool.execution.machine import reuse_freed_memory
from xpool.planning.tasks import Stage
from xpool.results.workspace import Workspace
from xpool.sources.remembering import SourceStamp
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError
from xpool_kernels.stopping import Stop

KILLS_ITS_WORKER = (
    "One block keeps killing its worker, most likely for lack of memory. "
    "Use smaller chunks, or give the workers more memory."
)
_MOST_KILLS = 2
_WATCH_SECONDS = 0.3


@dataclass(frozen=True)
class Tasks:
    """A handle on a stage that is pickled in the workspace, which keeps Dask's tasks small."""

    space: Workspace
    digest: str
    """Only the very bytes that were sent are ever unpickled."""

    @classmethod
    def send(cls, stage: Stage, space: Workspace, sources: Sequence[SourceStamp]) -> Self:
        data = pickle.dumps((stage.run, sources))
        tasks = cls(space, sha256(data).hexdigest())
        (space.running / tasks.digest).write(data)
        return tasks

    @storage_faults()
    def run(self, number: int) -> None:
        reuse_freed_memory()
        run, sources = _load(self)
        try:
            with _while_wanted(self.space):
                run(number)
        finally:
            # Also after a success: the chunks of a store that is not there read as fill values.
            self.space.check_wanted()
            for source in sources:
                if SourceStamp.of(source.file) != source:
                    raise _cannot_see(source.file)

    @storage_faults()
    def run_as_suspect(self, number: int) -> None:
        """A marker file shows which task killed the worker, since Dask blames all that it held."""
        prefix = f"died-in-{number}-"
        if sum(name.startswith(prefix) for name in self.space.running.names()) >= _MOST_KILLS:
            raise PoolingError(KILLS_ITS_WORKER)
        marker = self.space.running / f"{prefix}{uuid4().hex}"
        marker.write(b"")
        try:
            self.run(number)
        finally:
            marker.delete()


@contextmanager
def _while_wanted(space: Workspace) -> Iterator[None]:
    """Neither Dask nor a pool of threads can stop a running task, so it watches its workspace."""
    stop, ended = Stop(), threading.Event()

    def watch() -> None:
        while not ended.wait(_WATCH_SECONDS):
            # An outage is no reason to stop, and the task reports those that it meets.
            with suppress(Exception):
                if not space.is_wanted():
                    stop.request()
                    return

    threading.Thread(target=watch, daemon=True).start()
    try:
        with stop.obeyed():
            yield
    finally:
        ended.set()


@lru_cache(maxsize=8)
def _load(tasks: Tasks) -> tuple[Callable[[int], None], Sequence[SourceStamp]]:
    try:
        with storage_faults():
            data = (tasks.space.running / tasks.digest).read()
    except PermissionError:
        raise PoolingError(
            f"A worker on {socket.gethostname()} may not open {tasks.space.folder.parent}, which "
            "is private. Run the workers under the same account as the service or the command."
        ) from None
    if data is None or sha256(data).hexdigest() != tasks.digest:
        raise _cannot_see(tasks.space.folder.parent)
    run, sources = pickle.loads(data)
    return run, sources


def _cannot_see(path: StoragePath) -> PoolingError:
    return PoolingError(
        f"A worker on {socket.gethostname()} cannot see {path}, or sees another file there. "
        "Every worker needs the data and the store at the same paths as the service."
    )
