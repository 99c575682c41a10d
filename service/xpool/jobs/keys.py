"""Idempotency keys. A key stands for its job while that runs, and then while it has its result."""

import json
from collections.abc import Callable

from xpool.errors import ConflictError
from xpool.jobs.files import Files
from xpool.jobs.model import Job, may_see
from xpool.jobs.store import JobStore
from xpool.schema.locations import data_names, rename
from xpool.schema.request import JobSpec


def job_for_key(
    store: JobStore, files: Files, user: str, key: str | None, spec: JobSpec, add: Callable[[], Job]
) -> Job:
    """The job that the key stands for, or else the one that ``add`` makes."""
    job = store.with_key(key, user)
    if job and job.has_ended and not files.has_result(job):
        store.release_key(job.id)
        job = None
    try:
        job = job or add()
    except ConflictError:
        # The same request, sent twice at once, collides with itself.
        if (job := store.with_key(key, user)) is None:
            raise
    if _comparable(store, user, job.spec) != _comparable(store, user, spec):
        raise ConflictError(
            f"Job {job.id} has this Idempotency-Key and other inputs. Use a new key."
        )
    return job


def _comparable(store: JobStore, user: str, spec: JobSpec) -> str:
    """An upload counts by its content, since a retry sends it again under a new name."""
    request = json.loads(spec.model_dump_json())
    names = data_names(request["inputs"])
    uploads = (
        one for one in names if one.startswith("upload:") and may_see(user, store.owner_of(one))
    )
    rename(request["inputs"], {name: [store.digest_of(name) or name] for name in uploads})
    return json.dumps(request)
