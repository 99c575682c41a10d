"""A glance at a NetCDF4 file that has no groups."""

import struct
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.boxes import whole
from xpool.formats.contiguous import Contiguous
from xpool.formats.glances import Glance, Matters, like
from xpool.formats.netcdf import headers
from xpool.formats.netcdf.hdf5 import DatasetReader
from xpool.formats.netcdf.headers import Headers, require
from xpool.graph.derived import Reader, reader_of
from xpool.storage.files import File
from xpool_kernels.dtypes import Array, DType

_KNOWN = {headers.DATASPACE, headers.DATATYPE, headers.FILL, headers.LAYOUT, headers.FILTERS}
_OLD_FILL, _REFERENCE_COUNT = 4, 22
_CONTIGUOUS, _CHUNKED = b"\3\1", b"\3\2"
_FLOAT, _TEXT, _VARIABLE_LENGTH = 1, 3, 9
_STRUCTURAL = ("DIMENSION_LIST", "NAME", "CLASS", "_Netcdf4Coordinates", "_Netcdf4Dimid")


@dataclass
class _Object:
    """What its header says of a variable or of the root group."""

    messages: dict[int, bytes] = field(default_factory=dict)
    attrs: dict[str, tuple[bytes, bytes, bytes]] = field(default_factory=dict)
    links: dict[int, str] = field(default_factory=dict)
    own: dict[str, Any] = field(default_factory=dict)
    """The attributes that files often differ in, and that nothing else which is read depends on."""

    @property
    def address(self) -> int:
        """Of its cells, or of the list of its chunks."""
        layout = self.messages[headers.LAYOUT]
        require(layout.startswith((_CONTIGUOUS, _CHUNKED)))
        return int(struct.unpack_from("<Q", layout, 2 + layout.startswith(_CHUNKED))[0])

    def chunk(self) -> tuple[int, ...] | None:
        layout = self.messages[headers.LAYOUT]
        return (
            struct.unpack_from(f"<{layout[2] - 1}I", layout, 11) if layout[:2] == _CHUNKED else None
        )

    def stored_type(self, dtype: DType) -> DType:
        return dtype.newbyteorder(">" if self.messages[headers.DATATYPE][1] & 1 else "<")


def glance(file: File, matters: Matters) -> Glance:
    with file.open() as stream:
        reader = Headers(stream, file.size)
        root = _read(reader, reader.root)
        variables = {name: _read(reader, address) for address, name in root.links.items()}
        kind: list[Hashable] = [*_stated(reader, root, root, matters)]
        for name, one in sorted(variables.items()):
            require(
                one.messages.keys() <= {*_KNOWN, _OLD_FILL, _REFERENCE_COUNT}
                and "" not in one.attrs
            )
            storage = (item for item in one.messages.items() if item[0] != headers.LAYOUT)
            kind += (
                name,
                *sorted(storage),
                one.chunk(),
                one.address == headers.NOWHERE,
                *sorted(one.attrs),
            )
            # A grid mapping has no dimensions, and all that it says matters.
            is_scalar = not one.messages[headers.DATASPACE][1]
            kind += _stated(reader, one, root, (lambda _: True) if is_scalar else matters)
    return Glance(tuple(kind), partial(_variables, file, variables))


def _read(reader: Headers, address: int) -> _Object:
    found = _Object()
    for kind, data in reader.messages(address):
        if kind == headers.ATTRIBUTE:
            name, *parts = headers.attribute(data) if data else ("", b"", b"", b"")
            found.attrs[name] = parts[0], parts[1], parts[2]
        elif kind == headers.LINK:
            name, address = headers.link(data)
            require(found.links.setdefault(address, name) is name)
        else:
            found.messages[kind] = data
    return found


def _stated(reader: Headers, one: _Object, root: _Object, matters: Matters) -> Iterator[Hashable]:
    """The attributes that must be the model's. It notes those that may be the variable's own."""
    for name, (stored, shape, value) in sorted(one.attrs.items()):
        if not name or not (name in _STRUCTURAL or matters(name)):
            continue
        kind, size = stored[0] & 15, int.from_bytes(stored[4:8], "little")
        is_single = one is not root and _count(shape) == 1
        cells = (
            [*reader.variable_length(value)]
            if kind == _VARIABLE_LENGTH
            else [value[: size * _count(shape)]]
        )
        if name == "DIMENSION_LIST":
            yield tuple(root.links[int.from_bytes(cell, "little")] for cell in cells)
        elif is_single and name == "units" and kind in (_TEXT, _VARIABLE_LENGTH):
            one.own[name] = cells[0].decode().replace("\0", "")
        elif (
            is_single
            and name in ("scale_factor", "add_offset")
            and kind == _FLOAT
            and not stored[1] & 1
        ):
            one.own[name] = np.frombuffer(cells[0], f"<f{size}")[0]
        else:
            yield name, stored, shape, *cells


def _count(shape: bytes) -> int:
    """The cells of an attribute. In version 2 the fourth byte says if it has none."""
    if shape[0] == 2 and shape[3] == 2:
        return 0
    return prod(struct.unpack_from(f"<{shape[1]}Q", shape, 8 if shape[0] == 1 else 4))


def _variables(
    file: File, objects: Mapping[str, _Object], model: xr.Dataset
) -> dict[Hashable, xr.Variable]:
    with file.open() as stream:
        reader = Headers(stream, file.size)
        return {
            name: like(
                one,
                _cells(file, reader, str(name), objects[str(name)], one),
                objects[str(name)].own,
            )
            for name, one in model.variables.items()
        }


def _cells(
    file: File, reader: Headers, name: str, own: _Object, model: xr.Variable
) -> Array | Reader:
    if not model._in_memory:
        # Whether bytes have a fill value depends on which of their chunks were written.
        require(model.dtype.itemsize > 1 or "_FillValue" in own.attrs)
        cells: Any = reader_of(model)
        moved = {"offset": own.address} if isinstance(cells, Contiguous) else {}
        own_cells: Reader = replace(cells, file=file, **moved)
        return own_cells
    if own.address == headers.NOWHERE:
        return np.asarray(model.data)
    require(model.dtype.kind in "iuf" or not model.ndim)
    stored, chunk = own.stored_type(model.dtype), own.chunk()
    if headers.FILTERS in own.messages or stored.hasobject:
        return DatasetReader(file, f"/{name}", stored, not stored.hasobject)(whole(model.shape))
    if chunk is None:
        return np.ndarray(model.shape, stored, reader.read(own.address, model.nbytes)).astype(
            model.dtype
        )
    values, filled = np.empty(model.shape, model.dtype), 0
    for corner, data in reader.chunks(own.address, model.ndim):
        part = values[*(slice(at, at + side) for at, side in zip(corner, chunk, strict=True))]
        part[...], filled = np.ndarray(chunk, stored, data)[whole(part.shape)], filled + part.size
    require(filled == values.size)
    return values
