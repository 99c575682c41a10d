"""A target is its writer's for as long as it exists, and no other user's job may change it."""

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from xpool.errors import ConflictError, storable
from xpool.jobs.holdings import Holdings
from xpool.jobs.model import Job
from xpool.planning.each_file import FilesPlan
from xpool.results.targets import has_result
from xpool.schema.formats import FORMATS
from xpool.storage import holds_anything
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath, is_url, locate
from xpool_kernels.errors import concerning

_SIDECARS = {ending for one in FORMATS.values() for ending in one.sidecars}


class Targets:
    """The guard of the users' targets."""

    def __init__(self, store: Holdings) -> None:
        self._store, self._claiming = store, threading.Lock()

    @concerning("target")
    @storage_faults()
    def check(self, user: str, paths: Iterable[StoragePath]) -> None:
        for path in paths:
            for other in self._store.others_targets(user, _around(path), storable(str(path))):
                place = locate(other.path) if is_url(other.path) else Path(other.path)
                if other.is_active or holds_anything(place):
                    relation = "is" if place == path else f"would change {place}, which is"
                    raise ConflictError(
                        f"The target {path} {relation} another user's. Choose another."
                    )
                self._store.disown_target(other)

    def claim(self, job: Job, paths: list[StoragePath]) -> None:
        """When a job starts. One with a single result owns that only once it publishes."""
        with self._claiming:
            self.check(job.owner, paths)
            if job.is_per_file:
                self._store.own_targets(job, (storable(str(one)) for one in paths))


@storage_faults()
def changed_by(plan: FilesPlan) -> list[StoragePath]:
    """Without the targets that the job skips, or fails on, because they exist."""
    changes_any = plan.spec.inputs.overwrite or plan.spec.inputs.append
    return [one.target for one in plan.files if changes_any or not has_result(one.target)]


def _around(path: StoragePath) -> Iterator[str]:
    """The path, the folders that hold it, its sidecars, and what it would be a sidecar of."""
    text = storable(str(path))
    yield from (text, *(storable(str(one)) for one in path.parents))
    for ending in _SIDECARS:
        yield from (text + ending, text.removesuffix(ending))
