"""One writer to a target, among all processes and machines."""

import errno
import fcntl
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from xpool.errors import ConflictError
from xpool.storage import disk, places
from xpool.storage.faults import answer_of
from xpool.storage.paths import StoragePath

LOCK = "lock"
_LEASE_SECONDS = 30


class LockedError(ConflictError):
    """Another job has the target."""


@contextmanager
def locked(folder: StoragePath, owner: str, target: StoragePath) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the lock has been lost. An empty folder goes at the end."""
    busy = f"Another job is writing {target}. Wait for it, or choose another target."
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, folder)
        if isinstance(folder, Path) and _is_anothers(folder):
            raise LockedError(
                f"Another account has an unfinished job for {target}, in {folder}. "
                "Choose another target."
            )
        if isinstance(folder, Path) and _flock(folder / LOCK, stack, busy):
            yield lambda: None
        else:
            yield stack.enter_context(_leased(folder / LOCK, owner, busy))


def _is_anothers(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return folder.stat().st_uid != os.geteuid() and not os.access(folder, os.W_OK)
    return False


def _flock(path: Path, stack: ExitStack, busy: str) -> bool:
    """The system frees it when its process dies. False where there are no such locks."""
    while True:
        # The last holder removes the file and its folder, perhaps just now.
        with suppress(FileNotFoundError), ExitStack() as trying:
            disk.make_private_folder(path.parent)
            file = trying.enter_context(path.open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LockedError(busy) from None
            except OSError as error:
                if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
                    return False
                raise
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                stack.enter_context(trying.pop_all())
                stack.callback(path.unlink, missing_ok=True)
                return True


@contextmanager
def _leased(file: StoragePath, owner: str, busy: str) -> Iterator[Callable[[], None]]:
    """A file that names its owner, who keeps moving its end into the future."""

    def holder() -> str | None:
        lease = json.loads(places.read(file) or b'{"until": 0}')
        return lease["owner"] if lease["until"] > time.time() else None

    def renew() -> None:
        if (found := holder()) not in (None, owner):
            raise LockedError(f"{busy} One that was killed lets go in {_LEASE_SECONDS} seconds.")
        lease = json.dumps({"owner": owner, "until": time.time() + _LEASE_SECONDS}).encode()
        if found or isinstance(file, Path) or places.is_file(file):
            places.write(file, lease)
            return
        try:
            file.fs.pipe_file(file.path, lease, mode="create")
        except OSError as error:
            status, _ = answer_of(error)
            if status == 501:  # The store has no conditional writes.
                places.write(file, lease)
            elif status not in (409, 412) and not isinstance(error, FileExistsError):
                raise
            # A request that was repeated collides with its own first try.
            if holder() != owner:
                raise LockedError(busy) from None

    def keep_renewing() -> None:
        while not ended.wait(_LEASE_SECONDS / 4):
            with changing, suppress(Exception):  # The job meets the same failure itself.
                if not ended.is_set():
                    renew()

    ended, changing = threading.Event(), threading.Lock()
    renew()
    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield renew
    finally:
        ended.set()
        with changing, suppress(Exception):  # It runs out by itself.
            if holder() == owner:
                places.delete(file)


def _remove_if_empty(folder: StoragePath) -> None:
    if isinstance(folder, Path):
        with suppress(OSError):
            folder.rmdir()
