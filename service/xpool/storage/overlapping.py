"""Requests to remote storage that overlap, and whose answers are used in order."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from xpool.boxes import MIB
from xpool.storage.stores import ByteRange, OnBytes
from xpool_kernels.stopping import current_stop

READERS = 64
_BYTES_AHEAD, _LARGEST_AHEAD = 10 * MIB, 16 * MIB
# They only wait for the network. Starting threads for each read would slow small ones.
_THREADS = ThreadPoolExecutor(READERS, "xpool-read")


def read_overlapping(
    read: Callable[[ByteRange], bytes | None],
    ranges: Iterable[ByteRange],
    use: OnBytes,
    size: int,
    at_once: int,
) -> None:
    """A store's ``read_ranges``, given how it reads one."""
    ahead = 0
    if size <= _LARGEST_AHEAD:
        ahead = min(max(_BYTES_AHEAD // max(size, 1), 1), at_once - 1)
    pending: deque[tuple[ByteRange, Future[bytes | None]]] = deque()

    stop = current_stop()

    def read_one(wanted: ByteRange) -> bytes | None:
        # Not with the whole context: fsspec's thread would come to free the HDF5 file in it, and
        # wait for the lock that the next reader holds.
        with stop.obeyed():
            return read(wanted)

    def use_oldest() -> None:
        wanted, answer = pending.popleft()
        use(wanted, answer.result())

    try:
        for wanted in ranges:
            pending.append((wanted, _THREADS.submit(read_one, wanted)))
            if len(pending) > ahead:
                use_oldest()
        while pending:
            use_oldest()
    finally:
        for _, answer in pending:
            answer.cancel()
