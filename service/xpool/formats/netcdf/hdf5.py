"""The cells of an HDF5 dataset."""

import gc
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from math import prod
from operator import mul
from typing import Any, NamedTuple, TypeVar

import h5py
import numpy as np
from h5py import h5z

from xpool.boxes import MIB, Box, grid, overlap, shape_of, slabs, spanned, view, within
from xpool.formats.chunks import BoxFiller
from xpool.formats.compression import InflationError, Step, Unpacker, check_size, most_bytes
from xpool.formats.contiguous import Contiguous, c_strides
from xpool.formats.deferred_errors import DeferredIOError, DeferringFile
from xpool.graph.derived import Reader
from xpool.storage.files import POINTS_ELSEWHERE, File
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType

_T = TypeVar("_T")

# Undone here: h5py inflates to any size and at half the speed, and lacks the last three.
_FILTERS = {1: "zlib", 2: "shuffle", 3: "fletcher32", 32000: "h5py-lzf"}
_FILTERS |= {307: "bz2", 32001: "blosc", 32015: "zstd"}
_LZ4, _BITSHUFFLE = 32004, 32008
_NEED_NO_DATA = (h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_NBIT, h5z.FILTER_SCALEOFFSET)
"""What these make is no larger than their input, or than their settings say."""
# In a file, a cell of variable length is a count and an address.
_VLEN_BYTES = 16
_FEW_CELLS = 2**13
_PAUSING = threading.Lock()
# For each thread that has paused garbage collection, whether it was on before the first did.
_pauses: list[bool] = []
_OPEN: ContextVar[tuple[File, Any, DeferredIOError] | None] = ContextVar("open", default=None)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Turns garbage collection off while any thread is inside.

    h5py holds its lock while it waits for fsspec's thread. If that thread then collected an h5py
    object, it would wait for the lock, and neither would go on.
    """
    with _PAUSING:
        _pauses.append(_pauses[0] if _pauses else gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _PAUSING:
            if _pauses.pop() and not _pauses:
                gc.enable()


@contextmanager
def opened(file: File) -> Iterator[tuple[Any, DeferredIOError]]:
    """Within, the file's readers use this opening."""
    if (outer := _OPEN.get()) and outer[0] is file:
        yield outer[1:]
        return
    with (
        _without_collection() if file.store.is_remote else nullcontext(),
        file.open() as stream,
        DeferredIOError() as errors,
        # Each chunk is read once, so a cache would only hold memory.
        h5py.File(DeferringFile(stream, errors), "r", rdcc_nbytes=0) as root,
    ):
        token = _OPEN.set((file, root, errors))
        try:
            yield root, errors
        finally:
            _OPEN.reset(token)


def check_own_cells(dataset: Any, name: str) -> None:
    if dataset.is_virtual or dataset.external:
        kind = "a virtual dataset" if dataset.is_virtual else "kept in external storage"
        raise PoolingError(f"{name!r} is {kind}, which reads other files. {POINTS_ELSEWHERE}")


class _Filter(NamedTuple):
    """One of the HDF5 filters, such as deflate, that a dataset's chunks pass through."""

    number: int
    settings: tuple[int, ...]

    def step(self, width: int) -> Step:
        if self.number == h5z.FILTER_SHUFFLE:
            return {"id": "shuffle", "elementsize": width}
        return {"id": _FILTERS[self.number]}

    def declared_size(self, data: Any) -> int:
        """What a filter that is left to the library would allocate, as far as that is known."""
        if self.number in (h5z.FILTER_NBIT, h5z.FILTER_SCALEOFFSET):
            return self.settings[2] * self.settings[4]
        if self.number == h5z.FILTER_SZIP:
            return int.from_bytes(data[:4], "little")
        compresses = self.number == _LZ4 or (self.number == _BITSHUFFLE and any(self.settings[4:5]))
        return int.from_bytes(data[:8], "big") if compresses else 0


def steps(dataset: Any) -> list[Step] | None:
    """Its filters in the order of writing, unless one is unknown here."""
    filters = _filters(dataset)
    if any(one.number not in _FILTERS for one in filters):
        return None
    return [one.step(dataset.dtype.itemsize) for one in filters]


def _filters(dataset: Any) -> list[_Filter]:
    plist = dataset.id.get_create_plist()
    found = map(plist.get_filter, range(plist.get_nfilters()))
    return [_Filter(number, settings) for number, _, settings, _ in found]


def read_if_small(dataset: Any, shape: Sequence[int], dtype: DType) -> Array | None:
    """All its numbers, if that is quicker than making a reader for them."""
    is_plain = dtype.kind in "iuf" and tuple(shape) == dataset.shape and not _filters(dataset)
    if not is_plain or prod(shape) > _FEW_CELLS:
        return None
    values = np.empty(shape, dtype.newbyteorder("="))
    dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def reader(file: File, dataset: Any, path: str, shape: Sequence[int], dtype: DType) -> Reader:
    """Along an unlimited dimension, ``shape`` may be longer than what this dataset has."""
    is_raw = not dtype.hasobject and dataset.id.get_type() == h5py.h5t.py_create(dtype)
    is_whole = tuple(shape) == dataset.shape
    if is_raw and is_whole and not dataset.chunks and dataset.id.get_storage_size():
        offset = dataset.id.get_offset()  # None, if the cells are in the dataset's header.
        if offset is not None:
            return Contiguous(file, offset, c_strides(shape, dtype), dtype)
    return DatasetReader(file, path, dtype, is_raw)


