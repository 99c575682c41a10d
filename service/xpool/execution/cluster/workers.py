"""Tasks on a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from distributed import KilledWorker, span
from distributed.security import Security
from distributed.system import MEMORY_LIMIT

from xpool import __version__
from xpool.errors import UnavailableError
from xpool.execution.cluster.connection import Connection
from xpool.execution.cluster.keys import dashboard_password
from xpool.execution.workers import SchedulerLostError, WorkerDiedError, Workers
from xpool.results.build import BUILD
from xpool.schema.capacity import Capacity
from xpool_kernels import PoolingError

_T = TypeVar("_T")
# Dask runs a task with a higher priority first.
_AWAITED = 2
# A cluster that scales by itself grows while it sees more than five seconds of work per thread.
_BACKLOG_SECONDS = 15


class Cluster(Workers):
    """The `Workers` of a Dask scheduler."""

    def __init__(self, address: str, security: Security) -> None:
        self._waking: Any = None
        self._pending: set[Future[None]] = set()
        self.connection = Connection(address, security, self._lose_pending)
        self.dashboard_password = dashboard_password(security)

    @property
    def dashboard_address(self) -> tuple[str, int]:
        port = self.connection.identity.get("services", {}).get("dashboard")
        if not port:
            raise UnavailableError("The Dask scheduler is away, or has no dashboard. Check it.")
        return self.connection.host, port

    def running_workers(self) -> dict[str, dict[str, Any]]:
        """By address. Without those that are paused or closing, which start no task."""
        return {at: one for at, one in self._workers().items() if one["status"] == "running"}

    def capacity(self) -> Capacity:
        # A paused worker may resume, so blocks must fit it too.
        each = (
            Capacity.of_process(one["nthreads"], one["memory_limit"] or MEMORY_LIMIT).memory
            for one in self._workers().values()
        )
        threads = sum(one["nthreads"] for one in self.running_workers().values())
        return Capacity(threads, min(each, default=MEMORY_LIMIT))

    def submit(
        self, name: str, task: Callable[[], None], job: str, priority: float = 0
    ) -> Future[None]:
        future: Future[None] = Future()
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        try:
            with span(f"job-{job}"):
                remote = self._send(name, task, priority)
        except SchedulerLostError as error:
            _end(future, error)
            return future
        # Dask forgets a task once it is released, and drops it if it has not begun.
        future.add_done_callback(lambda _: remote.release())
        remote.add_done_callback(partial(_pass_on, future))
        return future

    def call(
        self, name: str, task: Callable[[], _T], seconds: float, priority: float = _AWAITED
    ) -> _T:
        """A short task's answer. By default it goes ahead of the jobs' tasks."""
        try:
            remote = self._send(name, task, priority)
            try:
                answer: _T = remote.result(seconds)
            finally:
                remote.release()
        except ImportError as error:
            raise PoolingError(str(error)) from error
        except (TimeoutError, SchedulerLostError, KilledWorker, CancelledError) as error:
            raise UnavailableError("No worker answered in time. Try again.") from error
        return answer

    def wake(self) -> None:
        """A cluster that scales from zero starts a worker only for a task that waits."""
        if self._waking is None or self._waking.done() or self._waking.client.status != "running":
            with suppress(SchedulerLostError):
                self._waking = self._send("wait_for_worker", int, _AWAITED)
                self._waking.add_done_callback(lambda done: done.release())

    def _workers(self) -> dict[str, dict[str, Any]]:
        known = self.connection.identity.get("workers", {})
        return known if self.connection.client else {}

    def _send(self, name: str, task: Callable[[], Any], priority: float) -> Any:
        if (client := self.connection.client) is None:
            raise SchedulerLostError
        # Dask would answer a key that it has seen with the old result.
        options = {"key": f"{name}-{uuid4().hex}", "pure": False, "priority": priority}
        try:
            return client.submit(ENTRY, __version__, BUILD, pickle.dumps(task), **options)
        except Exception as error:
            if self.connection.client is client:
                raise
            raise SchedulerLostError from error

    def _lose_pending(self) -> None:
        for future in self._pending.copy():
            _end(future, SchedulerLostError())


@contextmanager
def dask_cluster(
    scheduler: str, security: Security | None = None, *, for_one_job: bool = False
) -> Iterator[Cluster]:
    """Join a scheduler, which for a service may come later. Dask's settings name the TLS key."""
    cluster = Cluster(scheduler, security or Security())
    # A service keeps little waiting, since a task's priority is fixed when it is sent.
    cluster.backlog_seconds = _BACKLOG_SECONDS * for_one_job
    with closing(cluster.connection):
        cluster.connection.open(required=for_one_job)
        yield cluster


def _pass_on(future: Future[None], remote: Any) -> None:
    if not future.done():
        _end(future, _failure(remote))


def _failure(remote: Any) -> BaseException | None:
    """Why a Dask future that has ended did not succeed."""
    # The work is on disk. Fetching a task's None would block if its worker has since died.
    if remote.status in ("finished", "lost"):
        return None
    error = None
    if remote.status == "error":
        with suppress(Exception):
            error = remote.exception()
    if isinstance(error, KilledWorker):
        return WorkerDiedError()
    if isinstance(error, ImportError):
        return PoolingError(str(error))
    return error or SchedulerLostError()


def _end(future: Future[None], error: BaseException | None) -> None:
    with suppress(InvalidStateError):  # It was cancelled or lost meanwhile.
        if error:
            future.set_exception(error)
        else:
            future.set_result(None)


def _entry() -> Callable[[str, str, bytes], Any]:
    """A nested function is pickled with its code, so it runs even on a worker without xpool."""

    def run(version: str, build: str, task: bytes) -> Any:
        import pickle
        import socket

        worker = f"A worker on {socket.gethostname()}"
        fix = f"Install xpool {version} on every worker."
        try:
            import xpool
        except ImportError as error:
            raise ImportError(f"{worker} cannot import xpool ({error}). {fix}") from None
        if xpool.__version__ != version:
            raise ImportError(f"{worker} has xpool {xpool.__version__}. {fix}")
        try:
            from xpool.results.build import BUILD
        except ImportError:  # Another build may keep it elsewhere.
            BUILD = ""
        if build != BUILD:
            raise ImportError(
                f"{worker} has another build of xpool {version}. "
                "Install the service's on every worker, and start them again."
            )
        return pickle.loads(task)()

    return run


ENTRY = _entry()
