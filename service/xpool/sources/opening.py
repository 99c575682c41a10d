"""From the names in a request to datasets, and whether their files stay as they were."""

import glob
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol, TypeVar

import xarray as xr

from xpool.errors import NotAllowedError, listed
from xpool.formats.detect import open_file
from xpool.labels.roles import find_data
from xpool.schema.request import Inputs, Location, WeightsSource
from xpool.sources.series import join_files, used_variables
from xpool.storage import stamps
from xpool.storage.faults import storage_faults
from xpool.storage.files import File, size_of
from xpool.storage.paths import DataRoots, StoragePath, locate
from xpool.storage.places import stamp
from xpool.storage.stamps import Stamp
from xpool.storage.stores import METADATA
from xpool_kernels import PoolingError

_A = TypeVar("_A")
_B = TypeVar("_B")
_REQUESTS_AT_ONCE = 8


class Places(Protocol):
    """Turns names into places, and refuses those that are out of bounds."""

    def source(self, name: str) -> StoragePath: ...

    def target(self, name: str) -> StoragePath: ...

    def bounds(self, source: StoragePath) -> DataRoots | None: ...


class Anywhere:
    """Any path on this machine, and any URL."""

    def source(self, name: str) -> StoragePath:
        return locate(name)

    target = source

    def bounds(self, source: StoragePath) -> None:
        return None


@dataclass(frozen=True)
class SourceStamp:
    """A file that changes when its source does: the source itself, or an array's metadata."""

    file: StoragePath
    stamp: str | None


@dataclass(frozen=True)
class _Opened:
    name: str
    path: StoragePath
    outline: str
    file: Stamp | None
    """From just before it was opened; None for a folder."""
    is_tiff: bool
    arrays: Sequence[tuple[str, int]]
    """In a folder, the path and the rank of each array that is read, the largest first."""


class Sources:
    """Opens a job's files, and remembers them."""

    def __init__(self, places: Places, inputs: Inputs | None = None) -> None:
        self._places = places
        self._named = _named_variables(inputs) if inputs else []
        self.group = inputs.group if inputs else None
        self._opened: list[_Opened] = []
        self._watched: list[_Opened] = []
        self.warnings: list[str] = []

    def open(self, location: Location, group: str | None = None) -> xr.Dataset:
        return self._open_all(location, group, self._named)

    def open_weights(self, weights: WeightsSource) -> xr.DataArray:
        dataset = self._open_all(weights.source, None, list(filter(None, [weights.variable])))
        offered = find_data(dataset)
        if weights.variable is None and len(offered) == 1:
            return dataset[offered[0]]
        if weights.variable not in dataset.variables:
            raise PoolingError(f"Set the weights' variable to one of {listed(offered)}.")
        return dataset[weights.variable]

    @storage_faults()
    def expand(self, name: str) -> Sequence[tuple[str, StoragePath]]:
        """The files that a name or a glob stands for, each with the name to show."""
        path = self._places.source(name)
        if _exists(path):
            return [(name, path)]
        base, matches = _matches(path)
        if not matches:
            what = "No file matches" if glob.has_magic(name) else "There is no file"
            raise PoolingError(f"{what} {name!r} (looked for {path}). Check the path.")
        matches.sort(key=_counting_order)
        try:
            return [(match, self._places.source(str(base / match))) for match in matches]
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
        return [one.path for one in self._opened]

    @property
    def first_files(self) -> list[StoragePath]:
        """One for each input."""
        return [one.path for one in self._watched]

    @storage_faults()
    def witnesses(self) -> list[SourceStamp]:
        """One for each input, which every task can afford to ask."""
        files = (
            (SourceStamp(file, stamp(file)) for file in _telling_files(one))
            for one in self._watched
        )
        return [found for each in files if (found := next((w for w in each if w.stamp), None))]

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
        return all(one.file == now[one.name] and not one.is_tiff for one in self._opened)

    def _open_all(
        self, location: Location, group: str | None, named: Collection[str]
    ) -> xr.Dataset:
        names = [location] if isinstance(location, str) else location
        files = [file for name in names for file in self.expand(name)]
        opened = _for_each(lambda file: self._open(*file, group, named), files, files[0][1])
        dataset = join_files((self._remembered(*one) for one in opened), named)
        self._watched.append(self._opened[-1])
        self.warnings += dataset.encoding.get("warnings", [])
        return dataset

    def _remembered(self, facts: _Opened, dataset: xr.Dataset) -> tuple[str, xr.Dataset]:
        self._opened.append(facts)
        return facts.name, dataset

    def _open(
        self, name: str, path: StoragePath, group: str | None, named: Collection[str]
    ) -> tuple[_Opened, xr.Dataset]:
        with storage_faults():
            file = stamps.of_file(path)
        dataset = open_file(path, group, name, self._places.bounds(path))
        used = {name: dataset.variables[name] for name in used_variables(dataset, named)}
        arrays = [
            (one.encoding["array"], one.ndim)
            for one in sorted(used.values(), key=lambda one: -one.size)
            if file is None and "array" in one.encoding
        ]
        is_tiff = dataset.encoding.get("reader") == "tiff"
        if file and not is_tiff:
            dataset.encoding["identity"] = (file, group)
        return _Opened(name, path, _outline(dataset.attrs, used), file, is_tiff, arrays), dataset

    def _parts(self, one: _Opened, between: Callable[[], None]) -> Iterator[Stamp]:
        yield stamps.of_file(one.path) or Stamp()
        for path, ndim in one.arrays:
            for part in stamps.of_array(one.path / path if path else one.path, ndim):
                between()
                yield part
        if one.is_tiff:
            yield from _sidecar_stamps(one.path, self._places.bounds(one.path))


