"""The connection to the job database."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from xpool.errors import UnavailableError
from xpool.jobs.schema import migrate
from xpool_kernels import PoolingError


class Database:
    """An SQLite file that this process alone holds, and that its threads share."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        self._folder, self._pages = path.parent, 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
            self._db.row_factory = sqlite3.Row
            # The lock is held until close, and keeps a second service from running these jobs.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;")
            migrate(self._db, path)
            self.service_id: str = self._rows("SELECT id FROM service")[0][0]
        except (sqlite3.Error, OSError) as error:
            is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            cause = "another service is using it" if is_locked else error
            raise PoolingError(
                f"Cannot open {path}: {cause}. Choose another state folder."
            ) from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def if_free(self) -> Iterator[bool]:
        """Whether it is, and then no other thread can make this one wait within the block."""
        is_free = self._lock.acquire(blocking=False)
        try:
            yield is_free
        finally:
            if is_free:
                self._lock.release()

    def _rows(self, statement: str, **values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def _change(self, statement: str, *, durably: bool = True, **values: Any) -> bool:
        """Whether a row changed. Readers wait during a sync, so what may be lost is not synced."""
        with self._lock:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")
            values["now"] = datetime.now(UTC).isoformat()
            try:
                count = self._db.execute(statement, values).rowcount
            except sqlite3.OperationalError:
                # After a checkpoint the log is written from its start, which needs no new space.
                self._db.execute("PRAGMA wal_checkpoint")
                count = self._db.execute(statement, values).rowcount
            self._claim_space()
            return count > 0

    def _claim_space(self) -> None:
        """The file grows as soon as its content does, so that a full disk allows a checkpoint."""
        with suppress(sqlite3.OperationalError):
            if (pages := self._rows("PRAGMA page_count")[0][0]) > self._pages:
                self._db.execute("PRAGMA wal_checkpoint")
                self._pages = pages


@contextmanager
def storing(what: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise UnavailableError(
            f"The {what} cannot be stored ({error}). Free space in the state folder, and send it "
            "again."
        ) from error
