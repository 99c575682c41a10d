"""Calling the subscribers of jobs. The database says what is due, so a restart only delays it."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import anyio
import httpx
from anyio.from_thread import start_blocking_portal
from pydantic import BaseModel

from xpool.errors import explain
from xpool.jobs.model import Job, Subscriber
from xpool.jobs.store import JobStore
from xpool.schema.documents import Problem
from xpool.server.callable_urls import prefix_of
from xpool.server.job_documents import failure_document, job_document, results_document

_log = logging.getLogger("xpool.subscribers")
_POLL_SECONDS = 0.25
_CALL_SECONDS = 10
_FAULT_SECONDS = 30
_CALLS_PER_PREFIX = 32
# They add up to a little over an hour.
_PAUSES = [2**power for power in range(12)]


@contextmanager
def calling_subscribers(
    store: JobStore, prefixes: Sequence[str], is_removed: Callable[[str], bool] = lambda _: False
) -> Iterator[None]:
    """On an event loop of their own, so that no job or request waits for them."""
    with start_blocking_portal() as portal:
        calls = portal.start_task_soon(_Caller(store, prefixes, is_removed).run)
        try:
            yield
        finally:
            calls.cancel()


class _Caller:
    """Makes each job's calls in order, and those of different jobs side by side."""

    def __init__(
        self, store: JobStore, prefixes: Sequence[str], is_removed: Callable[[str], bool]
    ) -> None:
        self._store, self._is_removed, self._busy = store, is_removed, set[str]()
        self._turns = {one: anyio.Semaphore(_CALLS_PER_PREFIX) for one in prefixes}
        # Unlike a client, a transport knows no redirect, cookie, proxy or .netrc.
        self._transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=None))

    async def run(self) -> None:
        async with self._transport, anyio.create_task_group() as tasks:
            while True:
                async with _outlasting_faults():
                    for job_id in {*self._store.with_call_due()} - self._busy:
                        self._busy.add(job_id)
                        tasks.start_soon(self._make_due_call, job_id)
                await anyio.sleep(_POLL_SECONDS)

    async def _make_due_call(self, job_id: str) -> None:
        async with _outlasting_faults():
            if (job := self._store.get(job_id)) and job.subscriber:
                self._store.set_subscriber(job.id, await self._tell(job, job.subscriber))
        self._busy.remove(job_id)

    async def _tell(self, job: Job, subscriber: Subscriber) -> Subscriber | None:
        """Gives what is left to call."""
        base = subscriber.base
        if job.started and subscriber.on_start:
            # It is tried once, since the news of the end waits behind it.
            await self._call(job, subscriber.on_start, job_document(_at_start(job), base), ())
            return replace(subscriber, on_start=None)
        if job.progress == 100:  # It succeeded, even if it has been dismissed since.
            await self._call(job, subscriber.on_success, results_document(job, base), _PAUSES)
        else:
            await self._call(job, subscriber.on_failure, failure_document(job, base), _PAUSES)
        return None

    async def _call(
        self, job: Job, url: str | None, document: BaseModel, pauses: Sequence[int]
    ) -> None:
        extra = job.in_logs
        if url is None:
            return
        if (prefix := prefix_of(url, self._turns)) is None:
            _log.warning("--allow-subscriber no longer covers its subscriber.", extra=extra)
            return
        for pause in (*pauses, None):
            if self._is_removed(job.owner):
                return
            async with self._turns[prefix]:
                status = await self._post(url, document)
            if status and httpx.codes.is_success(status):
                return
            may_pass = status in (None, 408, 429) or httpx.codes.is_server_error(status or 0)
            # The rest of the URL may hold a secret.
            fault = f"Its subscriber under {prefix} answered {status or 'nothing'}."
            if pause is None or not may_pass:
                _log.warning("%s Giving up.", fault, extra=extra)
                return
            _log.warning("%s Trying again in %s s.", fault, pause, extra=extra)
            await anyio.sleep(pause)

    async def _post(self, url: str, document: BaseModel) -> int | None:
        """The answer's status, if one comes in time. Its body is not read."""
        kind = "application/problem+json" if isinstance(document, Problem) else "application/json"
        body = document.model_dump_json(exclude_none=True)
        request = httpx.Request("POST", url, content=body, headers={"Content-Type": kind})
        try:
            with anyio.fail_after(_CALL_SECONDS):
                response = await self._transport.handle_async_request(request)
                await response.aclose()
        except (httpx.HTTPError, OSError):
            return None
        return response.status_code


def _at_start(job: Job) -> Job:
    """A quick job has ended before its start is told."""
    if not job.has_ended:
        return job
    since = job.started or job.updated
    return replace(
        job, status="running", progress=0, message="Planning", finished=None, updated=since
    )


@asynccontextmanager
async def _outlasting_faults() -> AsyncIterator[None]:
    """Such as a full disk. The pause keeps a call that cannot be ticked off from a quick repeat."""
    try:
        yield
    except Exception as error:
        _log.error("Cannot keep up with subscribers yet. %s", explain(error))
        await anyio.sleep(_FAULT_SECONDS)
