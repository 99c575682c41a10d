"""Files and folders on a disk, written so that they outlast a power cut."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def sync(path: Path) -> None:
    """A new name is on the disk only once its folder is synced."""
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems have no sync.
            raise
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync(path)


def make_folder(folder: Path, below: Path | None = None) -> None:
    """With its parents; but never ``below``, so that a late writer cannot bring that back."""
    if folder == below or folder.is_dir():
        return
    make_folder(folder.parent, below)
    folder.mkdir(exist_ok=True)
    sync(folder.parent)


def replace(path: Path, data: bytes, *, durably: bool) -> None:
    partial = path.with_name(f"{path.name}.new")
    partial.write_bytes(data)
    if durably:
        sync(partial)
    partial.replace(path)
    if durably:
        sync(path.parent)


def files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in sorted(names))


def remove(folder: Path) -> None:
    """It goes at once, for readers and writers alike. A crash leaves it under a hidden name."""
    with suppress(FileNotFoundError):
        if folder.name.startswith(".removed-"):
            shutil.rmtree(folder)
        else:
            shutil.rmtree(folder.rename(folder.with_name(f".removed-{uuid4().hex}")))
