"""A job's progress, and the way to stop it."""

import threading

from xpool.errors import DiskFullError
from xpool.planning.plan import Plan
from xpool.results.ledger import Receipt

# A job that waits for space keeps the disk full for every other one.
_RETRIES_ON_A_FULL_DISK = 3
_LONGEST_PAUSE = 60


class StoppedError(Exception):
    """The job was told to stop."""


class Watcher:
    """An observer of a job's progress, which can also stop it. It lasts through all its runs."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._failures = 0

    def check(self) -> None:
        if self.stop.is_set():
            raise StoppedError

    def pause_after(self, error: Exception, retries: int | None) -> int | None:
        """Count a failed run, and give the seconds until the next; None to give up."""
        self._failures += 1
        if retries is not None and isinstance(error, DiskFullError):
            retries = min(retries, _RETRIES_ON_A_FULL_DISK)
        if retries is not None and self._failures > retries:
            return None
        return min(1 << (self._failures - 1), _LONGEST_PAUSE)

    def report(self, done: int, total: int, message: str) -> None:
        """``done`` counts the blocks that a crash would not lose."""

    def wrote_block(self, plan: Plan) -> None:
        """Only runs that fail without progress count towards giving up."""
        self._failures = 0

    def wrote_file(self, receipt: Receipt) -> None:
        self._failures = 0

    def retries_task(self) -> None: ...

    def will_publish(self) -> None:
        """The last moment to stop the job, by raising."""
