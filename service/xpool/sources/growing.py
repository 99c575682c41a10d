"""A source that has grown since a target last read it. Only its recent files are opened."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import xarray as xr

from xpool.errors import ConflictError, listed
from xpool.formats.joining import Piece, joined
from xpool.formats.zarr.marker import RECORD
from xpool.graph.expr import Sizes
from xpool.labels.dims import check_dims
from xpool.labels.timeline import Timeline, time_name
from xpool.sources import parallel
from xpool.sources.attributes import shared_attributes
from xpool.sources.members import Member, with_common_units
from xpool.sources.mosaics import is_horizontal
from xpool.sources.opening import Files, Sources
from xpool.sources.past import KnownFile, Past, constants, labels_along, step_sample
from xpool.sources.series import join_files
from xpool.storage import open_store, stamps
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp
from xpool.storage.stores import METADATA
from xpool_kernels import PoolingError

_EARLIER, _RECENT = "the steps that the target has", "the new steps"


class MismatchError(ConflictError):
    """A source does not carry on from the one that the target was made of."""

    @classmethod
    def of(cls, cause: str) -> "MismatchError":
        return cls(
            f"The source does not continue the target: {cause}. Check the source, or set "
            "overwrite to build the target anew from the files that are named."
        )


@dataclass(frozen=True)
class Grown:
    """The whole source, of which only the later steps may have their data."""

    dataset: xr.Dataset
    first_open: int
    """The first step that can be read."""
    first_changed: int
    """The first step whose values the target has not seen."""
    past: Past
    """To remember for the next time."""


class GrowingSource:
    """A source's files, held against those that a target remembers."""

    def __init__(self, files: Files, dim: str, past: Past | None) -> None:
        self._dim, self._past = dim, past
        self._files = {_key(path): (name, path) for name, path in files}
        if len(self._files) < len(files):
            raise PoolingError("The source names a file twice. Name each once.")
        for_each = parallel.on_threads if open_store(files[0][1]).is_remote else parallel.in_turn
        taken = for_each(lambda file: shallow_stamp(file[1], dim), files)
        self._stamps = dict(zip(self._files, taken, strict=True))
        known = past.files if past else {}
        present = {key: one for key, one in known.items() if key in self._files}
        self._unchanged = {
            key: one
            for key, one in present.items()
            if not self._stamps[key].proves_change(one.stamp)
        }
        self._rewritten = [one.start for key, one in present.items() if key not in self._unchanged]
        # A rolling archive loses its first files. Any other that is gone has changed the source.
        begin = min((one.start for one in present.values()), default=np.inf)
        self._gaps = [n.start for key, n in known.items() if key not in present and n.start > begin]

    @property
    def first_suspect(self) -> int:
        """The step from which files have to be opened, to see what has changed."""
        # Without labels, only the order of all files tells where a step belongs.
        if self._past is None or self._dim not in self._past.variables:
            return 0
        return min([self._past.steps, *self._rewritten, *(step - 1 for step in self._gaps)])

    def files_from(self, step: int) -> Files:
        """Those that may hold this step or a later one, or else the last, to stand for them all."""
        unchanged = self._unchanged
        if len(unchanged) == len(self._files):
            step = min(step, max(one.stop for one in unchanged.values()) - 1)
        return [
            file
            for key, file in self._files.items()
            if key not in unchanged or unchanged[key].stop > step
        ]

    def open(self, sources: Sources, step: int) -> Grown:
        """With the files that hold this step and the later ones."""
        dim, past = self._dim, self._past
        recent = sources.open_along(self.files_from(step), dim)
        _check_can_grow(recent, dim)
        whole = _with_labels_loaded(recent, dim)
        used = sources.used_part(whole)
        if past is None:
            return Grown(whole, 0, 0, Past.of(used, dim, self._placed(recent, 0)))
        used = _with_dims_of(past, used, dim)
        if first := _place(past, used, dim):
            whole = used = _with_labels_loaded(_after_past(past, first, used, dim), dim)
            sources.warnings = list(whole.encoding["warnings"])
        files = self._placed(recent, first)
        older = {key: one for key, one in past.files.items() if one.stop <= first}
        changed = self._first_changed(past, used, files)
        return Grown(whole, first, changed, Past.of(used, dim, older | files))

    def _placed(self, recent: xr.Dataset, first: int) -> dict[str, KnownFile]:
        """A file keeps its stamp through a chmod, which is no reason to change the target."""
        spans = {_key(path): span for path, span in recent.encoding["spans"].items()}
        kept = {key: self._unchanged[key].stamp for key in spans if key in self._unchanged}
        return {
            key: KnownFile(kept.get(key, self._stamps[key]), first + span.start, first + span.stop)
            for key, span in spans.items()
        }

    def _first_changed(self, past: Past, whole: xr.Dataset, files: Mapping[str, KnownFile]) -> int:
        """A file that has grown is taken to have kept its old steps, if it has kept the last."""
        dim = self._dim
        if dim not in past.variables and any(
            key not in files or files[key].start != one.start for key, one in past.files.items()
        ):
            raise MismatchError.of(
                f"it lacks a file, or has them in another order, and {dim!r} has no coordinate "
                "that could place the others"
            )
        changed = {one for key, one in files.items() if one != past.files.get(key)}
        if last := {one for one in files.values() if one.start < past.steps <= one.stop}:
            if step_sample(whole, dim, past.steps - 1) == past.last_step:
                changed -= {one for one in last if one.stop > past.steps}
            else:
                changed |= last
        return min([past.steps, *self._gaps, *(one.start for one in changed)])


