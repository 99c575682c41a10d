"""A Dask client that comes back by itself, and what it last saw of the cluster."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Client
from distributed.comm.addressing import get_address_host_port
from distributed.security import Security

from xpool_kernels import PoolingError

_log = logging.getLogger("xpool.cluster")
_CONNECT_SECONDS = 5
_ANSWER_SECONDS, _FILE_SECONDS = 30, 30
_LOOK_SECONDS, _LOOK_SECONDS_PER_WORKER = 0.25, 0.005


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Not the failure to reconnect of a client that `Connection` has replaced meanwhile."""
    was_cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return not (was_cancelled or str(record.msg).startswith("Failed to reconnect"))


logging.getLogger("distributed.client").addFilter(_is_worth_logging)


class Connection:
    """A Dask client that reconnects. Dask's own gives up if its scheduler stays away for long."""

    def __init__(self, address: str, security: Security, on_loss: Callable[[], None]) -> None:
        self._address, self._security, self._on_loss = address, security, on_loss
        self._is_file = address.lower().endswith(".json") or Path(address).is_file()
        self.host = ""
        if not self._is_file:
            self._locate()
        self._client: Client | None = None
        self._closed, self._tried = threading.Event(), threading.Event()
        self._failure: Exception | None = None
        self.identity: dict[str, Any] = {}

    @property
    def client(self) -> Client | None:
        client = self._client
        return client if client is not None and client.status == "running" else None

    def open(self, *, required: bool) -> None:
        threading.Thread(target=self._maintain, daemon=True).start()
        self._tried.wait()
        # A batch script may have started the scheduler a moment ago.
        deadline = time.monotonic() + _FILE_SECONDS * (required and self._is_file)
        while self._failure and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
        if required and self._failure:
            raise _unreachable(self._address, self._failure)

    def close(self) -> None:
        self._closed.set()
        self._drop()

    def _maintain(self) -> None:
        while not self._closed.is_set():
            try:
                self._look()
                self._failure = None
            except Exception as error:  # After any failure, the next look makes a new client.
                if self._failure is None and not self._closed.is_set():
                    _log.warning("%s Trying again.", _unreachable(self._address, error))
                self._failure = error
                self._drop()
            self._tried.set()
            workers = len(self.identity.get("workers", ()))
            self._closed.wait(_LOOK_SECONDS + _LOOK_SECONDS_PER_WORKER * workers)
        self._drop()

    def _locate(self) -> str:
        """A scheduler file is read anew each time, since a new scheduler has another address."""
        try:
            given = self._address
            address: str = (
                json.loads(Path(given).read_bytes())["address"] if self._is_file else given
            )
            # A client with a malformed address cannot be closed, and hangs the exit.
            self.host, _ = get_address_host_port(address)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _unreachable(self._address, error) from error
        return address

    def _look(self) -> None:
        client = self._client or Client(
            self._locate(),
            security=self._security,
            timeout=_CONNECT_SECONDS,
            set_as_default=False,
            name="xpool",
        )
        self._client = client
        if client.status != "running" or client.scheduler is None:
            raise ConnectionError("the connection was lost")
        identity = client.sync(
            client.scheduler.identity, n_workers=-1, callback_timeout=_ANSWER_SECONDS
        )
        if identity["id"] != self.identity.get("id", identity["id"]):
            raise ConnectionError("it has restarted")
        self.identity = identity

    def _drop(self) -> None:
        client, self._client, self.identity = self._client, None, {}
        self._on_loss()
        if client is not None:
            with suppress(Exception):
                client.close(timeout=2)


def _unreachable(address: str, error: Exception) -> PoolingError:
    if isinstance(error, PoolingError):
        return error
    return PoolingError(
        f"Cannot reach the Dask scheduler at {address} ({error}). "
        "Check that it runs, and give an address like tcp://127.0.0.1:8786, or its scheduler file."
    )
