"""The hidden folder beside the target, in which a result grows until it is whole."""

import shutil
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

import zarr
from zarr.storage import LocalStore

from xpool.formats import zarr as zarr_format
from xpool.pipeline import tasks
from xpool.pipeline.plan import Plan, template
from xpool.pipeline.targets import move_into_place


@dataclass(frozen=True)
class Staging:
    plan: Plan
    folder: Path
    target: Path

    def block_tasks(self) -> Iterator[Callable[[], None]]:
        for name, array in self._arrays.items():
            tiling = self.plan.tilings[name]
            for region in tiling.regions():
                yield partial(tasks.write_block, tiling.recipe, region, array, self.folder)

    def file_task(self) -> Callable[[], None]:
        plan = self.plan
        return partial(
            tasks.write_file, plan.result, self._arrays, plan.output, self._result, self.folder
        )

    def publish(self, *, overwrite: bool) -> None:
        if not self.plan.output.is_one_file:
            _move_metadata(self.folder / "metadata", self._result)
        move_into_place(self._result, self.target, self.plan.output, overwrite=overwrite)

    def create(self) -> None:
        self.folder.mkdir(parents=True)
        (self.folder / tasks.WANTED).touch()
        chunks = {name: tuple(one.chunk.values()) for name, one in self.plan.tilings.items()}
        if not self.plan.output.is_one_file:
            version = self.plan.spec.inputs.zarr_format
            zarr_format.create(template(self.plan.result), chunks, self._result, version)
            # A half-written store would open like a whole one.
            _move_metadata(self._result, self.folder / "metadata")
            return
        for name, path in self._arrays.items():
            recipe = self.plan.tilings[name].recipe
            zarr.create_array(
                LocalStore(path),
                shape=recipe.shape,
                dtype=recipe.dtype,
                chunks=chunks[name],
                compressors=zarr_format.compressor(3, recipe.dtype),
            )

    @property
    def _result(self) -> Path:
        return self.folder / "result"

    @property
    def _arrays(self) -> dict[Hashable, Path]:
        if self.plan.output.is_one_file:
            return {
                name: self.folder / str(number) for number, name in enumerate(self.plan.tilings)
            }
        return {name: self._result / str(name) for name in self.plan.tilings}


@contextmanager
def staged(plan: Plan, target: Path, job_id: str) -> Iterator[Staging]:
    """Whatever is not published by the end is removed, as is what an earlier attempt left."""
    discard_staging(target, job_id)
    staging = Staging(plan, target.with_name(f".xpool-{job_id}-{uuid4().hex[:8]}"), target)
    try:
        staging.create()
        yield staging
    finally:
        discard_staging(target, job_id)


def discard_staging(target: Path, job_id: str) -> None:
    for folder in target.parent.glob(f".xpool-{job_id}-*"):
        # A folder that has become read-only must not keep the service from starting.
        with suppress(OSError):
            (folder / tasks.WANTED).unlink()
        shutil.rmtree(folder, ignore_errors=True)


def _move_metadata(source: Path, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    for name in zarr_format.METADATA:
        if (source / name).exists():
            (source / name).rename(destination / name)
