"""Digests of what a disk or an object store says about files, which change when the files do."""

import os
import re
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

ARRAY_KEY_PART = re.compile(r"c|(c\.)?\d+(\.\d+)*|zarr\.json|\.zarray|\.zattrs")
"""A name in one of the keys that a Zarr array is read from."""


class Stamp(NamedTuple):
    """Digests of files' metadata. Each is a sum, which needs neither their order nor memory."""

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


def of_object(name: str, info: Mapping[str, Any]) -> Stamp:
    facts = (str(info.get(key)) for key in ("size", "ETag", "etag", "LastModified"))
    return Stamp(digest(name, *facts))


def of_status(path: str, status: os.stat_result) -> Stamp:
    """Without the inode's number, which some network disks change by themselves."""
    return Stamp(
        digest(path, status.st_size, status.st_mtime_ns),
        digest(path, status.st_ctime_ns),
        digest(path, status.st_mode, status.st_uid, status.st_gid, status.st_nlink),
    )


def digest(*facts: object) -> int:
    return int.from_bytes(blake2b(ascii(facts).encode(), digest_size=8).digest())
