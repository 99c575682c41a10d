"""Files and folders on a disk, written so that they outlast a power cut."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_IMODE
from uuid import uuid4

_SECTOR = 512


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


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync(path)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def make_private_folder(folder: Path) -> None:
    """What is made inside keeps the umask, and a shared folder's group, for when it moves out."""
    make_folder(folder.parent)
    with suppress(FileExistsError):
        folder.mkdir(0o700)
        sync(folder.parent)
    # An earlier version made it with the umask.
    set_mode(folder, folder.stat().st_mode & ~0o077)


def set_mode(path: Path, mode: int) -> None:
    if S_IMODE(path.stat().st_mode) != S_IMODE(mode):
        with suppress(OSError):  # Some file systems have no modes.
            path.chmod(S_IMODE(mode))


def extend(root: Path, folder: Path) -> list[Path]:
    """Make the folders from ``root`` down, and list them all to be synced.

    ``root`` itself is never made, so a late writer cannot bring it back.
    """
    chain = [root]
    for name in folder.relative_to(root).parts:
        chain.append(chain[-1] / name)
        chain[-1].mkdir(exist_ok=True)
    return chain


def replace(path: Path, data: bytes, *, durably: bool) -> None:
    partial = path.with_name(f"{path.name}.new")
    partial.write_bytes(data)
    if durably:
        sync(partial)
    partial.replace(path)
    if durably:
        sync(path.parent)


def update_json(path: Path, data: bytes) -> None:
    """A disk writes one sector whole or not at all, and that is far quicker than a rename."""
    with suppress(FileNotFoundError), path.open("r+b", buffering=0) as file:
        if len(data) <= _SECTOR == os.fstat(file.fileno()).st_size:
            file.write(data.ljust(_SECTOR))
            return
    replace(path, data.ljust(_SECTOR), durably=False)


def write_ahead(path: Path, data: bytes) -> None:
    """The disk starts on it at once, so that a later sync has little to wait for."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def files(folder: Path) -> Iterator[str]:
    """A link to a folder counts as a file. A folder that cannot be listed raises."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        links = (name for name in folders if Path(parent, name).is_symlink())
        inside = Path(parent).relative_to(folder)
        yield from ((inside / name).as_posix() for name in sorted((*names, *links)))


def remove(folder: Path) -> None:
    """It goes at once, for readers and writers alike. A crash leaves it under a hidden name."""
    with suppress(FileNotFoundError):
        if folder.name.startswith(".removed-"):
            shutil.rmtree(folder)
        else:
            shutil.rmtree(folder.rename(folder.with_name(f".removed-{uuid4().hex}")))
