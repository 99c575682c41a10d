"""The client: what can be asked of a service as a whole."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import islice
from typing import Any, Self
from urllib.parse import quote
from uuid import uuid4

import httpx
import numpy as np
import xarray as xr

from xpool.client.connection import Connection
from xpool.client.job import Job
from xpool.client.uploads import Uploadable, as_file
from xpool.schema.documents import JobDocument, JobList, PlanDocument, Status, Upload, UploadList
from xpool.schema.request import Process
from xpool_kernels import PoolingError

_JSON = {"Content-Type": "application/json"}
_PAGE = 100


class Client:
    """A connection to an xpool service.

    Parameters
    ----------
    url : str
        The service's URL, with its path prefix if it has one.
    token : str, optional
        By default, the variable ``XPOOL_TOKEN``.
    patience : float
        For how many seconds a request is repeated while the service is away or its queue is full.

    Raises
    ------
    ServiceError
        From any method, with the service's own message.
    """

    def __init__(self, url: str, token: str | None = None, *, patience: float = 120) -> None:
        token = os.environ.get("XPOOL_TOKEN", "") if token is None else token
        self._connection = Connection(url, token.strip(), patience)

    def __repr__(self) -> str:
        return f"Client({self._connection.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the sockets. Jobs go on, and results that are open stay readable."""
        self._connection.close()

    def submit(
        self, process: Process = "pool", *, idempotency_key: str | None = None, **inputs: Any
    ) -> Job:
        """Queue a job, once, however often the request has to be sent.

        A string in ``source``, ``grad`` or ``like`` names the service's data, and a `Job`
        its result, which the new job waits for. An ``idempotency_key`` that was used before gives
        that key's job, unless it has failed, was dismissed or has lost its result.
        """
        body = _body(process, inputs)
        key = uuid4().hex if idempotency_key is None else checked_key(idempotency_key)
        headers = {**_JSON, "Idempotency-Key": key}
        document = self._connection.ask(JobDocument, "POST", "jobs", content=body, headers=headers)
        return Job(self._connection, document)

    def plan(self, process: Process = "pool", **inputs: Any) -> dict[str, Any]:
        """Check a job and show how it would be cut into blocks. Nothing runs."""
        body = _body(process, inputs)
        plan = self._connection.ask(PlanDocument, "POST", "plans", content=body, headers=_JSON)
        return plan.model_dump(mode="json")

    def upload(
        self, data: Uploadable, *, decode: bool | None = None, temporary: bool = False
    ) -> str:
        """Send a local file, a Zarr store or an xarray object, and return its name as a source.

        ``decode`` is for an object, as in `xpool.pool`. The service removes a ``temporary`` upload
        once the job that reads it has ended.
        """
        with as_file(data, decode) as (name, file):
            query = {"name": name} | ({"temporary": "true"} if temporary else {})
            return self._connection.send_file(Upload, "uploads", file, params=query).source

    def uploads(self) -> list[dict[str, Any]]:
        """Those that the service keeps, newest first. Each has its name as a ``source``."""
        kept = self._connection.ask(UploadList, "GET", "uploads").uploads
        return [one.model_dump(mode="json") for one in kept]

    def delete_upload(self, source: str) -> None:
        """Remove what `upload` sent."""
        self._connection.send("DELETE", _path("uploads", source, "upload:"))

    def job(self, job_id: str) -> Job:
        """A job that was submitted earlier."""
        document = self._connection.ask(JobDocument, "GET", _path("jobs", job_id, "job:"))
        return Job(self._connection, document)

    def jobs(
        self,
        status: Status | Sequence[Status] = (),
        limit: int | None = None,
        *,
        name: str | Sequence[str] = (),
        source: str | Sequence[str] = (),
        target: str | Sequence[str] = (),
        owner: str | None = None,
    ) -> list[Job]:
        """The jobs, newest first. Each filter keeps those that have one of its values."""
        filters = {"status": status, "name": name, "source": source, "target": target}
        filters["owner"] = owner or ()
        query = httpx.QueryParams({**filters, "limit": min(limit or _PAGE, _PAGE)})
        return [Job(self._connection, one) for one in islice(self._pages(query), limit)]

    def _pages(self, query: httpx.QueryParams) -> Iterator[JobDocument]:
        while query:
            page = self._connection.ask(JobList, "GET", "jobs", params=query)
            yield from page.jobs
            following = next((link.href for link in page.links if link.rel == "next"), "")
            query = httpx.URL(following).params


def checked_key(key: str) -> str:
    """It travels in a header."""
    if not (isinstance(key, str) and re.fullmatch(r"[ -~]{1,255}", key.strip())):
        raise PoolingError(
            f"The idempotency key cannot be {key!r:.80}. Give 1 to 255 printable ASCII characters."
        )
    return key.strip()


def _path(collection: str, name: str, prefix: str) -> str:
    identifier = name.strip().removeprefix(prefix)
    if not identifier.strip("."):
        raise PoolingError(f"{name!r} is no ID. Give the one that the service returned.")
    return f"{collection}/{quote(identifier, safe='', errors='replace')}"


def _body(process: Process, inputs: Mapping[str, Any]) -> str:
    """The service checks the inputs: it may know more of them than this client."""
    if inputs.get("dtype") is not None and not isinstance(inputs["dtype"], str):
        inputs = {**inputs, "dtype": np.dtype(inputs["dtype"]).name}
    return json.dumps({"process": process, "inputs": _plain(inputs)})


def _plain(value: Any) -> Any:
    if isinstance(value, xr.DataArray | xr.Dataset | os.PathLike):
        raise PoolingError(
            f"The service cannot see a local {type(value).__name__}. Send it with "
            "client.upload(...) and give the name that this returns; for weights or a mask, "
            "{'source': name}. A path on the service is a string."
        )
    if isinstance(value, Job):
        return f"job:{value.id}"
    if isinstance(value, slice):
        if value.step is not None:
            raise PoolingError("A range of labels has no step. Give a list of labels.")
        ends = (value.start, value.stop)
        return "..".join("" if one is None else str(_plain(one)) for one in ends)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray):
        if value.dtype.kind == "M":
            # As Python objects, nanoseconds would be plain numbers, and a month its first day.
            value = value.astype("M8[us]" if value.dtype == "M8[ns]" else str)
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    # JSON has no such numbers, so they go as "NaN" and "Infinity".
    return json.dumps(value) if isinstance(value, float) and not np.isfinite(value) else value
