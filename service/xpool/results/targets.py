"""Where a result may go, and what it may replace."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from upath import UPath

from xpool.errors import ConflictError, UnavailableError
from xpool.formats import additions
from xpool.formats.outputs import Output, sidecar_of
from xpool.formats.zarr.additions import OWN_NAMES, is_zarr_name
from xpool.formats.zarr.marker import Marker
from xpool.formats.zarr.nodes import Documents
from xpool.storage import places
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath, is_inside
from xpool.storage.stores import keys_at
from xpool_kernels import PoolingError

# In an object store, a target holds this while a result is being copied into it.
INCOMPLETE = ".xpool-incomplete"
SIDECARS = (".ovr", ".aux.xml", ".msk", ".vat.dbf")
"""GDAL takes files with these endings for parts of a GeoTIFF."""


def check_target(
    target: StoragePath, output: Output, *, overwrite: bool, new: StoragePath | None = None
) -> None:
    """``new`` is the result, once it is staged."""
    check_writable(target)
    with explained(target):
        _check_outside_arrays(target)
        _check_replaceable(target, output, overwrite, new)
        if output.name == "geotiff":
            _check_sidecars(target, new)


def check_apart(target: StoragePath, inputs: Iterable[StoragePath]) -> None:
    sidecars = {f"{target}{ending}" for ending in SIDECARS}
    for one in inputs:
        if is_inside(one, target) or is_inside(target, one) or str(one) in sidecars:
            raise PoolingError(f"The target {target} would change the input {one}. Choose another.")


def check_writable(target: StoragePath) -> None:
    with explained(target):
        if isinstance(target, Path):
            _check_folder(target)
        else:
            _check_bucket(target)


@contextmanager
def explained(target: StoragePath) -> Iterator[None]:
    try:
        with storage_faults():
            yield
    except OSError as error:
        raise PoolingError(
            f"Cannot write {target}: {error.strerror or error}. Choose another target."
        ) from error


def _check_bucket(target: UPath) -> None:
    if not target.name:
        raise PoolingError(f"The target {target} is a whole bucket. Name a path inside it.")
    try:
        with suppress(PermissionError):  # Rights may begin at a prefix.
            target.fs.info(target.drive)
    except FileNotFoundError:
        raise PoolingError(f"There is no bucket {target.drive!r}. Create it first.") from None


def _check_folder(target: Path) -> None:
    if os.path.ismount(target):
        raise PoolingError(f"The target {target} is a mount point. Name a new path inside it.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise PoolingError(
            f"Cannot write {target}: {folder} is not a writable folder. Choose another target."
        )
    if any(len(os.fsencode(name)) > 255 for name in target.parts):
        raise PoolingError(f"Cannot write {target}: the name is too long. Choose a shorter one.")


def _check_outside_arrays(target: StoragePath) -> None:
    """A result may become a member of a Zarr group, but never a store's chunk or metadata."""
    # The folders of an array's chunks have names such as c/0/1.
    depth = len(list(takewhile(is_zarr_name, reversed(target.parent.parts))))
    folders = [target.parents[up] for up in range(min(depth + 1, len(target.parents)))]
    if target.name in OWN_NAMES or any(map(_is_array, folders)):
        raise ConflictError(
            f"The target {target} would be a chunk or the metadata of a Zarr store. "
            "Choose a path outside that store."
        )


def _is_array(folder: StoragePath) -> bool:
    try:
        with storage_faults():
            root = Documents(keys_at(folder, None)).root()
    except UnavailableError:
        raise
    except (OSError, ValueError, AttributeError):  # Rights may begin below it.
        return False
    return root is not None and root.is_array


def _check_replaceable(
    target: StoragePath, output: Output, overwrite: bool, new: StoragePath | None
) -> None:
    is_file = places.is_file(target)
    if not is_file and not places.holds_anything(target) and _may_fill(target, output):
        return
    if not is_file and not output.is_one_file and _is_half_published(target):
        return
    marker = None if is_file else Marker.read(keys_at(target, None))
    if not (is_file if output.is_one_file else marker):
        raise ConflictError(
            f"The target {target} exists and is no {output.name} result as xpool left it, so it is "
            "never replaced. Choose another target, or remove it yourself."
        )
    if not overwrite:
        raise ConflictError(f"The target {target} exists. Choose another, or set overwrite.")
    if marker:
        added = additions.in_store(target, marker, places.files(target))
    else:
        added = additions.in_file(target, new)
    if added:
        raise _has_gained(target, added)


def _may_fill(target: StoragePath, output: Output) -> bool:
    if not isinstance(target, Path) or not target.exists():
        return True
    return not output.is_one_file and target.is_dir() and not any(target.iterdir())


def _is_half_published(target: StoragePath) -> bool:
    """Then its marker may be gone, and only a file's name can show that it is a user's."""
    if isinstance(target, Path) or not places.is_file(target / INCOMPLETE):
        return False
    for key in places.files(target):
        if key != INCOMPLETE and not is_zarr_name(key.rpartition("/")[2]):
            raise _has_gained(target, repr(key))
    return True


def _check_sidecars(target: StoragePath, new: StoragePath | None) -> None:
    """Those that publishing would remove may hold only what can be computed again."""
    old = target if places.is_file(target) else None
    for ending in (".msk", ".vat.dbf"):
        if places.is_file(sidecar := target.with_name(target.name + ending)):
            raise _has_gained(target, repr(sidecar.name))
    if (old or new) and places.is_file(sidecar := sidecar_of(target)):
        # Imported on demand: GDAL takes long to load.
        from xpool.formats.tiff.additions import is_more_than

        # The new result's own is there if publishing was cut off.
        if all(is_more_than(sidecar, tiff) for tiff in (old, new) if tiff):
            raise _has_gained(target, f"labels in {sidecar.name!r}")


def _has_gained(target: StoragePath, added: str) -> ConflictError:
    return ConflictError(
        f"The target {target} has gained {added}, so it is never replaced. "
        "Choose another target, or remove it and any sidecars yourself."
    )
