"""Digests of what a disk or an object store says about files, which change when the files do."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from upath import UPath

from xpool.storage import objects, places
from xpool.storage.paths import StoragePath

# The parts of the keys that a Zarr array is read from.
_KEY_PART = re.compile(r"c|(c\.)?\d+(\.\d+)*|zarr\.json|\.zarray|\.zattrs")


class Stamp(NamedTuple):
    """Each field is a sum over files, so it needs neither their order nor memory for them."""

    contents: int = 0
    """Names, sizes, modification times and ETags."""
    ctimes: int = 0
    """No program can set these back, but chmod and ln change them too."""
    rights: int = 0
    """Modes, owners and counts of links."""
    hints: int = 0
    """What may change with the values or without them."""

    def proves_change(self, earlier: "Stamp") -> bool:
        """If stamps differ and this is false, the values may or may not be the same."""
        was_written = self.ctimes != earlier.ctimes and self.rights == earlier.rights
        return was_written or self.contents != earlier.contents


def total(stamps: Iterable[Stamp]) -> Stamp:
    sums = [0] * len(Stamp._fields)
    for stamp in stamps:
        sums = [ours + theirs for ours, theirs in zip(sums, stamp, strict=True)]
    return Stamp(*(one % 2**64 for one in sums))


def of_file(file: StoragePath) -> Stamp | None:
    """None if there is no such file."""
    if not isinstance(file, Path):
        return Stamp(_digest(str(file), found)) if (found := places.stamp(file)) else None
    with suppress(FileNotFoundError, NotADirectoryError):
        status = file.stat()
        return None if S_ISDIR(status.st_mode) else _of_status(str(file), status)
    return None


def as_hint(stamp: Stamp) -> Stamp:
    return Stamp(hints=sum(stamp))


def of_array(folder: StoragePath, ndim: int) -> Iterator[Stamp]:
    """One for each chunk of a Zarr array, and for its metadata."""
    return _on_disk(str(folder), ndim + 1) if isinstance(folder, Path) else _in_bucket(folder)


def _in_bucket(folder: UPath) -> Iterator[Stamp]:
    for page in objects.described_pages(folder):
        for key, info in page.items():
            if all(map(_KEY_PART.fullmatch, key.split("/"))):
                yield Stamp(_digest(folder.path, key, objects.stamp(info)))


def _on_disk(folder: str, depth: int) -> Iterator[Stamp]:
    """Links are followed, as in reading. The depth ends a loop of them."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        # The only trace of a chunk that was added and deleted again.
        yield Stamp(hints=_digest(folder, os.stat(folder).st_mtime_ns))  # noqa: PTH116
        for entry in (one for one in entries if _KEY_PART.fullmatch(one.name)):
            with suppress(FileNotFoundError):
                if not S_ISDIR((status := entry.stat()).st_mode):
                    yield _of_status(entry.path, status)
                elif depth > 1:
                    yield from _on_disk(entry.path, depth - 1)


def _of_status(path: str, status: os.stat_result) -> Stamp:
    """Without the inode's number, which some network disks change by themselves."""
    return Stamp(
        _digest(path, status.st_size, status.st_mtime_ns),
        _digest(path, status.st_ctime_ns),
        _digest(path, status.st_mode, status.st_uid, status.st_gid, status.st_nlink),
    )


def _digest(*facts: object) -> int:
    return int.from_bytes(blake2b(ascii(facts).encode(), digest_size=8).digest())
