"""From the names in a request to datasets, and whether their files stay as they were."""

import glob
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import xarray as xr

from xpool.errors import NotAllowedError, listed
from xpool.formats.detect import open_file, open_images
from xpool.labels.roles import find_data
from xpool.operations.masks import parse_mask
from xpool.schema.request import Inputs
from xpool.schema.step import Location
from xpool.sources.series import join_files, used_variables
from xpool.storage import open_store, stamps
from xpool.storage.faults import storage_faults
from xpool.storage.files import File
from xpool.storage.paths import DataRoots, StoragePath, counting_order, locate
from xpool.storage.stamps import Stamp
from xpool.storage.stores import METADATA
from xpool_kernels import PoolingError

if TYPE_CHECKING:
    from xpool.formats.zarr.ome_images import Images

_A = TypeVar("_A")
_B = TypeVar("_B")
_REQUESTS_AT_ONCE = 8


class PathResolver(Protocol):
    """Turns a request's names into paths, and refuses those outside the data roots."""

    def source(self, name: str) -> StoragePath: ...

    def target(self, name: str) -> StoragePath: ...

    def data_roots(self, source: StoragePath) -> DataRoots | None: ...


class UnconfinedResolver:
    """A resolver that allows any path on this machine, and any URL."""

    def source(self, name: str) -> StoragePath:
        return locate(name)

    target = source

    def data_roots(self, source: StoragePath) -> None:
        return None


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
class _Opened:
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


class Sources:
    """Opens a job's files, and remembers them."""

    def __init__(self, resolver: PathResolver, inputs: Inputs | None = None) -> None:
        self._resolver = resolver
        self._named = _named_variables(inputs) if inputs else []
        self.group = inputs.group if inputs else None
        self._opened: list[_Opened] = []
        self._last_of_inputs: list[tuple[_Opened, xr.Dataset]] = []
        self.warnings: list[str] = []

    def open(self, location: Location, group: str | None = None) -> xr.Dataset:
        return self._open_all(location, group, self._named)

    def open_images(self, location: Location, group: str | None) -> "Images | None":
        """None, with nothing remembered, unless it is one OME-Zarr that holds several images."""
        if len(files := self._files(location)) != 1:
            return None
        ((name, path),) = files
        stamp = _stamp_of(path)
        if images := open_images(path, group, name, self._resolver.data_roots(path)):
            number = len(self._last_of_inputs)
            for dataset in images.datasets.values():
                self._remembered(number, _noted(name, path, stamp, dataset, []), dataset)
        return images

    def open_grid(self, location: Location) -> xr.Dataset:
        """For ``like``. Its data is neither read nor stamped."""
        try:
            return self._open_all(location, None, None)
        except PoolingError as error:
            cause, advises_group, _ = str(error).partition("Set group")
            if not advises_group:
                raise
            raise PoolingError(
                f"{cause}group is only the source's, so give like a file with the grid at its top."
            ) from error

    def open_variable(self, location: Location, name: str | None, whose: str) -> xr.DataArray:
        """Weights or a mask. The name may be left out if the file has one variable."""
        dataset = self._open_all(location, None, [name] if name else [])
        offered = find_data(dataset)
        if not name and len(offered) == 1:
            return dataset[offered[0]]
        if name not in dataset.variables:
            raise PoolingError(f"Set {whose} variable to one of {listed(offered)}.")
        return dataset[name]

    @storage_faults()
    def expand(self, name: str) -> Sequence[tuple[str, StoragePath]]:
        """The files that a name or a glob stands for, each with the name to show."""
        path = self._resolver.source(name)
        if _exists(path):
            return [(name, path)]
        base, matches = open_store(path).glob()
        if not matches:
            what = "No file matches" if glob.has_magic(name) else "There is no file"
            raise PoolingError(f"{what} {name!r} (looked for {path}). Check the path.")
        matches.sort(key=counting_order)
        try:
            return [(match, self._resolver.source(str(base / match))) for match in matches]
        except NotAllowedError:
            # The file's name is not the caller's to know.
            raise NotAllowedError(
                f"{name!r} matches a file outside the data roots, or one of the service's own. "
                "Narrow the pattern."
            ) from None

    @property
    def fingerprint(self) -> str:
        """Of which files were opened, and of their labels."""
        facts = [(str(one.path), one.outline) for one in self._opened]
        return sha256(repr(facts).encode()).hexdigest()[:16]

    @property
    def files(self) -> list[StoragePath]:
        return [path for one in self._opened for path in (one.path, *one.others)]

    @property
    def last_files(self) -> list[tuple[StoragePath, xr.Dataset, bool]]:
        """One for each input, and whether that only gives a grid."""
        return [(one.path, dataset, one.is_grid) for one, dataset in self._last_of_inputs]

    @storage_faults()
    def source_stamps(self) -> list[SourceStamp]:
        """One for each input, which every task can afford to check."""
        found = []
        for opened, _ in self._last_of_inputs:
            for file in _stamped_files(opened):
                stamp = SourceStamp.of(file)
                if stamp.contents:
                    found.append(stamp)
                    break
        return found

    @storage_faults()
    def stamps(self, between: Callable[[], None]) -> dict[str, Stamp]:
        """For each file's name. It lists a store's chunks, and ``between`` raises to stop that."""

        def take(one: _Opened) -> Stamp:
            if not _exists(one.path):
                raise PoolingError(
                    f"{one.name!r} vanished while the job ran. Put it back, and run the job again."
                )
            return stamps.total(self._parts(one, between))

        found: dict[str, Stamp] = {}
        taken = _for_each(take, self._opened, self._opened[0].path)
        for one, now in zip(self._opened, taken, strict=True):
            found[one.name] = stamps.total([found.get(one.name, Stamp()), now])
        return found

    def were_opened_as(self, now: Mapping[str, Stamp]) -> bool:
        """Unknown for stores and sidecars, which planning reads but does not list."""
        return all(one.file == now[one.name] and not one.read_sidecars for one in self._opened)

    def _open_all(
        self, location: Location, group: str | None, named: Collection[str] | None
    ) -> xr.Dataset:
        """``named`` are the variables to read: empty for all, and None for only the labels."""
        files = self._files(location)
        opened = _for_each(lambda file: self._open(*file, group, named), files, files[0][1])
        number = len(self._last_of_inputs)
        remembered = (self._remembered(number, *one) for one in opened)
        first = next(remembered)
        wanted = [*map(str, _labels(first[1]))] if named is None else named
        dataset = join_files(chain([first], remembered), wanted)
        self.warnings += dataset.encoding.get("warnings", [])
        return dataset

    def _files(self, location: Location) -> list[tuple[str, StoragePath]]:
        names = [location] if isinstance(location, str) else location
        return [file for name in names for file in self.expand(name)]

    def _remembered(self, number: int, file: _Opened, data: xr.Dataset) -> tuple[str, xr.Dataset]:
        self._opened.append(file)
        self._last_of_inputs[number:] = [(file, data)]
        return file.name, data

    def _open(
        self, name: str, path: StoragePath, group: str | None, named: Collection[str] | None
    ) -> tuple[_Opened, xr.Dataset]:
        stamp = _stamp_of(path)
        dataset = open_file(path, group, name, self._resolver.data_roots(path))
        opened = _noted(name, path, stamp, dataset, named)
        if stamp and not opened.has_sidecars:
            dataset.encoding["identity"] = (stamp, group)
        return opened, dataset

    def _parts(self, one: _Opened, between: Callable[[], None]) -> Iterator[Stamp]:
        store = open_store(one.path)
        yield store.stamp() or Stamp()
        for path, ndim in one.arrays:
            for part in (store / path).array_stamps(ndim):
                between()
                yield part
        for other in one.others:
            between()
            yield open_store(other).stamp() or Stamp()
        if one.has_sidecars:
            yield from _sidecar_stamps(one.path, self._resolver.data_roots(one.path))