def shallow_stamp(path: StoragePath, dim: str) -> Stamp:
    """Of a file, or of the metadata that changes when a store grows."""
    if stamp := open_store(path).stamp():
        return stamp
    documents = (folder / name for folder in (path, path / dim) for name in (*METADATA, RECORD))
    return stamps.total(filter(None, (open_store(one).stamp() for one in documents)))


def name_step(dataset: xr.Dataset, dim: str, step: int) -> str:
    if name := time_name(dataset, dim):
        with suppress(PoolingError, ValueError, OverflowError):
            return (timeline := Timeline(dataset, name)).shown(timeline.instants[step])
    return f"{dim}={dataset.variables[dim].values[step] if dim in dataset.variables else step}"


def _key(path: StoragePath) -> str:
    return f"{stamps.digest(str(path)):016x}"


def _check_can_grow(source: xr.Dataset, dim: str) -> None:
    check_dims(source, [dim], "append")
    if dim in source.variables and is_horizontal(source, dim):
        raise PoolingError(
            f"{dim!r} is a side of the map, and a grid cannot grow. Append along time, or set "
            "overwrite instead.",
            option="append",
        )
    if not source.sizes[dim]:
        raise PoolingError(f"The source has no steps along {dim!r}. Append once it has some.")


def _with_labels_loaded(source: xr.Dataset, dim: str) -> xr.Dataset:
    """They are read several times, and may be stored with a chunk for each step."""
    for name in labels_along(source, dim):
        source.variables[name].load()
    return source


def _after_past(past: Past, steps: int, recent: xr.Dataset, dim: str) -> xr.Dataset:
    """Joined like the files of a series, so that units, packing and attributes turn out alike."""
    constant = [name for name, one in past.variables.items() if dim not in one.sizes]
    if varying := [name for name in constant if dim in recent.variables[name].dims]:
        raise MismatchError.of(f"{listed(varying)} did not vary along {dim!r}, and now does")
    return join_files([(_EARLIER, past.stand_in(recent, dim, steps)), (_RECENT, recent)])


def _with_dims_of(past: Past, recent: xr.Dataset, dim: str) -> xr.Dataset:
    """What differed among the earlier files has the dimension, even if it does not among these."""
    if odd := {*past.variables} ^ {*map(str, recent.variables)}:
        raise MismatchError.of(f"only one of it and the earlier steps has {listed(sorted(odd))}")
    recent = recent.copy()
    for name, variable in list(recent.variables.items()):
        sizes = past.variables[str(name)].sizes
        if dim in sizes and dim not in variable.dims and {*sizes} == {dim, *variable.dims}:
            whole: Sizes = {own: recent.sizes[own] for own in sizes}
            box = tuple(slice(0, size) for size in whole.values())
            recent[name] = joined(name, [Piece(_RECENT, variable, box)], whole)
    return recent


def _place(past: Past, recent: xr.Dataset, dim: str) -> int:
    """The number of the recent files' first step. They must agree with all that is remembered."""
    _check_grid(past, recent, dim)
    members = [Member(_EARLIER, past.stand_in(recent, dim, past.steps)), Member(_RECENT, recent)]
    earlier, later = with_common_units(members)
    shared_attributes([earlier, later], recent.variables, are_tiles=False)
    old, new = (
        one.labels(dim) if dim in recent.variables else np.arange(one.dataset.sizes[dim])
        for one in (earlier, later)
    )
    first = int(next(iter(np.flatnonzero(old == new[0])), len(old)))
    common = min(len(old) - first, len(new))
    is_before = old.dtype.kind in "iuf" and (new[0] < old[-1]) != (old[-1] < old[0])
    if not common and is_before:
        raise MismatchError.of(f"it has {name_step(recent, dim, 0)}, which the target lacks")
    if (odd := np.flatnonzero(old[first:][:common] != new[:common])).size:
        ours, theirs = (
            name_step(recent, dim, odd[0]),
            name_step(earlier.dataset, dim, first + odd[0]),
        )
        raise MismatchError.of(f"it has {ours} where the target was made from {theirs}")
    if first + len(new) < len(old):
        ours, theirs = name_step(recent, dim, -1), name_step(earlier.dataset, dim, -1)
        raise MismatchError.of(f"it ends at {ours}, and the target already reaches {theirs}")
    return first


def _check_grid(past: Past, recent: xr.Dataset, dim: str) -> None:
    for name, variable in recent.variables.items():
        ours, theirs = (
            {own: size for own, size in sizes.items() if own != dim}
            for sizes in (variable.sizes, past.variables[str(name)].sizes)
        )
        if [*ours.items()] != [*theirs.items()]:
            raise MismatchError.of(f"it has another grid, as {name!r} is {ours} and was {theirs}")
    now = constants(recent, dim)
    if odd := [name for name, digest in now.items() if digest != past.constants.get(name, digest)]:
        raise MismatchError.of(f"it has another grid or other constants, in {listed(odd)}")
