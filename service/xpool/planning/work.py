"""What a job has to do, in the terms in which the pipeline runs it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import xarray as xr

from xpool.errors import listed
from xpool.formats.outputs import Output
from xpool.labels.dims import PooledDims
from xpool.results.workspace import Workspace
from xpool.schema.documents import VariablePlan
from xpool_kernels import PoolingError


@dataclass(frozen=True)
class Stage:
    """Tasks that can run in any order, and more than once. The next stage waits for them all."""

    name: str
    """The tasks' name on the dashboard."""
    count: int
    run: Callable[[int], None]
    """Is given a task's number. It is pickled once, and each worker loads it once."""
    message: str | None = None
    """Shown in place of the count of blocks, to which such a stage adds none."""


class TaskPlan(Protocol):
    """The same request, files and capacity must give the same work, so that a job can resume."""

    @property
    def dims(self) -> PooledDims: ...

    @property
    def output(self) -> Output: ...

    @property
    def warnings(self) -> Sequence[str]: ...

    @property
    def blocks(self) -> int:
        """The tasks of all stages that have no message."""

    @property
    def seconds(self) -> float:
        """Roughly how long the arithmetic takes on one thread, if blocks were cut for that."""

    def variables(self) -> dict[str, VariablePlan]: ...

    def create(self, space: Workspace) -> None:
        """Write all of a Zarr result that the tasks do not. A resumed job skips this."""

    def stages(self, space: Workspace) -> Sequence[Stage]: ...


def by_dim(option: str, sizes: Mapping[str, int], dataset: xr.Dataset) -> dict[Hashable, int]:
    if unknown := [dim for dim in sizes if dim not in dataset.dims]:
        raise PoolingError(
            f"{option} names {listed(unknown)}, but the dimensions are {listed(dataset.dims)}."
        )
    return dict(sizes.items())
