"""Requests to one service: with its token, and repeated while it is away or busy."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from xpool.schema.documents import Problem
from xpool.storage.connections import is_refused_by_tls, seconds_to_wait, transport_to
from xpool_kernels import PoolingError

_Model = TypeVar("_Model", bound=BaseModel)
_log = logging.getLogger("xpool.client")

# Planning a long series of files can take minutes.
_TIMEOUT = httpx.Timeout(300, connect=10)
# A proxy answers 502 or 504 while the service behind it restarts.
_RETRYABLE = (429, 502, 503, 504)


class ServiceError(PoolingError):
    """The service refused a request or could not be reached, or a job did not succeed.

    ``status`` is the HTTP status of a refusal, and None otherwise.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    """An HTTP client of one service. Any request may arrive twice.

    It takes only paths below the URL and follows no redirect, so the token goes nowhere else.
    """

    def __init__(self, url: str, token: str, patience: float) -> None:
        if not (token.isascii() and token.isprintable()):
            raise PoolingError("The token has a line break or a character that is not ASCII.")
        self.url, self._token, self._patience = _checked(url), token, patience
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(
            base_url=self.url,
            headers=headers,
            timeout=_TIMEOUT,
            transport=transport_to(httpx.URL(self.url)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.url, self._token, self._patience)

    def with_token(self, token: str) -> "Connection":
        return Connection(self.url, token, self._patience)

    def close(self) -> None:
        self._http.close()

    def ask(self, model: type[_Model], method: str, path: str, **request: Any) -> _Model:
        """Send a request, and read its answer as ``model``."""
        return self._parse(model, self.send(method, path, **request))

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        return self._retried(lambda: self._http.request(method, path, **request))

    def send_file(self, model: type[_Model], path: str, file: BinaryIO, **request: Any) -> _Model:
        def attempt() -> httpx.Response:
            file.seek(0)
            return self._http.post(path, content=file, **request)

        return self._parse(model, self._retried(attempt))

    def receive_file(self, path: str, file: BinaryIO) -> None:
        def attempt() -> httpx.Response:
            file.seek(0)
            file.truncate()
            with self._http.stream("GET", path) as response:
                if response.is_success:
                    file.writelines(response.iter_bytes())
                else:
                    response.read()  # The reason is needed after the stream has closed.
            return response

        self._retried(attempt)

    def _retried(self, attempt: Callable[[], httpx.Response]) -> httpx.Response:
        deadline, pause = None, 0.1
        while True:
            try:
                if (response := attempt()).is_success:
                    return response
                failure = ServiceError(_reason(response), response.status_code)
                if response.status_code not in _RETRYABLE:
                    raise failure
                wait = max(seconds_to_wait(response.headers.get("Retry-After", "")), pause)
            except httpx.RequestError as error:
                cause = f"Cannot reach the service at {self.url} ({str(error) or 'no answer'})."
                if is_refused_by_tls(error):
                    advice = "Check that it speaks HTTPS, and name a private CA in SSL_CERT_FILE."
                    raise ServiceError(f"{cause} {advice}") from error
                failure, wait = ServiceError(f"{cause} Check the URL, and that it runs."), pause
                failure.__cause__ = error
            is_first = deadline is None
            deadline = deadline or time.monotonic() + self._patience
            if time.monotonic() + wait > deadline:
                raise failure
            if is_first:
                _log.warning("%s Trying again for up to %g s.", failure, self._patience)
            time.sleep(wait)
            pause = min(2 * pause, 2)

    def _parse(self, model: type[_Model], response: httpx.Response) -> _Model:
        try:
            return model.model_validate_json(response.content)
        except ValidationError as error:
            raise ServiceError(
                f"{self.url} does not answer as an xpool service does. Check the URL."
            ) from error


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parts = httpx.URL()
    # The message does not repeat the URL, which may hold a secret.
    if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo or parts.query:
        raise PoolingError(
            "The service's URL must be like http://127.0.0.1:8000 or https://HOST/PREFIX, "
            "with no password or query."
        )
    return str(parts.copy_with(fragment=None)).rstrip("/")


def _reason(response: httpx.Response) -> str:
    with suppress(ValidationError):
        return Problem.model_validate_json(response.content).detail
    answer = f"{response.url} answered {response.status_code} {response.reason_phrase}."
    if response.has_redirect_location:
        return f"{answer} If the service is at {response.headers['Location']}, use its URL."
    return answer
