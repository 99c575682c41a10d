"""Where a result may go, and what it may replace."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from xpool.errors import ConflictError, TargetExistsError, UnavailableError
from xpool.formats.zarr.additions import OWN_NAMES, in_folder, is_zarr_name
from xpool.formats.zarr.marker import Marker
from xpool.formats.zarr.nodes import Documents
from xpool.schema.formats import FORMATS, Format, find_reader, load
from xpool.storage import holds_anything, open_store
from xpool.storage.faults import storage_faults
from xpool.storage.files import File
from xpool.storage.paths import StoragePath, is_inside
from xpool.storage.stores import WritableStore
from xpool_kernels import PoolingError
from xpool_kernels.errors import concerning

# In an object store, a target holds this while a result is being copied into it.
INCOMPLETE = ".xpool-incomplete"


@concerning("target")
def check_target(
    target: StoragePath, format: Format, *, overwrite: bool, new: StoragePath | None = None
) -> None:
    """``new`` is the result, once it is staged."""
    check_writable(target)
    with write_errors_explained(target):
        _check_outside_arrays(target)
        _check_replaceable(target, format, overwrite, new)
        if found_sidecars(target, format):
            # Imported on demand: GDAL takes long to load.
            from xpool.formats.tiff.additions import in_sidecars

            if added := in_sidecars(target, new):
                raise _has_gained(target, added)


def has_result(target: StoragePath) -> bool:
    """A store that is half copied there is none."""
    return holds_anything(target) and not open_store(target / INCOMPLETE).is_file()


def found_sidecars(target: StoragePath, format: Format) -> list[WritableStore]:
    beside = (open_store(target.with_name(target.name + ending)) for ending in format.sidecars)
    return [one for one in beside if one.is_file()]


def check_apart(target: StoragePath, inputs: Iterable[StoragePath]) -> None:
    sidecars = {f"{target}{ending}" for one in FORMATS.values() for ending in one.sidecars}
    for one in inputs:
        if is_inside(one, target) or is_inside(target, one) or str(one) in sidecars:
            raise PoolingError(f"The target {target} would change the input {one}. Choose another.")


@concerning("target")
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
    target: StoragePath, format: Format, overwrite: bool, new: StoragePath | None
) -> None:
    store = open_store(target)
    is_file = store.is_file()
    if not is_file and _is_free(store, format):
        return
    marker = None if is_file else Marker.read(store)
    if not (is_file if format.is_one_file else marker):
        raise ConflictError(
            f"The target {target} exists and is no {format.name} result as xpool left it, so it is "
            "never replaced. Choose another target, or remove it yourself."
        )
    if not overwrite:
        raise TargetExistsError(f"The target {target} exists. Choose another, or set overwrite.")
    added = in_folder(store, marker) if marker else _added_to_file(target, new)
    if added:
        raise _has_gained(target, added)


def _is_free(target: WritableStore, format: Format) -> bool:
    """Whether a result may go there without overwrite. No file has that very name."""
    if not target.is_remote:
        may_be_filled = not format.is_one_file and target.path.is_dir() and not target.names()
        return may_be_filled or not target.path.exists()
    if not holds_anything(target.path):
        return True
    if format.is_one_file or not (target / INCOMPLETE).is_file():
        return False
    # Half published, it may lack its marker. Only a file's name can show that it is a user's.
    for key in target.files():
        if key != INCOMPLETE and not is_zarr_name(key.rpartition("/")[2]):
            raise _has_gained(target.path, repr(key))
    return True


def _added_to_file(target: StoragePath, new: StoragePath | None) -> str | None:
    """By what the file is, which its name may not tell."""
    with File.at(target).cached() as file, file.open() as stream:
        format, _ = find_reader(stream.read(8)) or (None, None)
        return load(format.additions)(file, new) if format and format.additions else None


def _has_gained(target: StoragePath, added: str) -> ConflictError:
    return ConflictError(
        f"The target {target} has gained {added}, so it is never replaced. "
        "Choose another target, or remove it and any sidecars yourself."
    )