def changed(what: str) -> PoolingError:
    return PoolingError(
        f"{what} changed while the job ran. Run the job again when nothing writes to it."
    )


def _for_each(action: Callable[[_A], _B], files: Sequence[_A], first: StoragePath) -> Iterator[_B]:
    """In an object store most of the time is waiting, which several threads can do at once."""
    if isinstance(first, Path):
        yield from map(action, files)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        context = copy_context()  # It has the request's share of memory.
        yield from pool.map(lambda file: context.copy().run(action, file), files)


def _named_variables(inputs: Inputs) -> list[str]:
    """Empty if the job reads them all."""
    names = [inputs.variables] if isinstance(inputs.variables, str) else inputs.variables or []
    return [*names, inputs.weights] if names and isinstance(inputs.weights, str) else names


def _telling_files(opened: _Opened) -> list[StoragePath]:
    """A store's root would not do: writing any other group changes it."""
    inside = [opened.path / path / name for path, _ in opened.arrays[:1] for name in METADATA]
    return inside or [opened.path]


def _sidecar_stamps(tiff: StoragePath, bounds: DataRoots | None) -> Iterator[Stamp]:
    # Imported on demand: GDAL takes long to load.
    from xpool.formats.tiff.sidecars import with_sidecars

    for file in with_sidecars(File(tiff, size_of(tiff) or 0, bounds)).values():
        found = stamps.of_file(file.place) or Stamp()
        # GDAL's viewers keep their statistics in it.
        yield stamps.as_hint(found) if file.place.name.lower().endswith(".aux.xml") else found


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


def _matches(path: StoragePath) -> tuple[StoragePath, list[str]]:
    if isinstance(path, Path):
        # Only the user's part is a pattern: a root may have brackets in its name.
        base = next(parent for parent in path.parents if _exists(parent))
        pattern = str(path.relative_to(base))
        return base, glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
    plain = "/".join(takewhile(lambda name: not glob.has_magic(name), path.path.split("/")))
    if plain in ("", path.path):
        return path, []
    keys = [key.removeprefix(f"{plain}/") for key in path.fs.glob(path.path)]
    shown = [key for key in keys if "/." not in f"/{key}"]  # As on a disk.
    return locate(f"{path.protocol}://{plain}"), shown


def _counting_order(name: str) -> tuple[list[str | int], str]:
    """Puts frame2 before frame10."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _exists(path: StoragePath) -> bool:
    try:
        with storage_faults():
            return path.exists()
    except OSError as error:
        raise PoolingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