@storage_faults()
def _stamp_of(path: StoragePath) -> Stamp | None:
    return open_store(path).stamp()


def _noted(
    name: str,
    path: StoragePath,
    stamp: Stamp | None,
    dataset: xr.Dataset,
    named: Collection[str] | None,
) -> _Opened:
    read = _labels(dataset) if named is None else used_variables(dataset, named)
    used = {name: dataset.variables[name] for name in read}
    arrays = [
        (one.encoding["array"], one.ndim)
        for one in sorted(used.values(), key=lambda one: -one.size)
        if stamp is None and "array" in one.encoding
    ]
    may, did = (bool(dataset.encoding.get(key)) for key in ("has_sidecars", "read_sidecars"))
    others = [one for one in dataset.encoding.get("files", ()) if one != path]
    outline = _outline(dataset.attrs, used)
    return _Opened(name, path, outline, stamp, may, did, arrays, others, named is None)


def changed(what: str) -> PoolingError:
    return PoolingError(
        f"{what} changed while the job ran. Run the job again when nothing writes to it."
    )


def _for_each(action: Callable[[_A], _B], files: Sequence[_A], first: StoragePath) -> Iterator[_B]:
    """In an object store most of the time is waiting, which several threads can do at once."""
    if not open_store(first).is_remote:
        yield from map(action, files)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        context = copy_context()  # It has the request's share of memory.
        yield from pool.map(lambda file: context.copy().run(action, file), files)


def _named_variables(inputs: Inputs) -> list[str]:
    """Empty if the job reads them all."""
    names = [inputs.variables] if isinstance(inputs.variables, str) else inputs.variables or []
    mask = parse_mask(inputs.mask).name if isinstance(inputs.mask, str) else None
    given = [mask, *(step.weights for step in inputs.steps)]
    others = [name for one in given for name in (one if isinstance(one, tuple) else [one])]
    return names and [*names, *(name for name in others if isinstance(name, str))]


def _labels(dataset: xr.Dataset) -> list[Hashable]:
    data = {*find_data(dataset)}
    return [name for name in dataset.variables if name not in data]


def _stamped_files(opened: _Opened) -> list[StoragePath]:
    """The file, or an array's metadata. A store's root changes with any other group."""
    inside = [opened.path / path / name for path, _ in opened.arrays[:1] for name in METADATA]
    return inside or [opened.path]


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


def _exists(path: StoragePath) -> bool:
    try:
        with storage_faults():
            return path.exists()
    except OSError as error:
        raise PoolingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
