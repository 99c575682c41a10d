"""What each user has, as the job database records it: uploads, targets and totals."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from xpool.errors import storable
from xpool.jobs.database import Database
from xpool.jobs.model import Job
from xpool.schema.documents import ADMIN, Status

_LONGEST_NAME = 255


class OwnedTarget(NamedTuple):
    """A path that a user's job has written, or is to write."""

    path: str
    job: str
    is_active: bool


class Holdings(Database):
    """The tables beside that of the jobs."""

    def add_upload(self, source: str, digest: str, owner: str, size: int, name: str) -> None:
        self._change(
            "INSERT INTO uploads VALUES (:source, :digest, :owner, :size, :name)",
            source=source,
            digest=digest,
            owner=owner,
            size=size,
            name=storable(name[:_LONGEST_NAME]),
        )

    def unnamed_uploads(self) -> list[str]:
        """Those of an earlier version that are still kept."""
        rows = self._rows("SELECT source FROM uploads WHERE size > 0 AND name IS NULL")
        return [row["source"] for row in rows]

    def name_upload(self, source: str, name: str) -> None:
        statement = "UPDATE uploads SET name = :name WHERE source = :source"
        self._change(statement, durably=False, source=source, name=name)

    def digest_of(self, source: str) -> str | None:
        """That of an upload's content, also after the upload is removed."""
        rows = self._rows("SELECT digest FROM uploads WHERE source = :source", source=source)
        return rows[0]["digest"] if rows else None

    def name_of(self, source: str) -> str | None:
        """Likewise."""
        rows = self._rows("SELECT name FROM uploads WHERE source = :source", source=source)
        return rows[0]["name"] if rows else None

    def owner_of(self, source: str) -> str:
        """An upload of an earlier version, or of a service that shares the store, has no row."""
        rows = self._rows("SELECT owner FROM uploads WHERE source = :source", source=source)
        return rows[0]["owner"] if rows else ADMIN

    def counted_uploads(self) -> list[str]:
        return [row["source"] for row in self._rows("SELECT source FROM uploads WHERE size > 0")]

    def uncount_upload(self, source: str) -> None:
        statement = "UPDATE uploads SET size = 0 WHERE source = :source"
        self._change(statement, durably=False, source=source)

    def kept_bytes(self, owner: str) -> int:
        """In uploads and kept results, with those that unfinished jobs will have."""
        rows = self._rows(
            """SELECT total(size) FROM uploads WHERE owner = :owner AND size > 0
               UNION ALL SELECT total(bytes) FROM totals
               WHERE owner = :owner AND status NOT IN ('failed', 'dismissed')""",
            owner=owner,
        )
        return int(sum(row[0] for row in rows))

    def count_by_status(self, owner: str | None = None) -> dict[Status, int]:
        rows = self._rows(
            """SELECT status, sum(jobs) AS jobs FROM totals
               WHERE owner = coalesce(:owner, owner) GROUP BY status""",
            owner=owner,
        )
        return {row["status"]: row["jobs"] for row in rows}

    def own_targets(self, job: Job, paths: Iterable[str]) -> None:
        self._change(
            "REPLACE INTO targets SELECT value, :owner, :id FROM json_each(:paths)",
            owner=job.owner,
            id=job.id,
            paths=json.dumps(list(paths)),
        )

    def disown_target(self, target: OwnedTarget) -> None:
        statement = "DELETE FROM targets WHERE path = :path AND job = :job"
        self._change(statement, path=target.path, job=target.job)

    def others_targets(self, user: str, paths: Iterable[str], folder: str) -> list[OwnedTarget]:
        """Those that are one of the paths, or lie in the folder."""
        rows = self._rows(
            f"""SELECT path, job, (SELECT finished IS NULL FROM jobs WHERE id = job) FROM targets
                WHERE +owner != :user AND {at_or_inside("path")}
                UNION ALL SELECT target, id, 1 FROM jobs INDEXED BY active_targets
                WHERE finished IS NULL AND +owner != :user AND {at_or_inside("target")}""",
            user=user,
            paths=json.dumps(list(paths)),
            folder=folder,
        )
        return [OwnedTarget(*row) for row in rows]


def at_or_inside(column: str) -> str:
    """A condition that an index can answer: '0' is the character after '/'."""
    return f"""({column} IN (SELECT value FROM json_each(:paths))
                OR ({column} > :folder || '/' AND {column} < :folder || '0'))"""
