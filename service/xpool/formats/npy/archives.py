"""Reading .npz: a zip file of .npy files, which may be deflated."""

import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass

import xarray as xr

from xpool.boxes import MIB
from xpool.errors import about, listed
from xpool.formats.npy.reader import LONGEST_HEADER, Header, check_no_group
from xpool.formats.variables import with_coordinates
from xpool.storage.files import File
from xpool.storage.stores import ByteRange, OnBytes
from xpool.storage.zipped import ZipStore
from xpool_kernels import PoolingError

# A deflated array is inflated from its start for each block. Up to this size, it is one block.
_LARGEST_AT_ONCE = 256 * MIB


@dataclass(frozen=True)
class _Entry:
    """One file in the zip file."""

    zipped: ZipStore
    key: str
    is_remote: bool

    def read_ranges(self, ranges: Iterable[ByteRange], use: OnBytes, size: int) -> None:
        in_order = sorted(ranges, key=lambda one: one.start)
        self.zipped.read_ranges((one._replace(key=self.key) for one in in_order), use, size)

    def head(self) -> io.BytesIO:
        parts: list[bytes] = []
        start = ByteRange("", 0, 2 * LONGEST_HEADER)
        self.read_ranges([start], lambda _, data: parts.append(data or b""), 0)
        return io.BytesIO(parts[0])


def read(file: File, group: str | None) -> xr.Dataset:
    check_no_group(group)
    zipped, variables, pickled = ZipStore.whole(file), {}, []
    lengths: list[int] = []
    for key, info in zipped.entries().items():
        if not key.endswith(".npy"):
            continue
        entry, name = _Entry(zipped, key, file.is_remote), key.removesuffix(".npy")
        with about(name):
            header = Header.read(entry.head(), info.file_size)
        if header.dtype.hasobject:
            pickled.append(name)
            continue
        is_chunk = info.compress_type != zipfile.ZIP_STORED and info.file_size <= _LARGEST_AT_ONCE
        chunks = [max(size, 1) for size in header.shape] if is_chunk else None
        variables[name.replace("/", "_")] = header.variable(
            entry, _dims(header.shape, lengths), chunks
        )
    if not variables:
        raise PoolingError("it holds only pickled Python objects. Save arrays of numbers.")
    dataset = with_coordinates(variables, {})
    if pickled:
        dataset.encoding["warnings"] = [f"Left out {listed(pickled)} (pickles are never read)."]
    return dataset


def _dims(shape: Iterable[int], lengths: list[int]) -> list[str]:
    """As in plain HDF5, arrays share a dimension where they have its length."""
    numbers: list[int] = []
    for size in shape:
        free = [n for n, length in enumerate(lengths) if length == size and n not in numbers]
        numbers.append(free[0] if free else len(lengths))
        lengths += [] if free else [size]
    return [f"dim_{number}" for number in numbers]
