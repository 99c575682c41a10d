"""A Zarr store in a zip file, which is read in place and never unpacked."""

import io
import stat
import struct
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, ClassVar, Self
from uuid import uuid4

from xpool.boxes import MIB
from xpool.storage.files import File
from xpool.storage.stores import METADATA, ByteRange, OnBytes, inner_path
from xpool_kernels import PoolingError

_NAME_LENGTHS = struct.Struct("<26xHH")
_ENCRYPTED = 1
_ANNOUNCED = 32


@dataclass(frozen=True)
class _Archive:
    """A cache key for a zip file. It outlasts pickling, so a worker lists the entries once."""

    identity: str
    file: File = field(compare=False)


@dataclass(frozen=True)
class ZipStore:
    """The keys below one folder of a zip file."""

    archive: _Archive
    root: str = ""
    can_list: ClassVar[bool] = True

    @classmethod
    def of(cls, file: File) -> Self:
        """Most tools zip the folder itself, and not what is in it."""
        archive = cls.whole(file).archive
        paths = (name.rpartition("/") for name in _entries(archive))
        roots = [folder for folder, _, name in paths if name in METADATA]
        if not roots:
            raise PoolingError("it is a zip file with no Zarr store inside. Unpack it first.")
        return cls(archive, min(roots, key=lambda root: root.count("/") + bool(root)))

    @classmethod
    def whole(cls, file: File) -> Self:
        return cls(_Archive(uuid4().hex, file))

    def entries(self) -> Mapping[str, zipfile.ZipInfo]:
        return _entries(self.archive)

    def __truediv__(self, key: str) -> Self:
        return replace(self, root=inner_path(self.root, key))

    def parents(self) -> Iterator[tuple[Self, str]]:
        """The outermost store of a zip file is the one that is opened."""
        return iter(())

    def folders(self) -> list[str]:
        start, entries = self._prefix, _entries(self.archive)
        paths = (name[len(start) :].partition("/") for name in entries if name.startswith(start))
        return list({folder for folder, slash, _ in paths if slash})

    def files(self) -> Iterator[str]:
        """Entries beside the store are among them, since they share its file."""
        return (name.removeprefix(self._prefix) for name in _entries(self.archive))

    def check_sizes(self, most: int) -> None:
        """``most`` is a chunk's largest size. A limit on the ratio would refuse stores of zeros."""
        for name, size in _large_sizes(self.archive).items():
            is_metadata = name.endswith((*METADATA, ".zattrs"))
            if name.startswith(self._prefix) and size > most and not is_metadata:
                raise PoolingError(
                    f"its entry {name!r} inflates to {size} bytes, more than a chunk of that "
                    "array can hold. Zip the store again."
                )

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        entries = _entries(self.archive)
        with self.archive.file.cached() as file, file.open() as stream:
            for key, parts in groupby(self._announced(ranges, file), lambda one: one.key):
                info = entries.get(self._prefix + key)
                entry = info and _Entry(stream, info)
                for wanted in parts:
                    use(wanted, entry.read(wanted) if entry else None)

    def _announced(self, ranges: Iterable[ByteRange], file: File) -> Iterator[ByteRange]:
        """Entries are in no useful order, so reading ahead needs to be told of them."""
        entries, ranges = _entries(self.archive), iter(ranges)
        while batch := list(islice(ranges, _ANNOUNCED)):
            found = ((one, entries.get(self._prefix + one.key)) for one in batch)
            file.expect(
                (info.header_offset, _NAME_LENGTHS.size + len(info.filename) + info.compress_size)
                for wanted, info in found
                if info and (wanted.stop or 0) - wanted.start >= info.file_size
            )
            yield from batch

    @property
    def _prefix(self) -> str:
        return f"{self.root}/" if self.root else ""


class _Entry:
    """A reader of ranges in one entry of a zip file."""

    def __init__(self, stream: Any, info: zipfile.ZipInfo) -> None:
        stream.seek(info.header_offset)
        lengths = _NAME_LENGTHS.unpack(stream.read(_NAME_LENGTHS.size))
        self._stream, self._info = stream, info
        self._start = stream.seek(sum(lengths), io.SEEK_CUR)
        self._inflated = zipfile.ZipExtFile(stream, "r", info)

    def read(self, wanted: ByteRange) -> bytes:
        size = self._info.file_size
        start, stop, _ = slice(wanted.start, wanted.stop).indices(size)
        if self._info.compress_type == zipfile.ZIP_STORED and stop - start < size:
            self._stream.seek(self._start + start)
            return bytes(self._stream.read(stop - start))
        if start < self._inflated.tell():
            self._inflated.seek(0)
        # In small steps, since zipfile holds several copies of what it is asked for.
        while self._inflated.read(min(start - self._inflated.tell(), MIB)):
            pass
        data = io.BytesIO()
        while data.write(self._inflated.read(min(stop - start - data.tell(), MIB))):
            pass
        return data.getvalue()


@lru_cache(maxsize=4)
def _entries(archive: _Archive) -> Mapping[str, zipfile.ZipInfo]:
    with archive.file.open() as stream, zipfile.ZipFile(stream) as opened:
        infos = [info for info in opened.infolist() if not info.is_dir()]
    if sum(info.compress_size for info in infos) > archive.file.size:
        raise PoolingError("its entries overlap, as in a zip bomb. Zip the store again.")
    return {_checked_name(info): info for info in infos}


@lru_cache(maxsize=4)
def _large_sizes(archive: _Archive) -> Mapping[str, int]:
    return {name: one.file_size for name, one in _entries(archive).items() if one.file_size > MIB}


def _checked_name(info: zipfile.ZipInfo) -> str:
    name = info.filename.replace("\\", "/")
    if name.startswith("/") or ".." in name.split("/") or name[1:3] == ":/":
        raise PoolingError(f"its entry {name!r} leads out of the zip file. Zip the store again.")
    if stat.S_ISLNK(info.external_attr >> 16):
        raise PoolingError(f"its entry {name!r} is a link. Zip the files that links point at.")
    # zipfile inflates the other methods in one step, however large they turn out.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise PoolingError(f"its entry {name!r} is neither stored nor deflated. Unpack it first.")
    if info.flag_bits & _ENCRYPTED:
        raise PoolingError("it is encrypted. Unpack it first.")
    return inner_path(name)
