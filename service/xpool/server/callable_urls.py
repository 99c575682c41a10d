"""Which URLs the service may call."""

import re
from collections.abc import Iterable
from contextlib import suppress

import httpx

# The receiver may read these as a way up and out of an allowed path.
_WAY_UP = re.compile(r"/\.\.|\\|%")


def checked_prefix(text: str) -> str:
    url = _parsed(text)
    if url is None or url.query or url.fragment or "*" in text:
        raise ValueError(
            "Give a URL such as https://HOST:PORT/PATH, with no password, query or wildcard"
        )
    return text


def prefix_of(text: str, prefixes: Iterable[str]) -> str | None:
    """The first that has the URL's scheme, host and port, and whose path holds the URL's."""
    url = _parsed(text)
    return next((one for one in prefixes if url and _is_below(url, httpx.URL(one))), None)


def _parsed(text: str) -> httpx.URL | None:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        is_web = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
        if is_web and not url.userinfo:
            return url
    return None


def _is_below(url: httpx.URL, prefix: httpx.URL) -> bool:
    if (url.scheme, url.netloc) != (prefix.scheme, prefix.netloc):
        return False
    path, folder = (one.raw_path.partition(b"?")[0].rstrip(b"/") + b"/" for one in (url, prefix))
    return folder == b"/" or (path.startswith(folder) and not _WAY_UP.search(url.path))
