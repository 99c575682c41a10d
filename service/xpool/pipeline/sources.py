"""From the names in a request to datasets."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import xarray as xr

from xpool.errors import listed
from xpool.formats.detect import open_file
from xpool.formats.series import join_files
from xpool.labels.roles import find_data
from xpool.spec import Location, WeightsSource
from xpool_kernels import PoolingError


class Places(Protocol):
    """Turns names into absolute paths, and refuses those that are out of bounds."""

    def source(self, name: str) -> Path: ...

    def target(self, name: str) -> Path: ...


class Anywhere:
    """Any path on this machine."""

    def source(self, name: str) -> Path:
        refuse_url(name)
        return Path(os.path.expanduser(name)).resolve()  # noqa: PTH111 (it keeps '~sst.nc' a name)

    target = source


def refuse_url(name: str) -> None:
    if "://" in name:
        raise PoolingError("Sources and targets cannot be URLs. Give the path of a local copy.")


class Sources:
    """Opens a job's files, and remembers them so that its target replaces none."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self.paths: list[Path] = []

    def open(self, location: Location, group: str | None = None) -> xr.Dataset:
        names = [location] if isinstance(location, str) else location
        files = [file for name in names for file in self._expand(name)]
        self.paths += [path for _, path in files]
        return join_files([(name, open_file(path, group, name)) for name, path in files])

    def open_weights(self, weights: WeightsSource) -> xr.DataArray:
        dataset = self.open(weights.source)
        offered = find_data(dataset)
        if weights.variable is None and len(offered) == 1:
            return dataset[offered[0]]
        if weights.variable not in dataset.variables:
            raise PoolingError(f"Set the weights' variable to one of {listed(offered)}.")
        return dataset[weights.variable]

    def _expand(self, name: str) -> Sequence[tuple[str, Path]]:
        path = self._places.source(name)
        if _exists(path):
            return [(name, path)]
        # Only the user's part is a pattern: a root may have brackets in its name.
        base = next(parent for parent in path.parents if _exists(parent))
        pattern = str(path.relative_to(base))
        matches = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
        matches.sort(key=_counting_order)
        if not matches:
            what = "No file matches" if glob.has_magic(pattern) else "There is no file"
            raise PoolingError(f"{what} {name!r} (looked for {path}). Check the path.")
        return [(match, self._places.source(str(base / match))) for match in matches]


def _counting_order(name: str) -> tuple[list[str | int], str]:
    """Puts frame2 before frame10."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        raise PoolingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
