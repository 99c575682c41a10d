"""Decoding the messages that a box touches."""

from dataclasses import dataclass

import numpy as np

from xpool.boxes import Box, shape_of, view
from xpool.formats.grib.grids import Scanning
from xpool.formats.grib.handles import CodesError, Handle, opened
from xpool.formats.grib.messages import Address, damaged, single_field
from xpool.storage.files import File
from xpool.storage.stores import ByteRange, in_full
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array
from xpool_kernels.stopping import current_stop

DTYPE = np.dtype("float32")
# ecCodes decodes the other packings only to float64.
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
            try:
                with opened(single_field(message, part)) as keys:
                    values[index] = self.scanning.arranged(self._decoded(keys))[box[-2:]]
            except (CodesError, PoolingError, ValueError, IndexError) as error:
                raise damaged(request.start) from error

        requests.sort(key=lambda request: request.start)
        self.file.read_ranges(requests, place, int(addresses[..., 1].max()))
        return values

    def _decoded(self, keys: Handle) -> Array:
        rows, columns = self.scanning.shape
        if keys.value_count() != rows * columns:
            raise ValueError("the values do not fill the grid")
        keys["missingValue"] = np.nan
        return keys.values(np.float32 if keys["packingType"] in _TO_FLOAT32 else np.float64)


def have_same_values(file: File, scanning: Scanning, *addresses: Address) -> bool:
    box = tuple(slice(0, size) for size in (len(addresses), *scanning.shape))
    first, *others = Messages(file, scanning, np.array(addresses))(box)
    return all(np.array_equal(first, other, equal_nan=True) for other in others)
