"""One range of bytes from a web server, through its redirects and its passing failures."""

import random
import re
import threading
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import httpx

from xpool.errors import NotAllowedError, UnavailableError
from xpool.storage.connections import is_refused_by_tls, seconds_to_wait, transport_to
from xpool.storage.faults import PASSING_STATUSES
from xpool.storage.urls import WebPath
from xpool_kernels import PoolingError
from xpool_kernels.stopping import current_stop

HEAD_BYTES = 4096
"""A file of this size is read even from a server without ranges."""

_TIMEOUT = httpx.Timeout(30, connect=10, pool=None).as_dict()
_HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity", "User-Agent": "xpool"}
_TRIES, _FIRST_PAUSE, _MOST_SECONDS, _MOST_REDIRECTS = 6, 0.1, 120, 10
_CONTENT_RANGE = re.compile(r"bytes[ =](\d+)-(\d+)/(?:(\d+)|\*)")
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|meta|script)", re.I)
_CONNECTING = threading.Lock()


class Answer(NamedTuple):
    """The bytes that were asked for, and what the server says about their file."""

    data: bytes
    size: int | None
    """Of the file. None if the server gives neither it nor ranges."""
    headers: httpx.Headers


class WithheldError(PoolingError):
    """The server answers with neither the file nor a 404."""


class _PassingError(Exception):
    """A failure after which the request is sent again."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


def fetch(path: WebPath, start: int, stop: int | None) -> Answer | None:
    """The bytes are counted as by a slice. None stands for a 404, and for nothing else."""
    deadline = time.monotonic() + _MOST_SECONDS
    for tries in count(1):
        try:
            return _fetch_once(path, start, stop)
        except _PassingError as error:
            cause, asked = str(error), error.seconds
        except httpx.RequestError as error:
            if is_refused_by_tls(error):
                raise PoolingError(
                    f"There is no trusted connection for {path} ({error}). Check that the server "
                    "speaks HTTPS, and name a private CA in SSL_CERT_FILE."
                ) from error
            cause, asked = type(error).__name__, 0
        # The jitter keeps the threads that failed together from coming back together.
        until = time.monotonic() + max(asked, _FIRST_PAUSE * 2**tries * random.uniform(0.25, 0.5))
        if tries == _TRIES or until > deadline:
            break
        while (left := until - time.monotonic()) > 0:
            current_stop().check()
            time.sleep(min(left, _FIRST_PAUSE))
    raise UnavailableError(
        f"The server of {path} is failing or out of reach ({cause}). Check it and the network."
    )


def lacks_ranges(path: WebPath) -> PoolingError:
    return PoolingError(
        f"The server of {path} does not answer range requests for it, or only compressed. "
        "Download it, or put it on a server that does, such as nginx."
    )


def _fetch_once(path: WebPath, start: int, stop: int | None) -> Answer | None:
    span = str(start) if start < 0 else f"{start}-{'' if stop is None else stop - 1}"
    with _get(path, {"Range": f"bytes={span}"}) as response:
        status, headers = response.status_code, response.headers
        if status == 404:
            return None
        if status == 206 and not _is_encoded(response):
            return _part(path, response, start, stop)
        if status == 416 and start > 0:
            return Answer(b"", None, headers)
        length = headers.get("Content-Length", "")
        ends_unknown = start < 0 and length.isdecimal() and not _is_encoded(response)
        if status == 200 and not ends_unknown:
            return _whole(path, response, start, stop)
    if status == 200:  # Azure has ranges, but none that are counted from the end.
        return _fetch_once(path, max(int(length) + start, 0), None)
    # A range of compressed bytes is of no use, and an empty file has no range.
    with _get(path, {}) as response:
        return None if response.status_code == 404 else _whole(path, response, start, stop)


def _part(path: WebPath, response: httpx.Response, start: int, stop: int | None) -> Answer:
    if not (said := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))):
        raise lacks_ranges(path)
    first, end, size = int(said[1]), int(said[2]) + 1, int(said[3]) if said[3] else None
    wanted = range(size or end)[start:stop]
    if first != wanted.start or end <= first:
        raise lacks_ranges(path)
    data = _body(path, response, min(end, wanted.stop) - first)
    if len(data) < min(end, wanted.stop) - first:
        raise _PassingError("its answer was cut short")
    if end < wanted.stop:  # A server may limit the length of a range.
        response.close()
        if (rest := fetch(path, end, wanted.stop)) is None:
            raise _PassingError("the file has vanished")
        data += rest.data
    return Answer(data[: len(wanted)], size, response.headers)


def _whole(path: WebPath, response: httpx.Response, start: int, stop: int | None) -> Answer:
    """The server ignored the range. That does no harm at a file's start, as for a Zarr chunk."""
    most = HEAD_BYTES if start or stop is None else max(stop, HEAD_BYTES)
    data = _body(path, response, most)
    if len(data) > most and (start or stop is None):
        raise lacks_ranges(path)
    return Answer(data[start:stop], len(data) if len(data) <= most else None, response.headers)


