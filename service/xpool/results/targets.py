"""Where a result may go, and what it may replace."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from xpool.errors import ConflictError, UnavailableError
from xpool.formats.additions import in_file
from xpool.formats.outputs import Output, sidecar_of
from xpool.formats.zarr.additions import OWN_NAMES, in_folder, is_zarr_name
from xpool.formats.zarr.marker import Marker
from xpool.formats.zarr.nodes import Documents
from xpool.storage import holds_anything, open_store
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath, is_inside
from xpool.storage.stores import WritableStore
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
    with write_errors_explained(target):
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
    with write_errors_explained(target):
        open_store(target).check_writable()


@contextmanager
def write_errors_explained(target: StoragePath) -> Iterator[None]:
    try:
        with storage_faults():
            yield
    except OSError as error:
        raise PoolingError(
            f"Cannot write {target}: {error.strerror or error}. Choose another target."
        ) from error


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
            root = Documents(open_store(folder)).root()
    except UnavailableError:
        raise
    except (OSError, ValueError, AttributeError):  # Rights may begin below it.
        return False
    return root is not None and root.is_array


def _check_replaceable(
    target: StoragePath, output: Output, overwrite: bool, new: StoragePath | None
) -> None:
    store = open_store(target)
    is_file = store.is_file()
    if not is_file and _is_free(store, output):
        return
    marker = None if is_file else Marker.read(store)
    if not (is_file if output.is_one_file else marker):
        raise ConflictError(
            f"The target {target} exists and is no {output.name} result as xpool left it, so it is "
            "never replaced. Choose another target, or remove it yourself."
        )
    if not overwrite:
        raise ConflictError(f"The target {target} exists. Choose another, or set overwrite.")
    if added := in_folder(store, marker) if marker else in_file(target, new):
        raise _has_gained(target, added)


def _is_free(target: WritableStore, output: Output) -> bool:
    """Whether a result may go there without overwrite. No file has that very name."""
    if not target.is_remote:
        may_be_filled = not output.is_one_file and target.path.is_dir() and not target.names()
        return may_be_filled or not target.path.exists()
    if not holds_anything(target.path):
        return True
    if output.is_one_file or not (target / INCOMPLETE).is_file():
        return False
    # Half published, it may lack its marker. Only a file's name can show that it is a user's.
    for key in target.files():
        if key != INCOMPLETE and not is_zarr_name(key.rpartition("/")[2]):
            raise _has_gained(target.path, repr(key))
    return True


def _check_sidecars(target: StoragePath, new: StoragePath | None) -> None:
    """Those that publishing would remove may hold only what can be computed again."""
    old = target if open_store(target).is_file() else None
    for ending in (".msk", ".vat.dbf"):
        if open_store(sidecar := target.with_name(target.name + ending)).is_file():
            raise _has_gained(target, repr(sidecar.name))
    if (old or new) and open_store(sidecar := sidecar_of(target)).is_file():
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
