"""The cells of an HDF5 dataset."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import h5py
import numpy as np

from xpool.formats.boxes import MIB, Box, grid, overlap, shape_of, slabs, spanned, view, within
from xpool.formats.chunks import Mosaic
from xpool.formats.compression import Step, Unpacker, most_bytes
from xpool.formats.contiguous import Contiguous, c_strides
from xpool.formats.files import POINTS_ELSEWHERE, File
from xpool.formats.variables import Reader
from xpool.formats.watching import Watch, Watched
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType

# Undone here: h5py inflates at half the speed, and lacks the last three.
_FILTERS = {1: "zlib", 2: "shuffle", 3: "fletcher32", 307: "bz2", 32001: "blosc", 32015: "zstd"}


class _WithoutCollection:
    """h5py holds its lock while it waits for fsspec's thread. If that thread then collected an
    h5py object, it would wait for the lock, and neither would go on."""

    def __init__(self) -> None:
        self._lock, self._readers, self._was_on = threading.Lock(), 0, False

    def __enter__(self) -> None:
        with self._lock:
            self._was_on = self._was_on if self._readers else gc.isenabled()
            self._readers += 1
            gc.disable()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if self._was_on and not self._readers:
                gc.enable()


_WITHOUT_COLLECTION = _WithoutCollection()


@contextmanager
def opened(file: File) -> Iterator[tuple[Any, Watch]]:
    with (
        _WITHOUT_COLLECTION if file.is_remote else nullcontext(),
        file.open() as stream,
        Watch() as watch,
        # Each chunk is read once, so a cache would only hold memory.
        h5py.File(Watched(stream, watch), "r", rdcc_nbytes=0) as root,
    ):
        yield root, watch


def check_own_cells(dataset: Any, name: str) -> None:
    if dataset.is_virtual or dataset.external:
        kind = "a virtual dataset" if dataset.is_virtual else "kept in external storage"
        raise PoolingError(f"{name!r} is {kind}, which reads other files. {POINTS_ELSEWHERE}")


def steps(dataset: Any) -> list[Step] | None:
    """Its filters in the order of writing, unless one is unknown here."""
    names = [_FILTERS.get(number) for number in _filter_numbers(dataset)]
    width = {"elementsize": dataset.dtype.itemsize}
    found = [{"id": name, **(width if name == "shuffle" else {})} for name in names]
    return None if None in names else list(found)


def _filter_numbers(dataset: Any) -> list[int]:
    plist = dataset.id.get_create_plist()
    return [plist.get_filter(place)[0] for place in range(plist.get_nfilters())]


def reader(file: File, dataset: Any, path: str, shape: Sequence[int], dtype: DType) -> Reader:
    """Along an unlimited dimension, ``shape`` may be longer than what this dataset has."""
    is_raw = not dtype.hasobject and dataset.id.get_type() == h5py.h5t.py_create(dtype)
    is_whole = tuple(shape) == dataset.shape
    if is_raw and is_whole and not dataset.chunks and dataset.id.get_storage_size():
        offset = dataset.id.get_offset()  # None, if the cells are in the dataset's header.
        if offset is not None:
            return Contiguous(file, offset, c_strides(shape, dtype), dtype)
    return _Cells(file, path, dtype, is_raw)


@dataclass(frozen=True)
class _Cells:
    file: File
    path: str
    dtype: DType
    is_raw: bool

    def __call__(self, box: Box) -> Array:
        values = np.empty(shape_of(box), self.dtype.newbyteorder("="))
        with opened(self.file) as (root, watch):
            dataset = root[self.path]
            check_own_cells(dataset, self.path)
            there = tuple(
                slice(part.start, max(min(part.stop, size), part.start))
                for part, size in zip(box, dataset.shape, strict=True)
            )
            if there != box:
                values[...] = "" if self.dtype.hasobject else dataset.fillvalue
            part = view(values, within(there, box))
            filters = steps(dataset) if self.is_raw and dataset.chunks else None
            if part.size and filters is not None:
                self._unpack(dataset, filters, there, part, watch)
            elif part.size:
                _read_by_library(dataset, there, part)
        return values

    def _unpack(
        self, dataset: Any, filters: Sequence[Step], box: Box, values: Array, watch: Watch
    ) -> None:
        chunk, size = dataset.chunks, prod(dataset.chunks) * self.dtype.itemsize
        most = most_bytes(size)
        mosaic, buffer = Mosaic(values, box, chunk, self.dtype), np.empty(most, np.uint8)

        @cache
        def unpacker(skipped: int) -> Unpacker:
            return Unpacker([s for n, s in enumerate(filters) if not skipped >> n & 1][::-1], most)

        for index in grid(spanned(box, chunk)):
            corner = tuple(number * side for number, side in zip(index, chunk, strict=True))
            try:
                skipped, data = dataset.id.read_direct_chunk(corner, out=buffer)
            except (RuntimeError, ValueError, OSError):
                data = None
            # A file may leave the chunks at its edges unfiltered, and only the library is told.
            is_cut = any(
                at + n > end for at, n, end in zip(corner, chunk, dataset.shape, strict=True)
            )
            if data is None or (filters and is_cut and len(data) == size):
                # The library also knows a chunk that was never written from a damaged one.
                in_box, in_chunk = overlap(box, chunk, index)
                ends = zip(corner, in_chunk, strict=True)
                values[in_box] = dataset[tuple(slice(at + n.start, at + n.stop) for at, n in ends)]
            else:
                mosaic.place(index, data, unpacker(skipped))
            watch.check()


def _read_by_library(dataset: Any, box: Box, values: Array) -> None:
    """In slabs of few chunks: the library takes kilobytes for each chunk of a selection."""
    if lacking := [n for n in _filter_numbers(dataset) if not h5py.h5z.filter_avail(n)]:
        raise PoolingError(
            f"{dataset.name!r} needs HDF5's filter {lacking[0]}, which is not installed. "
            "Set HDF5_PLUGIN_PATH, or save the file with deflate."
        )
    chunk = dataset.chunks or (1,) * len(box)
    cells = min(MIB // values.itemsize, 256 * prod(chunk) if dataset.chunks else MIB)
    source = dataset.asstr(errors="replace") if values.dtype.hasobject else dataset
    for part in slabs(box, chunk, cells):
        values[within(part, box)] = source[part]
