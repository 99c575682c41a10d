"""What a codec that cannot be given a limit would make of some data, found without decoding it."""

from math import prod
from typing import Any

_VLEN_COUNT = 4


def decoded_size(codec: Any, data: memoryview) -> int:
    """In bytes, for a codec of numcodecs. It is 0 for one that does not enlarge its data."""
    match codec.codec_id:
        case "lz4":
            return int.from_bytes(data[:4], "little")
        case "astype":
            return int(len(data) // codec.encode_dtype.itemsize * codec.decode_dtype.itemsize)
        case "delta" | "fixedscaleoffset" | "quantize" | "categorize":
            return int(len(data) // codec.astype.itemsize * codec.dtype.itemsize)
        case "packbits":
            return 8 * len(data)
        case "json2" | "msgpack2":
            # They state a shape of their own, and zarr has no type whose cells they could hold.
            raise ValueError(f"the codec {codec.codec_id} is for Python objects")
        case "zfpy":
            return _of_zfp(data)
    return 0


def least_vlen_size(data: memoryview) -> int:
    """Items of any length begin with their count, and then each with its length."""
    return _VLEN_COUNT * int.from_bytes(data[:_VLEN_COUNT], "little")


def _of_zfp(data: memoryview) -> int:
    """After the signature, two bits hold the type, two the rank, and 48 the lengths."""
    bits = int.from_bytes(data[4:11], "little")
    width, rank = (8 if bits & 1 else 4), (bits >> 2 & 3) + 1
    each = 48 // rank
    return width * prod((bits >> 4 + axis * each) % (1 << each) + 1 for axis in range(rank))
