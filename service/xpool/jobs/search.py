"""Narrowing a list of jobs in SQL, so that few have to be read."""

import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xpool.schema.documents import Status

_SECONDS = "86400 * (julianday(coalesce(finished, 'now')) - julianday(started))"
_AMONG = "IN (SELECT value FROM json_each(:{}))"
_CONDITIONS = {
    "owner": "owner = :owner",
    "statuses": f"status {_AMONG.format('statuses')}",
    "processes": f"coalesce(json_extract(spec, '$.process'), 'pool') {_AMONG.format('processes')}",
    "texts": f"number IN (SELECT job FROM mentions WHERE word {_AMONG.format('texts')})",
    "result_gone": "(replaced OR (+status = 'dismissed' AND progress = 100)) = :result_gone",
    "since": "created >= :since",
    "until": "created <= :until",
    # julianday rounds.
    "least_seconds": f"{_SECONDS} >= :least_seconds - 0.01",
    "most_seconds": f"{_SECONDS} <= :most_seconds + 0.01",
    "before": """number < (SELECT number FROM jobs
                           WHERE id = :before AND owner = coalesce(:owner, owner))""",
}


@dataclass(frozen=True)
class Search:
    """What the wanted jobs have in common. By their texts and durations, others may pass too."""

    owner: str | None = None
    statuses: Sequence[Status] = ()
    processes: Sequence[str] = ()
    texts: Sequence[str] = ()
    """One of them is among a job's inputs, or is its target."""
    words: Sequence[str] = ()
    """All are in a job's text. The query leaves them to `has_words`."""
    result_gone: bool | None = None
    since: str | None = None
    until: str | None = None
    least_seconds: float | None = None
    most_seconds: float | None = None
    before: str | None = None
    """The ID of the job after which the list goes on."""

    def as_sql(self) -> tuple[str, dict[str, Any]]:
        """The query for the jobs' numbers, newest first, and its values."""
        values = vars(self) | {"texts": [last_part(one) for one in self.texts]}
        given = [one for name, one in _CONDITIONS.items() if values[name] not in (None, (), [])]
        lists = {name: json.dumps(values[name]) for name in ("statuses", "processes", "texts")}
        index = self._index()
        table = f"jobs INDEXED BY {index}" if index else "jobs NOT INDEXED"
        order = "created DESC, number DESC" if index == "jobs_by_time" else "number DESC"
        query = f"SELECT number FROM {table} WHERE {' AND '.join(given) or 1} ORDER BY {order}"
        return query, values | lists

    def _index(self) -> str | None:
        """Left to itself, SQLite reads every job to spare a sort."""
        if self.texts:
            return None
        if self.since or self.until:
            return "jobs_by_time"
        if self.statuses:
            return "jobs_by_owner_and_status" if self.owner else "jobs_by_status"
        if self.processes:
            return "jobs_by_process"
        return "jobs_by_owner" if self.owner else None


def last_part(text: str) -> str:
    """As the view `job_words` has it. A path's is the same whether that is relative or not."""
    return posixpath.basename(text.rstrip("/"))
