"""Where a result may go, and what it may replace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from upath import UPath

from xpool.errors import ConflictError
from xpool.faults import storage_faults
from xpool.formats.marker import is_untouched_result
from xpool.formats.outputs import Output
from xpool.pipeline import places
from xpool.storage import Place
from xpool_kernels import PoolingError

# In an object store, a target holds this while a result is being copied into it.
INCOMPLETE = ".xpool-incomplete"


def check_target(target: Place, output: Output, *, overwrite: bool) -> None:
    check_writable(target)
    with _explained(target):
        _check_replaceable(target, output, overwrite)


def check_writable(target: Place) -> None:
    with _explained(target):
        if isinstance(target, Path):
            _check_folder(target)
        else:
            _check_bucket(target)


@contextmanager
def _explained(target: Place) -> Iterator[None]:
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


def _check_replaceable(target: Place, output: Output, overwrite: bool) -> None:
    if places.is_file(target):
        is_result = output.is_one_file
    elif isinstance(target, Path):
        if not target.exists() or (target.is_dir() and _may_fill(target, output)):
            return
        is_result = not output.is_one_file and is_untouched_result(target)
    elif next(places.files(target), None) is None or places.is_file(target / INCOMPLETE):
        return
    else:
        is_result = not output.is_one_file and is_untouched_result(target)
    if not is_result:
        raise ConflictError(
            f"The target {target} exists and is no {output.name} result as xpool left it, so it is "
            "never replaced. Choose another target, or remove it yourself."
        )
    if not overwrite:
        raise ConflictError(f"The target {target} exists. Choose another, or set overwrite.")


def _may_fill(folder: Path, output: Output) -> bool:
    return not output.is_one_file and not any(folder.iterdir())
