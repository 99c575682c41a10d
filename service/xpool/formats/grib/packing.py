"""The sizes in a packing that ecCodes trusts: wrong ones would crash the process."""

import struct

import numpy as np

from xpool.formats.grib.handles import Handle
from xpool_kernels.dtypes import Array

_JPEG_START = b"\xff\x4f\xff\x51"
_MOST_BITS = 32


def is_sound(keys: Handle, message: bytes, cells: int) -> bool:
    if keys["edition"] == 2:
        count, packing = keys["numberOfValues"], keys["packingType"]
        data = memoryview(message)[keys["offsetSection7"] + 5 : -4]
        if (
            count > cells
            or (packing == "grid_jpeg" and not _image_fits(data, count))
            or (packing.startswith("grid_complex") and not _groups_fit(keys, data, count))
        ):
            return False
    return keys.value_count() == cells


def _image_fits(data: memoryview, count: int) -> bool:
    if data[:4] != _JPEG_START or len(data) < 24:
        return True
    right, bottom, left, top = struct.unpack_from(">4I", data, 8)
    return bool((right - left) * (bottom - top) == count)


def _groups_fit(keys: Handle, data: memoryview, count: int) -> bool:
    """Complex packing has three tables, of its groups' references, widths and lengths."""
    groups = keys["numberOfGroupsOfDataValues"]
    names = "numberOfBitsUsedForTheGroupWidths", "numberOfBitsForScaledGroupLengths"
    bits = [keys[name] for name in ("bitsPerValue", *names)]
    if not (groups and len(data)):  # A constant field.
        return not (groups and any(bits))
    start = 0
    if order := keys.found(["orderOfSpatialDifferencing"]).get("orderOfSpatialDifferencing"):
        start = (order + 1) * keys["numberOfOctetsExtraDescriptors"]
    ends = start + np.cumsum([-(-groups * one // 8) for one in bits])
    if groups > count or max(bits) > _MOST_BITS or ends[-1] > len(data):
        return False
    widths, lengths = (_numbers(data[ends[n] :], groups, bits[n + 1]) for n in (0, 1))
    widths += keys["referenceForGroupWidths"]
    lengths *= keys["lengthIncrementForTheGroupLengths"]
    lengths += keys["referenceForGroupLengths"]
    lengths[-1] = keys["trueLengthOfLastGroup"]
    fits = widths @ lengths <= 8 * (len(data) - ends[-1])
    return bool(fits and widths.max() <= _MOST_BITS and lengths.sum() == count)


def _numbers(data: memoryview, count: int, bits: int) -> Array:
    digits = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits).reshape(count, bits)
    return np.asarray(digits @ 2 ** np.arange(bits)[::-1])