@dataclass(frozen=True)
class DatasetReader:
    """A reader of boxes from one HDF5 dataset."""

    file: File
    path: str
    dtype: DType
    is_raw: bool
    """Its cells are stored just as NumPy holds that type."""

    def __call__(self, box: Box) -> Array:
        values = np.empty(shape_of(box), self.dtype.newbyteorder("="))
        with opened(self.file) as (root, errors):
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
                _read_chunks(dataset, filters, there, part, errors)
            elif part.size:
                _read_by_library(dataset, there, part)
        return values


def _read_chunks(
    dataset: Any, filters: Sequence[Step], box: Box, values: Array, errors: DeferredIOError
) -> None:
    """For cells that are stored as NumPy holds them, behind filters that are all undone here."""
    chunk, size = dataset.chunks, prod(dataset.chunks) * dataset.dtype.itemsize
    most = most_bytes(size)
    filler = BoxFiller(values, box, chunk, dataset.dtype)
    buffer = np.empty(most, np.uint8)

    @cache
    def unpacker(skipped: int) -> Unpacker:
        return Unpacker(_applied(filters, skipped)[::-1], most)

    for index in grid(spanned(box, chunk)):
        corner = tuple(map(mul, index, chunk))
        skipped, data = _stored_chunk(dataset, corner, buffer)
        if data is None or (filters and len(data) == size and _may_be_raw(dataset, corner, data)):
            if data is not None:
                _check_inflation(dataset, [index])
            # Only the library can tell a chunk that was never written from a damaged one.
            in_box, in_chunk = overlap(box, chunk, index)
            ends = zip(corner, in_chunk, strict=True)
            values[in_box] = dataset[tuple(slice(at + n.start, at + n.stop) for at, n in ends)]
        else:
            filler.place(index, data, unpacker(skipped))
        errors.check()


def _read_by_library(dataset: Any, box: Box, values: Array) -> None:
    """In slabs of few chunks: the library takes kilobytes for each chunk of a selection."""
    if lacking := [n for n, _ in _filters(dataset) if not h5z.filter_avail(n)]:
        raise PoolingError(
            f"{dataset.name!r} needs HDF5's filter {lacking[0]}, which is not installed. "
            "Set HDF5_PLUGIN_PATH, or save the file with deflate."
        )
    chunk = dataset.chunks or (1,) * len(box)
    cells = min(MIB // values.itemsize, 256 * prod(chunk) if dataset.chunks else MIB)
    source = dataset.asstr(errors="replace") if values.dtype.hasobject else dataset
    for part in slabs(box, chunk, cells):
        _check_inflation(dataset, grid(spanned(part, chunk)))
        values[within(part, box)] = source[part]


def _stored_chunk(dataset: Any, corner: tuple[int, ...], buffer: Array) -> tuple[int, Any]:
    """A bit for each filter that it skips, and its bytes, or None if they cannot be read."""
    try:
        skipped, data = dataset.id.read_direct_chunk(corner, out=buffer)
    except ValueError:  # The buffer may be too small.
        check_size(dataset.id.get_chunk_info_by_coord(corner).size, len(buffer))
        return 0, None
    except (RuntimeError, OSError):
        return 0, None
    return skipped, data


def _applied(filters: Sequence[_T], skipped: int) -> list[_T]:
    return [one for bit, one in enumerate(filters) if not skipped >> bit & 1]


def _check_inflation(dataset: Any, indices: Iterable[tuple[int, ...]]) -> None:
    """Before the library reads these chunks, since it would inflate them to any size."""
    if not (filters := _filters(dataset)):
        return
    width = _VLEN_BYTES if dataset.dtype.hasobject else dataset.id.get_type().get_size()
    buffer = np.empty(most_bytes(prod(dataset.chunks) * width), np.uint8)
    for index in indices:
        corner = tuple(map(mul, index, dataset.chunks))
        skipped, data = _stored_chunk(dataset, corner, buffer)
        if data is not None:
            applied = _applied(filters, skipped)
            _check_chunk(data, applied, width, len(buffer), _may_be_raw(dataset, corner, data))


def _may_be_raw(dataset: Any, corner: Sequence[int], data: Any) -> bool:
    """A file may leave the chunks at its edges unfiltered, and only the library is told."""
    ends = zip(corner, dataset.chunks, dataset.shape, strict=True)
    is_cut = any(at + side > end for at, side, end in ends)
    return is_cut and len(data) == prod(dataset.chunks) * dataset.id.get_type().get_size()


def _check_chunk(
    data: Any, filters: list[_Filter], width: int, most: int, may_be_raw: bool
) -> None:
    while filters and filters[-1].number in _FILTERS:
        step = filters.pop().step(width)
        try:
            data = memoryview(Unpacker([step], most)(data))
        except Exception as error:  # Each codec has exceptions of its own.
            if may_be_raw and not isinstance(error, InflationError):
                return
            raise
    for one in filters:
        check_size(one.declared_size(data if one is filters[-1] else b""), most)
    if any(one.number not in _NEED_NO_DATA for one in filters[:-1]):
        raise PoolingError(
            "A chunk is compressed twice, so its size cannot be checked. "
            "Save the file with deflate."
        )
