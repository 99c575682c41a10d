"""Jobs that name the result of an unfinished job. They stay `accepted` until it is there."""

import logging
import re
from collections.abc import Callable, Sequence

from xpool.jobs.model import Job, Outline
from xpool.jobs.store import JobStore
from xpool.jobs.view import UserView
from xpool.planning.submission import check_file_options
from xpool.results.targets import check_target
from xpool.schema.formats import choose_format
from xpool.schema.locations import data_names
from xpool.schema.request import JobSpec
from xpool.schema.templates import is_template
from xpool.sources.opening import Sources
from xpool.storage.paths import StoragePath
from xpool_kernels.errors import concerning

_log = logging.getLogger("xpool.jobs")
_LINK_OF_CHAIN = re.compile(r"^It needs job \w+, which failed: (?=It needs job )")


def outline_if_waiting(
    view: UserView, spec: JobSpec, check_free: Callable[[StoragePath | None], None]
) -> Outline | None:
    """Such a job cannot be planned yet, so only its other names are checked."""
    inputs, names = spec.inputs, data_names(spec.inputs.model_dump())
    named = (view.job(name.removeprefix("job:")) for name in names if name.startswith("job:"))
    awaited = [job.id for job in named if job and not job.has_ended]
    if not awaited:
        return None
    check_file_options(inputs)
    for name, option in names.items():
        if name not in (f"job:{one}" for one in awaited) and not is_template(name):
            with concerning(option):
                Sources(view).expand(name)
    format = choose_format(inputs.format, inputs.target)
    target = None if inputs.target is None else view.target(inputs.target)
    check_free(target)
    if target is not None and not (inputs.append or is_template(inputs.target)):
        check_target(target, format, overwrite=inputs.overwrite)
    return Outline(format.name, target, awaited=awaited)


def follow_ended(store: JobStore) -> None:
    """Frees or fails the jobs that waited for ended ones. After a crash it picks up the rest."""
    while jobs := store.awaiting_ended():
        for job in jobs:
            _follow(store, job, list(filter(None, map(store.get, job.awaited))))


def _follow(store: JobStore, job: Job, awaited: Sequence[Job]) -> None:
    lost = next((one for one in awaited if one.status in ("failed", "dismissed")), None)
    if lost is None:
        store.await_only(job.id, [one.id for one in awaited if not one.has_ended])
        return
    # Down a chain, it names the nearest job and the first, and does not grow.
    cause = _LINK_OF_CHAIN.sub("", lost.message)
    verb = "failed" if lost.status == "failed" else "was dismissed"
    message = f"It needs job {lost.id}, which {verb}: {cause}"
    store.end(job.id, "failed", message, "needed-job")
    _log.error("Failed. %s", message, extra=job.in_logs)
