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
from xpool.storage import open_store
from xpool.storage.paths import StoragePath
from xpool.storage.stores import WritableStore

LOCK = "lock"
LEASE_SECONDS = 30
_BUSY = "Another job is writing {}. Wait for it, or choose another target."


class LockedError(ConflictError):
    """Another job has the target."""


@contextmanager
def locked(folder: StoragePath, owner: str, target: StoragePath) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the lock has been lost. An empty folder goes at the end."""
    store = open_store(folder)
    with ExitStack() as stack:
        if not store.is_remote and _flock(Path(str(folder)), stack, target):
            yield lambda: None
        else:
            yield stack.enter_context(_leased(store / LOCK, owner, target))


def _flock(folder: Path, stack: ExitStack, target: StoragePath) -> bool:
    """The system frees it when its process dies. False where there are no such locks."""
    stack.callback(_remove_if_empty, folder)
    with suppress(FileNotFoundError):
        if folder.stat().st_uid != os.geteuid() and not os.access(folder, os.W_OK):
            raise LockedError(
                f"Another account has an unfinished job for {target}, in {folder}. "
                "Choose another target."
            )
    path = folder / LOCK
    while True:
        # The last holder removes the file and its folder, perhaps just now.
        with suppress(FileNotFoundError), ExitStack() as trying:
            open_store(folder).make_folder(private=True)
            file = trying.enter_context(path.open("ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LockedError(_BUSY.format(target)) from None
            except OSError as error:
                if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
                    return False
                raise
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                stack.enter_context(trying.pop_all())
                stack.callback(path.unlink, missing_ok=True)
                return True


@contextmanager
def _leased(file: WritableStore, owner: str, target: StoragePath) -> Iterator[Callable[[], None]]:
    """A lease is a file with an owner and an expiry, which the owner keeps postponing."""
    busy = _BUSY.format(target)

    def holder() -> str | None:
        lease = json.loads(file.read() or b'{"until": 0}')
        return lease["owner"] if lease["until"] > time.time() else None

    def renew() -> None:
        if (found := holder()) not in (None, owner):
            raise LockedError(f"{busy} One that was killed lets go in {LEASE_SECONDS} seconds.")
        lease = json.dumps({"owner": owner, "until": time.time() + LEASE_SECONDS}).encode()
        if found or file.is_file():
            file.write(lease)
            return
        file.write_if_absent(lease)
        if holder() != owner:
            raise LockedError(busy)

    def keep_renewing() -> None:
        while not ended.wait(LEASE_SECONDS / 4):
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
                file.delete()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
