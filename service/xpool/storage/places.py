"""What is done alike on a disk and in an object store."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from xpool.storage import disk, objects
from xpool.storage.paths import StoragePath


def stamp(place: StoragePath) -> str | None:
    """It changes when the file does, and is None if there is no file. An outage raises."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if isinstance(place, Path):
            found = place.stat()
            return f"{found.st_size} {found.st_mtime_ns}" if S_ISREG(found.st_mode) else None
        info = place.fs.info(place.path)
        return objects.stamp(info) if info["type"] == "file" else None
    return None


def is_file(place: StoragePath) -> bool:
    return stamp(place) is not None


def holds_anything(place: StoragePath) -> bool:
    return is_file(place) or next(files(place), None) is not None


def read(place: StoragePath) -> bytes | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return place.read_bytes() if isinstance(place, Path) else place.fs.cat_file(place.path)
    return None


def write(place: StoragePath, data: bytes, *, durably: bool = False) -> None:
    """A reader finds the old content or the new."""
    if isinstance(place, Path):
        disk.replace(place, data, durably=durably)
    else:
        place.fs.pipe_file(place.path, data)


def delete(place: StoragePath) -> None:
    if isinstance(place, Path):
        place.unlink(missing_ok=True)
    else:
        objects.delete(place.parent, [place.name])


def make_folder(folder: StoragePath) -> None:
    if isinstance(folder, Path):
        disk.make_folder(folder)


def remove_folder(folder: StoragePath) -> None:
    if isinstance(folder, Path):
        disk.remove(folder)
    else:
        objects.remove(folder)


def abort_uploads(place: StoragePath) -> None:
    """Unfinished ones to it or below it, which an object store keeps and bills, but hides."""
    if not isinstance(place, Path):
        objects.abort_uploads(place)


def names(folder: StoragePath) -> list[str]:
    """Of the files and folders directly in it."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(one.name for one in folder.iterdir())
    return []


def files(folder: StoragePath) -> Iterator[str]:
    """The relative paths of all files below it."""
    return disk.files(folder) if isinstance(folder, Path) else objects.files(folder)
