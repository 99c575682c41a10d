"""From the names in a request to datasets, and whether their files stay as they were."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import Protocol, TypeVar

import xarray as xr

from xpool.errors import NotAllowedError, listed
from xpool.faults import storage_faults
from xpool.formats.detect import open_file
from xpool.formats.series import join_files
from xpool.formats.zarr import METADATA
from xpool.labels.roles import find_data
from xpool.pipeline.places import stamp
from xpool.spec import Location, WeightsSource
from xpool.storage import Bounds, Place, is_inside, locate
from xpool_kernels import PoolingError

_A = TypeVar("_A")
_B = TypeVar("_B")
_REQUESTS_AT_ONCE = 8


class Places(Protocol):
    """Turns names into places, and refuses those that are out of bounds."""

    def source(self, name: str) -> Place: ...

    def target(self, name: str) -> Place: ...

    def bounds(self, source: Place) -> Bounds | None: ...


class Anywhere:
    """Any path on this machine, and any URL."""

    def source(self, name: str) -> Place:
        return locate(name)

    target = source

    def bounds(self, source: Place) -> None:
        return None


@dataclass(frozen=True)
class Witness:
    """A file that changes when its source does: the source itself, or a store's metadata."""

    source: str
    file: Place
    stamp: str | None


@dataclass(frozen=True)
class _Opened:
    path: Place
    group: str | None
    witness: Witness
    outline: str


class Sources:
    """Opens a job's files, and remembers them."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._opened: list[_Opened] = []
        self.witnesses: list[Witness] = []
        """A few of them, which every task can afford to ask."""
        self.warnings: list[str] = []

    def open(self, location: Location, group: str | None = None) -> xr.Dataset:
        names = [location] if isinstance(location, str) else location
        files = [file for name in names for file in self.expand(name)]
        opened = _for_each(lambda file: self._open(*file, group), files, files[0][1])
        dataset = join_files(self._remembered(*one) for one in opened)
        self.witnesses.append(self._opened[-1].witness)
        self.warnings += dataset.encoding.get("warnings", [])
        return dataset

    def open_weights(self, weights: WeightsSource) -> xr.DataArray:
        dataset = self.open(weights.source)
        offered = find_data(dataset)
        if weights.variable is None and len(offered) == 1:
            return dataset[offered[0]]
        if weights.variable not in dataset.variables:
            raise PoolingError(f"Set the weights' variable to one of {listed(offered)}.")
        return dataset[weights.variable]

    @storage_faults()
    def expand(self, name: str) -> Sequence[tuple[str, Place]]:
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
        facts = [(str(one.path), one.witness.stamp, one.outline) for one in self._opened]
        return sha256(repr(facts).encode()).hexdigest()[:32]

    def check_apart_from(self, target: Place) -> None:
        for one in self._opened:
            if is_inside(one.path, target) or is_inside(target, one.path):
                raise PoolingError(
                    f"The target {target} would change the input {one.path}. Choose another."
                )

    @storage_faults()
    def check_unchanged(self) -> None:
        list(_for_each(self._check_unchanged, self._opened, self._opened[0].path))

    def _remembered(self, facts: _Opened, dataset: xr.Dataset) -> tuple[str, xr.Dataset]:
        self._opened.append(facts)
        return facts.witness.source, dataset

    def _check_unchanged(self, one: _Opened) -> None:
        name, now = one.witness.source, stamp(one.witness.file)
        if now is None:
            raise PoolingError(
                f"{name!r} vanished while the job ran. Put it back, and run the job again."
            )
        if now != one.witness.stamp or self._was_edited(one):
            raise changed(repr(name))

    def _open(self, name: str, path: Place, group: str | None) -> tuple[_Opened, xr.Dataset]:
        with storage_faults():
            found = (Witness(name, file, stamp(file)) for file in _telling_files(path))
            witness = next((one for one in found if one.stamp), Witness(name, path, None))
        dataset = open_file(path, group, name, self._places.bounds(path))
        return _Opened(path, group, witness, _outline(dataset)), dataset

    def _was_edited(self, one: _Opened) -> bool:
        """An array of a store can be resized without a trace at its root."""
        if one.witness.file == one.path:
            return False
        bounds = self._places.bounds(one.path)
        return _outline(open_file(one.path, one.group, one.witness.source, bounds)) != one.outline


def changed(what: str) -> PoolingError:
    return PoolingError(
        f"{what} changed while the job ran. Run the job again when nothing writes to it."
    )


def _for_each(action: Callable[[_A], _B], files: Sequence[_A], first: Place) -> Iterator[_B]:
    """In an object store most of the time is waiting, which several threads can do at once."""
    if isinstance(first, Path):
        yield from map(action, files)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        yield from pool.map(action, files)


def _telling_files(path: Place) -> Iterator[Place]:
    yield path
    yield from (path / name for name in METADATA)


def _outline(dataset: xr.Dataset) -> str:
    facts = [
        (name, dict(one.sizes), one.dtype, one.attrs, one.encoding.get("preferred_chunks"))
        for name, one in dataset.variables.items()
    ]
    return sha256(ascii((dataset.attrs, facts)).encode()).hexdigest()


def _matches(path: Place) -> tuple[Place, list[str]]:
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


def _exists(path: Place) -> bool:
    try:
        with storage_faults():
            return path.exists()
    except OSError as error:
        raise PoolingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
