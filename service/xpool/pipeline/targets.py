"""Where a result may go, and putting it there whole."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from xpool.errors import ConflictError
from xpool.formats.outputs import Output
from xpool.formats.zarr import is_store
from xpool_kernels import PoolingError


def check_target(target: Path, output: Output, sources: Iterable[Path], *, overwrite: bool) -> None:
    for source in sources:
        if source.is_relative_to(target) or target.is_relative_to(source):
            raise PoolingError(
                f"The target {target} would change the input {source}. Choose another."
            )
    try:
        _check_replaceable(target, output, overwrite)
        folder = next(parent for parent in target.parents if parent.exists())
    except OSError as error:
        raise PoolingError(
            f"Cannot write {target}: {error.strerror}. Choose another target."
        ) from error
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise PoolingError(
            f"Cannot write {target}: {folder} is not a writable folder. Choose another target."
        )


def move_into_place(staged: Path, target: Path, output: Output, *, overwrite: bool) -> None:
    """A replaced store ends up beside ``staged``, to be removed with it."""
    _check_replaceable(target, output, overwrite)
    replaced = staged.with_name("replaced")
    if overwrite and target.is_dir():
        target.rename(replaced)
    try:
        staged.replace(target)
    except OSError as error:
        if replaced.exists():
            replaced.rename(target)
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            raise _exists(target) from error
        raise


def _check_replaceable(target: Path, output: Output, overwrite: bool) -> None:
    if not target.exists():
        return
    if target.is_dir() and not output.is_one_file and not any(target.iterdir()):
        return
    if not (target.is_file() if output.is_one_file else is_store(target)):
        raise ConflictError(
            f"The target {target} exists and is no {output.name} result, so it is never replaced. "
            "Choose another target."
        )
    if not overwrite:
        raise _exists(target)


def _exists(target: Path) -> ConflictError:
    return ConflictError(f"The target {target} exists. Choose another, or set overwrite.")
