"""The memory that a service's requests share when they open sources.

One source may load hundreds of MiB of labels or metadata, however small its files are. So of the
requests that load more than a little, one runs at a time.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xpool.boxes import MIB

_LITTLE = 8 * MIB
_LARGE_TURN = threading.Lock()


class _Share:
    """Whether one request has the turn. Its files may be opened on several threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.has_turn = False


_SHARE: ContextVar[_Share | None] = ContextVar("share", default=None)


@contextmanager
def sharing_memory() -> Iterator[None]:
    """What is opened within must be let go by the end."""
    share = _Share()
    token = _SHARE.set(share)
    try:
        yield
    finally:
        _SHARE.reset(token)
        if share.has_turn:
            gc.collect()  # Groups and their members refer to each other.
            _LARGE_TURN.release()


def reserve(size: int) -> None:
    """Wait until so many bytes may be loaded."""
    if size > _LITTLE and (share := _SHARE.get()):
        with share.lock:
            if not share.has_turn:
                share.has_turn = _LARGE_TURN.acquire()