def _body(path: WebPath, response: httpx.Response, most: int) -> bytes:
    """All of it, or a little more than ``most`` bytes."""
    pieces, length = [], 0
    for piece in response.iter_bytes():
        pieces.append(piece)
        if (length := length + len(piece)) > most:
            break
    data = b"".join(pieces)
    # The type alone proves nothing: some servers give it to any file that they do not know.
    if "html" in response.headers.get("Content-Type", "") and _PAGE.match(data):
        raise WithheldError(
            f"The server sends an HTML page for {path}, such as a folder's index or a sign-in. "
            "Give the URL of the data itself: a file, or a Zarr store."
        )
    return data


def _is_encoded(response: httpx.Response) -> bool:
    return bool(response.headers.get("Content-Encoding", "").lower() not in ("", "identity"))


@contextmanager
def _get(path: WebPath, headers: dict[str, str]) -> Iterator[httpx.Response]:
    """With no httpx.Client, which would log each URL with its query."""
    if path.guard:
        path.guard(path, str(path))
    url, place = httpx.URL(path.url), path
    for _ in range(_MOST_REDIRECTS):
        sent = _HEADERS | headers | _authorization(path, place)
        request = httpx.Request("GET", url, headers=sent, extensions={"timeout": _TIMEOUT})
        with _CONNECTING:
            transport = _transport(place.origin)
        with closing(transport.handle_request(request)) as response:
            if response.status_code not in (200, 206):
                _drain(response)
            if not response.has_redirect_location:
                _check_status(path, response)
                yield response
                return
        url, place = _redirected(path, url, response.headers["Location"])
    raise WithheldError(f"The server redirects {path} without end. Check the URL.")


def _authorization(path: WebPath, place: WebPath) -> dict[str, str]:
    """The login goes to no other server."""
    if path.login and place.origin in (path.origin, path.origin.replace("http:", "https:", 1)):
        return {"Authorization": f"Basic {b64encode(':'.join(path.login).encode()).decode()}"}
    return {}


@lru_cache(maxsize=32)
def _transport(origin: str) -> httpx.HTTPTransport:
    try:
        return transport_to(httpx.URL(origin))
    except OSError as error:
        raise PoolingError(
            f"The certificates in SSL_CERT_FILE are not usable ({error}). Name a PEM file there."
        ) from None


def _drain(response: httpx.Response) -> None:
    """A connection is used again only once its answer has been read."""
    for _ in response.iter_raw():
        if response.num_bytes_downloaded > 16 * HEAD_BYTES:
            return


def _check_status(path: WebPath, response: httpx.Response) -> None:
    status = response.status_code
    said = f"{status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status in PASSING_STATUSES or (response.is_server_error and status != 501):
        raise _PassingError(said, seconds_to_wait(response.headers.get("Retry-After", "")))
    if status not in (200, 206, 404, 416):
        raise WithheldError(
            f"The server answers {said} for {path}. Check the URL, and that any password or "
            "signature in it is valid. If that file is absent, the server must answer 404."
        )


def _redirected(path: WebPath, url: httpx.URL, location: str) -> tuple[httpx.URL, WebPath]:
    try:
        after = url.join(location)
        place = WebPath.parse(str(after))
    except (httpx.InvalidURL, ValueError):
        raise WithheldError(f"The server redirects {path} to no web address. Check it.") from None
    try:
        if path.guard:
            path.guard(place, str(place))
    except NotAllowedError:
        raise NotAllowedError(
            f"The server redirects {path} to {place}, which is outside the data roots. "
            "Start the service with --data for that place too."
        ) from None
    if (url.scheme, after.scheme) == ("https", "http"):
        raise WithheldError(
            f"The server redirects {path} to {place}, which is not encrypted. If you trust that "
            "address, give it instead."
        )
    return after, place
