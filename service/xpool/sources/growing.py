"""A source that has grown since a target last read it. Only its recent files are opened."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import xarray as xr

from xpool.errors import ConflictError, listed
from xpool.formats.joining import Piece, joined
from xpool.labels.dims import check_dims
from xpool.labels.timeline import Timeline, time_name
from xpool.schema.step import Location
from xpool.sources import parallel
from xpool.sources.attributes import shared_attributes
from xpool.sources.members import Member, with_common_units
from xpool.sources.mosaics import is_horizontal
from xpool.sources.opening import Sources
from xpool.sources.past import KnownFile, Past, constants, labels_along, step_sample
from xpool.sources.series import join_files
from xpool.storage import open_store, stamps
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp
from xpool.storage.stores import METADATA
from xpool_kernels import PoolingError

_EARLIER, _RECENT = "the target's source", "this source"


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

    def __init__(self, sources: Sources, location: Location, dim: str, past: Past | None) -> None:
        self._dim, self._past = dim, past
        files = sources.expand_all(location)
        for_each = parallel.on_threads if open_store(files[0][1]).is_remote else parallel.in_turn
        self._files = {_key(path): (name, path) for name, path in files}
        taken = for_each(lambda file: shallow_stamp(file[1], dim), [*self._files.values()])
        self._stamps = dict(zip(self._files, taken, strict=True))
        if len(self._files) < len(files):
            raise PoolingError("The source names a file twice. Name each once.")
        known = past.files if past else {}
        self._unchanged = {
            key: known[key]
            for key, stamp in self._stamps.items()
            if key in known and not stamp.proves_change(known[key].stamp)
        }
        # A rolling archive loses its first files. Any other that is gone has changed the source.
        begin = min((known[key].start for key in self._files if key in known), default=np.inf)
        self._gaps = [
            n.start for key, n in known.items() if n.start > begin and key not in self._files
        ]
        rewritten = [
            known[key].start for key in known.keys() & self._files - self._unchanged.keys()
        ]
        # Without labels, only its files' order tells where a step belongs.
        is_labelled = past and dim in past.variables
        self.first_suspect = (
            min([past.steps, *self._gaps, *rewritten]) if past and is_labelled else 0
        )

    def files_from(self, step: int) -> list[tuple[str, StoragePath]]:
        """Those that may hold this step or a later one, or else the last, to stand for them all."""
        unchanged = self._unchanged
        step = (
            min(step, max(unchanged[key].stop for key in unchanged) - 1) if self._is_idle else step
        )
        return [
            file
            for key, file in self._files.items()
            if key not in unchanged or unchanged[key].stop > step
        ]

    def open(self, sources: Sources, step: int) -> Grown:
        dim, past = self._dim, self._past
        recent = sources.open_along(self.files_from(step), dim)
        _check_can_grow(recent, dim)
        spans = recent.encoding["spans"]
        for name in labels_along(recent, dim):
            recent.variables[name].load()
        used = sources.used_part(recent)
        first, whole = 0, recent
        if past:
            used = _with_dims_of(past, used, dim)
            first = _place(past, used, dim)
        if past and first:
            earlier = past.stand_in(used, dim, first)
            used = whole = join_files([(_EARLIER, earlier), (_RECENT, used)])
            sources.warnings = list(whole.encoding["warnings"])
            for name in labels_along(whole, dim):
                whole.variables[name].load()
        files = {
            _key(path): KnownFile(self._stamp(_key(path)), first + span.start, first + span.stop)
            for path, span in spans.items()
        }
        older = {key: one for key, one in past.files.items() if one.stop <= first} if past else {}
        changed = self._first_changed(past, used, files) if past else 0
        return Grown(whole, first, changed, Past.of(used, dim, older | files))

    @property
    def _is_idle(self) -> bool:
        return len(self._unchanged) == len(self._files)

    def _stamp(self, key: str) -> Stamp:
        """A chmod is no reason to change the target's record."""
        return self._unchanged[key].stamp if key in self._unchanged else self._stamps[key]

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
        other = [one for key, one in files.items() if one != past.files.get(key)]
        grown = [one for one in other if one.start < past.steps < one.stop]
        if grown and step_sample(whole, dim, past.steps - 1) == past.last_step:
            other = [one for one in other if one not in grown]
        return min([past.steps, *self._gaps, *(one.start for one in other)])


def shallow_stamp(path: StoragePath, dim: str) -> Stamp:
    """Of a file, or of the metadata that changes when a store grows."""
    if stamp := open_store(path).stamp():
        return stamp
    documents = (folder / name for folder in (path, path / dim) for name in METADATA)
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
            "overwrite instead."
        )
    if not source.sizes[dim]:
        raise PoolingError(f"The source has no steps along {dim!r}. Append once it has some.")


def _with_dims_of(past: Past, recent: xr.Dataset, dim: str) -> xr.Dataset:
    """What differed among the earlier files has the dimension, even if it does not among these."""
    if odd := {*past.variables} ^ {*map(str, recent.variables)}:
        raise MismatchError.of(f"only one of it and the earlier steps has {listed(sorted(odd))}")
    recent = recent.copy()
    for name, variable in list(recent.variables.items()):
        sizes = past.variables[str(name)].sizes
        if dim in sizes and dim not in variable.dims and {*sizes} == {dim, *variable.dims}:
            whole = {own: recent.sizes[own] for own in sizes}
            box = tuple(slice(0, size) for size in whole.values())
            recent[name] = joined(name, [Piece(_RECENT, variable, box)], {**whole})  # type: ignore[dict-item]
    return recent


def _place(past: Past, recent: xr.Dataset, dim: str) -> int:
    """The number of the recent files' first step. They must agree with all that is remembered."""
    _check_grid(past, recent, dim)
    members = [Member(_EARLIER, past.stand_in(recent, dim, past.steps)), Member(_RECENT, recent)]
    earlier, later = with_common_units(members)
    try:
        shared_attributes([earlier, later], recent.variables, are_tiles=False)
    except PoolingError as error:
        raise MismatchError.of(str(error).partition("joined: ")[2].partition(". Name")[0]) from None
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
        raise MismatchError.of(f"it has another grid, with other values in {listed(odd)}")
