"""Reading NetCDF3: a header, and then each variable's cells at fixed strides.

The netCDF library cannot read from an object store, and reads past a file's end without an error.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xpool.boxes import MIB
from xpool.formats.contiguous import Contiguous, c_strides
from xpool.formats.netcdf.groups import NetcdfGroup, as_dataset, attribute, mark_unwritten
from xpool.formats.variables import check_declared
from xpool.graph.derived import on_demand
from xpool.labels.fills import netcdf_default
from xpool.storage.files import COPY_AGAIN, File
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import DType

_CODES = ("i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8")
_TYPES = {number: np.dtype(f">{code}") for number, code in enumerate(_CODES, start=1)}


class _HeaderEntry(NamedTuple):
    """What the header says of one variable."""

    name: str
    dims: list[str]
    shape: list[int]
    """The record dimension has length 0 here."""
    attrs: dict[str, Any]
    dtype: DType
    offset: int

    @property
    def has_records(self) -> bool:
        return self.shape[:1] == [0]

    @property
    def size(self) -> int:
        """In one record."""
        return self.dtype.itemsize * prod(filter(None, self.shape))


def read(file: File, group: str | None) -> xr.Dataset:
    with file.open() as stream:
        try:
            header = _Header(stream, file.size)
        except (EOFError, LookupError):
            raise PoolingError(f"its header is truncated or damaged. {COPY_AGAIN}") from None
    root = NetcdfGroup(header.attrs, unlimited={name for name, size in header.dims if not size})
    root.variables = {one.name: _variable(file, header, one) for one in header.variables}
    return as_dataset(root, group)


def _variable(file: File, header: "_Header", one: _HeaderEntry) -> xr.Variable:
    shape, strides = one.shape, c_strides(one.shape, one.dtype)
    needed = one.offset + one.size
    if one.has_records:
        shape, strides = [header.records, *shape[1:]], (header.record_bytes, *strides[1:])
        needed += (header.records - 1) * header.record_bytes
    if all(shape):
        file.check_size(needed)
    reader = Contiguous(file, one.offset, strides, one.dtype)
    variable = on_demand(reader, one.dims, shape, one.dtype, one.attrs)
    # Bytes have no value to spare.
    mark_unwritten(variable, netcdf_default(one.dtype) if one.dtype.itemsize > 1 else None)
    return variable


class _Header:
    """The parsed header, with dimensions, attributes and the places of the variables."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self._position = stream, size, 0
        version = self._bytes(4)[-1]
        self._count_bytes = 8 if version == 5 else 4
        self._offset_bytes = 4 if version == 1 else 8
        self.records = self._count()
        self.dims = [(self._name(), self._count()) for _ in self._entries()]
        self.attrs = self._attributes()
        self.variables = [self._variable() for _ in self._entries()]

        repeated = [one for one in self.variables if one.has_records]
        sizes = [one.size for one in repeated]
        self.record_bytes = sum(map(_aligned, sizes)) if len(sizes) > 1 else sum(sizes)
        if repeated and self.records == 256**self._count_bytes - 1:  # Written as a stream.
            self.records = max(size - min(one.offset for one in repeated), 0) // self.record_bytes

    def _variable(self) -> _HeaderEntry:
        name = self._name()
        dims = [self.dims[self._count()] for _ in range(self._count())]
        attrs = self._attributes()
        dtype = _TYPES[self._number(4)]
        self._count()  # Its size, which overflows for a large variable.
        names, shape = [dim for dim, _ in dims], [size for _, size in dims]
        return _HeaderEntry(name, names, shape, attrs, dtype, self._number(self._offset_bytes))

    def _attributes(self) -> dict[str, Any]:
        return {self._name(): self._values() for _ in self._entries()}

    def _values(self) -> Any:
        dtype = _TYPES[self._number(4)]
        data = self._bytes(dtype.itemsize * self._count())
        return attribute(data if dtype.kind == "S" else np.frombuffer(data, dtype))

    def _name(self) -> str:
        if not (name := self._bytes(self._count())):  # Zeros would parse as endless entries.
            raise EOFError
        return name.decode(errors="replace")

    def _entries(self) -> range:
        self._number(4)  # The kind of list, which its place already tells.
        return range(self._count())

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _number(self, size: int) -> int:
        return int.from_bytes(self._bytes(size), "big")

    def _bytes(self, size: int) -> bytes:
        self._position += (length := _aligned(size))
        if self._position > self._size:
            raise EOFError
        if self._position > MIB:
            check_declared(self._position, "a header", COPY_AGAIN)
        return bytes(self._stream.read(length)[:size])


def _aligned(size: int) -> int:
    return size + -size % 4
