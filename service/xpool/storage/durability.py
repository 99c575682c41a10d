"""Files and folders on a disk, written so that they outlast a power cut."""

import errno
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from stat import S_IMODE


def sync(path: Path) -> None:
    """A new name is on the disk only once its folder is synced."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems have no sync.
            raise
    finally:
        os.close(descriptor)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        with suppress(FileExistsError):  # Another process may make it, and remove it again.
            folder.mkdir(mode)
        sync(folder.parent)


def make_private(path: Path) -> None:
    """What is made inside keeps the umask, and a shared folder's group, for when it moves out."""
    if (mode := S_IMODE(path.stat().st_mode)) & 0o077:
        path.chmod(mode & ~0o077)


def write_ahead(path: Path, data: bytes) -> None:
    """The disk starts on it at once, so that a later sync has little to wait for."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        _release(file.fileno())


def uncache(path: Path) -> None:
    """For a synced file that is not read again."""
    with path.open("rb", buffering=0) as file:
        _release(file.fileno())


def _release(descriptor: int) -> None:
    """Starts writing a file's cached pages, and frees those that are written."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def move_into(root: Path, files: Mapping[Path, Path]) -> None:
    """``files`` maps each path below ``root`` to the file that is to move there.

    Each step is done for all before the next, so that the disk can combine their syncs.
    """
    folders = {root}
    for parent in {path.parent for path in files}:
        # The root itself is never made, so a late writer cannot bring it back.
        folder = root
        for name in parent.relative_to(root).parts:
            folder /= name
            folders.add(folder)
            folder.mkdir(exist_ok=True)
    # A worker may have another umask than the process that made the root.
    mode = S_IMODE(root.stat().st_mode)
    for folder in folders:
        _set_mode(folder, mode)
    for file in files.values():
        _set_mode(file, mode & 0o666)
        sync(file)
    for path, file in files.items():
        file.replace(path)
    for folder in folders:
        sync(folder)


def _set_mode(path: Path, mode: int) -> None:
    if S_IMODE(path.stat().st_mode) != mode:
        with suppress(OSError):  # Some file systems have no modes.
            path.chmod(mode)
