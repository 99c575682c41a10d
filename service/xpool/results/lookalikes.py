"""Targets that are really one more source, as when the shell's last match is taken for TARGET."""

import re
from itertools import product

import xarray as xr

from xpool.errors import ConflictError, UnavailableError
from xpool.formats.detect import open_file
from xpool.labels.attributes import own_steps
from xpool.labels.roles import find_data
from xpool.results.targets import check_apart, check_writable, write_errors_explained
from xpool.sources.opening import Sources
from xpool.storage import holds_anything
from xpool.storage.paths import DataRoots, StoragePath
from xpool_kernels import PoolingError
from xpool_kernels.errors import concerning


@concerning("target")
def check_no_input(target: StoragePath, sources: Sources, roots: DataRoots | None) -> None:
    """The target is no input, and does not look like one."""
    check_apart(target, sources.files)
    for source, dataset, is_grid in sources.last_files:
        check_unlike(target, source, sources.group, roots, dataset, is_grid=is_grid)


def check_unlike(
    target: StoragePath,
    source: StoragePath,
    group: str | None,
    roots: DataRoots | None = None,
    given: xr.Dataset | None = None,
    *,
    is_grid: bool = False,
) -> None:
    """``roots`` confine the target. ``given`` is the source, if that has been opened."""
    if target.suffix.lower() != source.suffix.lower():
        return
    check_writable(target)
    with write_errors_explained(target):
        if not holds_anything(target):
            return
    is_alike = re.sub(r"\d+", "0", str(target)) == re.sub(r"\d+", "0", str(source))
    found = _opened(target, group, roots)
    if found is not None and given is None:
        given = _opened(source, group, None)
    if found is not None and given is not None:
        # A result may have its source's shape, but it has one more step in its history.
        # It always has the shape of the data whose grid it took.
        steps = len(_steps(found))
        if steps and (is_grid or steps != len(_steps(given))):
            return
        pairs = product(find_data(given), find_data(found))
        is_alike |= any(_have_like_shapes(given[ours], found[theirs]) for ours, theirs in pairs)
        is_alike |= not steps and _have_like_names(target, source)
    if is_alike:
        raise ConflictError(
            f"The target {target} looks like one more of the sources, such as {source.name!r}, "
            "so it is never replaced. Name a target after the sources, or remove it yourself."
        )


def _opened(path: StoragePath, group: str | None, roots: DataRoots | None) -> xr.Dataset | None:
    for one in dict.fromkeys([group, None]):
        try:
            return open_file(path, one, path.name, roots)
        except UnavailableError:
            raise
        except PoolingError:
            continue
    return None


def _steps(dataset: xr.Dataset) -> list[str]:
    return own_steps(dataset.attrs | dataset.encoding)


def _have_like_names(target: StoragePath, source: StoragePath) -> bool:
    """As dem_north and dem_south are, but not sst and sst_coarse."""
    ours, theirs = (re.split(r"[-_. ]+", one.stem) for one in (target, source))
    is_as_long = target.parent == source.parent and len(ours) == len(theirs)
    return is_as_long and (ours[0] == theirs[0] or ours[-1] == theirs[-1])


def _have_like_shapes(ours: xr.DataArray, theirs: xr.DataArray) -> bool:
    """The files of a series may differ in length along one dimension."""
    same = sum(theirs.sizes.get(dim) == size for dim, size in ours.sizes.items())
    return ours.dims == theirs.dims and same >= max(ours.ndim - 1, 2)
