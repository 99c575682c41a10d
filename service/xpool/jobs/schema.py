"""The job database's tables, and how an older database comes to have them."""

import sqlite3
from pathlib import Path

from xpool_kernels import PoolingError

# A store at version n has run the first n. Add to the list; never change a released entry.
MIGRATIONS = [
    """
    CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        spec TEXT NOT NULL,
        format TEXT NOT NULL,
        target TEXT,
        status TEXT NOT NULL,
        progress INTEGER NOT NULL,
        message TEXT NOT NULL,
        warnings TEXT NOT NULL,
        created TEXT NOT NULL,
        started TEXT,
        finished TEXT,
        updated TEXT NOT NULL
    );
    CREATE INDEX jobs_by_status ON jobs (status, number);
    """,
    """
    ALTER TABLE jobs ADD COLUMN raw INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN publishing INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN replaced INTEGER NOT NULL DEFAULT 0;
    -- Whether files of the job may be left that must go once it has ended.
    ALTER TABLE jobs ADD COLUMN untidy INTEGER NOT NULL DEFAULT 0;
    UPDATE jobs SET untidy = 1 WHERE status = 'running';
    CREATE INDEX jobs_by_target ON jobs (target);
    CREATE INDEX untidy_jobs ON jobs (number) WHERE untidy;
    """,
    """
    -- It had no effect without constant padding, and is now refused.
    UPDATE jobs SET spec = json_remove(spec, '$.inputs.padding_value')
    WHERE status IN ('accepted', 'running')
      AND NOT instr(coalesce(json_extract(spec, '$.inputs.padding_mode'), ''), 'constant');
    -- Services that share a store tell their uploads apart by it.
    CREATE TABLE service AS SELECT lower(hex(randomblob(4))) AS id;
    """,
    """
    ALTER TABLE jobs ADD COLUMN awaited TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE jobs ADD COLUMN cause TEXT;
    ALTER TABLE jobs ADD COLUMN subscriber TEXT;
    CREATE INDEX subscribed_jobs ON jobs (number) WHERE subscriber IS NOT NULL;
    ALTER TABLE jobs ADD COLUMN is_per_file INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE outcomes (job TEXT PRIMARY KEY, document TEXT NOT NULL);
    CREATE TABLE uploads (source TEXT PRIMARY KEY, digest TEXT NOT NULL);
    """,
]


def migrate(database: sqlite3.Connection, path: Path) -> None:
    """Each step is one transaction, so a crash leaves one version or the next."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise PoolingError(f"A newer xpool wrote {path}. Upgrade, or choose another state folder.")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        database.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
