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
    """
    ALTER TABLE jobs ADD COLUMN owner TEXT NOT NULL DEFAULT 'admin';
    ALTER TABLE jobs ADD COLUMN is_small INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN kept_bytes INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX jobs_by_owner ON jobs (owner, number);
    CREATE INDEX jobs_by_owner_and_status ON jobs (owner, status, number);
    CREATE INDEX jobs_by_time ON jobs (created, number, owner);
    CREATE INDEX jobs_by_process
        ON jobs (coalesce(json_extract(spec, '$.process'), 'pool'), number, owner);
    CREATE INDEX ready_jobs ON jobs (owner, is_small, number)
        WHERE status = 'accepted' AND awaited = '[]';
    CREATE INDEX active_targets ON jobs (target) WHERE finished IS NULL;
    CREATE INDEX kept_results ON jobs (finished) WHERE status = 'successful' AND target IS NULL;

    ALTER TABLE uploads ADD COLUMN owner TEXT NOT NULL DEFAULT 'admin';
    -- 0 once it is removed.
    ALTER TABLE uploads ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX kept_uploads ON uploads (owner, size, source) WHERE size > 0;

    CREATE TABLE targets (path TEXT PRIMARY KEY, owner TEXT NOT NULL, job TEXT NOT NULL)
        WITHOUT ROWID;
    REPLACE INTO targets SELECT target, owner, id FROM jobs
        WHERE target IS NOT NULL AND NOT is_per_file
          AND (status = 'successful' OR progress = 100 OR publishing);
    REPLACE INTO targets SELECT json_extract(value, '$.target'), 'admin', job
        FROM outcomes, json_each(document, '$.files')
        WHERE json_extract(value, '$.status') = 'written';

    -- Triggers keep the next two, so that nothing has to count or read all jobs.
    CREATE TABLE totals (
        owner TEXT, status TEXT, jobs INTEGER, bytes INTEGER, PRIMARY KEY (owner, status)
    ) WITHOUT ROWID;
    INSERT INTO totals SELECT owner, status, count(*), 0 FROM jobs GROUP BY status;
    -- Of each text in a job's inputs and of its target, what follows the last slash.
    CREATE VIEW job_words AS
        SELECT substr(text, length(rtrim(text, replace(text, '/', ''))) + 1) AS word, number
        FROM (SELECT rtrim(atom, '/') AS text, number
              FROM jobs, json_tree(json_array(json(spec), target)) WHERE type = 'text');
    CREATE TABLE mentions (word TEXT, job INTEGER, PRIMARY KEY (word, job)) WITHOUT ROWID;
    INSERT OR IGNORE INTO mentions SELECT * FROM job_words;
    CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN
        INSERT OR IGNORE INTO mentions SELECT * FROM job_words WHERE number = new.number;
        INSERT OR IGNORE INTO totals VALUES (new.owner, new.status, 0, 0);
        UPDATE totals SET jobs = jobs + 1, bytes = bytes + new.kept_bytes
            WHERE owner = new.owner AND status = new.status;
    END;
    CREATE TRIGGER job_changed AFTER UPDATE OF status, kept_bytes ON jobs BEGIN
        UPDATE totals SET jobs = jobs - 1, bytes = bytes - old.kept_bytes
            WHERE owner = old.owner AND status = old.status;
        INSERT OR IGNORE INTO totals VALUES (new.owner, new.status, 0, 0);
        UPDATE totals SET jobs = jobs + 1, bytes = bytes + new.kept_bytes
            WHERE owner = new.owner AND status = new.status;
    END;
    """,
    """
    ALTER TABLE jobs ADD COLUMN seconds_left INTEGER;
    ALTER TABLE uploads ADD COLUMN name TEXT;
    """,
]


def migrate(database: sqlite3.Connection, path: Path) -> None:
    """Each step is one transaction, so a crash leaves one version or the next."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise PoolingError(f"A newer xpool wrote {path}. Upgrade, or choose another state folder.")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        database.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
