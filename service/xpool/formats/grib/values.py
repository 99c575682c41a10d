"""Decoding the messages that a box touches."""

from dataclasses import dataclass
from math import prod

import numpy as np

from xpool.boxes import Box, shape_of, view
from xpool.formats.grib.grids import Scanning
from xpool.formats.grib.handles import Handle, blaming, opened
from xpool.formats.grib.messages import Address, single_field
from xpool.formats.grib.packing import is_sound
from xpool.storage.files import File
from xpool.storage.stores import ByteRange, in_full
from xpool_kernels.dtypes import Array
from xpool_kernels.stopping import current_stop

DTYPE = np.dtype("float32")
_FLOAT32_EXPONENTS = 100
# ecCodes decodes the others only to float64. In float32 it rounds twice for a decimal scale.
_TO_FLOAT32 = ("grid_simple", "grid_ccsds", "grid_complex", "grid_complex_spatial_differencing")


@dataclass(frozen=True, eq=False)
class Messages:
    """A reader of boxes, for a variable whose last two axes are each message's grid."""

    file: File
    scanning: Scanning
    addresses: Array
    """An `Address` for each map, along a last axis. An absent message has no length."""

    def __call__(self, box: Box) -> Array:
        values, addresses = np.empty(shape_of(box), DTYPE), view(self.addresses, box[:-2])
        requests = []
        for index in np.ndindex(addresses.shape[:-1]):
            offset, length, part = addresses[index].tolist()
            if length:
                requests.append(ByteRange("", offset, offset + length, (index, part)))
            else:
                values[index] = np.nan

        def place(request: ByteRange, data: bytes | None) -> None:
            current_stop().check()
            (index, part), message = request.purpose, in_full(request, data)
            with blaming(request.start), np.errstate(over="ignore"):
                self._decode(single_field(message, part), box[-2:], values[index])

        requests.sort(key=lambda request: request.start)
        self.file.read_ranges(requests, place, int(addresses[..., 1].max()))
        return values

    def _decode(self, message: bytes, box: Box, out: Array) -> None:
        count = prod(self.scanning.shape)
        with opened(message) as keys:
            if not is_sound(keys, message, count):
                raise ValueError("the packing does not fit the data or the grid")
            if _is_plain_uint16(keys):
                packed = np.frombuffer(message, ">u2", count, keys["offsetBeforeData"])
                scale = np.float32(2.0 ** keys["binaryScaleFactor"])
                np.multiply(self.scanning.arranged(packed)[box], scale, out)
                out += np.float32(keys["referenceValue"])
            else:
                keys["missingValue"] = np.nan
                is_exact = keys["packingType"] in _TO_FLOAT32 and not keys["decimalScaleFactor"]
                dtype = np.float32 if is_exact else np.float64
                out[...] = self.scanning.arranged(keys.values(dtype))[box]


def _is_plain_uint16(keys: Handle) -> bool:
    """As in ERA5. NumPy unpacks that several times as fast as ecCodes, and to the same bits."""
    return (
        keys["packingType"] == "grid_simple"
        and (keys["bitsPerValue"], keys["decimalScaleFactor"], keys["bitmapPresent"]) == (16, 0, 0)
        and abs(keys["binaryScaleFactor"]) < _FLOAT32_EXPONENTS
    )


def have_same_values(file: File, scanning: Scanning, *addresses: Address) -> bool:
    box = tuple(slice(0, size) for size in (len(addresses), *scanning.shape))
    first, *others = Messages(file, scanning, np.array(addresses))(box)
    return all(np.array_equal(first, other, equal_nan=True) for other in others)
