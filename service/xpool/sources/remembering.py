"""What is remembered of an opened file, so that a job can tell if it changes."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Self

import xarray as xr

from xpool.labels.roles import find_data
from xpool.sources.series import used_variables
from xpool.storage import open_store
from xpool.storage.faults import storage_faults
from xpool.storage.files import File
from xpool.storage.paths import DataRoots, StoragePath
from xpool.storage.stamps import Stamp
from xpool.storage.stores import METADATA


@dataclass(frozen=True)
class SourceStamp:
    """A file that changes when its source does: the source itself, or an array's metadata."""

    file: StoragePath
    contents: int | None

    @classmethod
    def of(cls, file: StoragePath) -> Self:
        stamp = open_store(file).stamp()
        return cls(file, stamp.contents if stamp else None)


@dataclass(frozen=True)
class OpenedFile:
    """What is remembered of one opened file or Zarr store."""

    name: str
    path: StoragePath
    outline: str
    file: Stamp | None
    """From just before it was opened; None for a folder."""
    has_sidecars: bool
    """Whether it may have some, which can come and go."""
    read_sidecars: bool
    arrays: Sequence[tuple[str, int]]
    """In a folder, the path and the rank of each array that is read, the largest first."""
    others: Sequence[StoragePath]
    """The files of a stack that has several."""
    is_grid: bool
    """Only its labels are read."""
    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By the path of an array that is read only in part, the keys of that part."""

    @classmethod
    def of(
        cls,
        name: str,
        path: StoragePath,
        stamp: Stamp | None,
        dataset: xr.Dataset,
        named: Collection[str] | None,
    ) -> Self:
        """``named`` are the variables to read: empty for all, and None for only the labels."""
        read = labels_of(dataset) if named is None else used_variables(dataset, named)
        used = {name: dataset.variables[name] for name in read}
        arrays = [
            (one.encoding["array"], one.ndim)
            for one in sorted(used.values(), key=lambda one: -one.size)
            if stamp is None and "array" in one.encoding
        ]
        may, did = (bool(dataset.encoding.get(key)) for key in ("has_sidecars", "read_sidecars"))
        # Without a listing, watching for sidecars that are not there would cost requests.
        may = may and (did or open_store(path).can_list)
        others = [one for one in dataset.encoding.get("files", ()) if one != path]
        outline = _outline(dataset.attrs, used)
        return cls(name, path, outline, stamp, may, did, arrays, others, named is None)

    def from_step(self, dataset: xr.Dataset, dim: Hashable, step: int) -> Self:
        """For a job that reads no earlier step."""
        axes = {
            one.encoding.get("array"): one.dims.index(dim)
            for one in dataset.variables.values()
            if dim in one.dims
        }
        if not (read := {path: axes[path] for path, _ in self.arrays if path in axes}):
            return self
        # Imported on demand: only a store needs zarr.
        from xpool.formats.zarr.last_chunks import last_keys

        return replace(self, keys=last_keys(open_store(self.path), read, step))

    @property
    def stamped_files(self) -> list[StoragePath]:
        """The file, or an array's metadata. A store's root changes with any other group."""
        inside = [self.path / path / name for path, _ in self.arrays[:1] for name in METADATA]
        return inside or [self.path]

    def stamps(self, roots: DataRoots | None, between: Callable[[], None]) -> Iterator[Stamp]:
        """Of all its parts, as they are now."""
        store = open_store(self.path)
        yield store.stamp() or Stamp()
        for path, ndim in self.arrays:
            array, keys = store / path, self.keys.get(path)
            some = ((array / key).stamp() or Stamp() for key in keys or ())
            for part in some if keys else array.array_stamps(ndim):
                between()
                yield part
        for other in self.others:
            between()
            yield open_store(other).stamp() or Stamp()
        if self.has_sidecars:
            yield from _sidecar_stamps(self.path, roots)


@storage_faults()
def stamp_of(path: StoragePath) -> Stamp | None:
    return open_store(path).stamp()


def labels_of(dataset: xr.Dataset) -> list[Hashable]:
    data = {*find_data(dataset)}
    return [name for name in dataset.variables if name not in data]


def _sidecar_stamps(tiff: StoragePath, roots: DataRoots | None) -> Iterator[Stamp]:
    # Imported on demand: GDAL takes long to load.
    from xpool.formats.tiff.sidecars import with_sidecars

    _, *sidecars = with_sidecars(File.at(tiff, roots)).values()
    for file in sidecars:
        found = file.store.stamp() or Stamp()
        # GDAL's viewers keep their statistics in it.
        is_hint = file.store.path.name.lower().endswith(".aux.xml")
        yield Stamp(hints=sum(found)) if is_hint else found


def _outline(attrs: Mapping[Any, Any], variables: Mapping[Any, xr.Variable]) -> str:
    digest = sha256(ascii(attrs).encode())
    for name, one in variables.items():
        labels = {k: v for k, v in one.attrs.items() if not str(k).startswith("STATISTICS_")}
        chunks = one.encoding.get("preferred_chunks")
        digest.update(ascii((name, dict(one.sizes), one.dtype, labels, chunks)).encode())
        # Some are not stored, but follow from metadata.
        if one.dims == (name,) and one.dtype.kind in "iuf":
            digest.update(one.to_numpy().tobytes())
    return digest.hexdigest()
