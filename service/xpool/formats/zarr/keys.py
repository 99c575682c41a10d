"""How a result's chunks are named and compressed. It needs no zarr, which is slow to import."""

from collections.abc import Sequence
from typing import Any

import numcodecs

from xpool.schema.request import Codec

# Blosc's shuffle makes each of them several times faster on numbers, and their output smaller.
_BLOSC: dict[Codec, tuple[Any, int]] = {
    "lz4": ("lz4", 5),
    "zstd": ("zstd", 1),
    "deflate": ("zlib", 1),
}


def chunk_key(index: Sequence[int], version: int, *, is_nested: bool = False) -> str:
    if version == 3:
        return "/".join(["c", *map(str, index)])
    return ("/" if is_nested else ".").join(map(str, index)) or "0"


def chunk_codec(codec: Codec | None) -> Any:
    """What encodes a chunk; None if nothing does."""
    if codec == "none":
        return None
    name, level = _BLOSC[codec or "lz4"]
    return numcodecs.Blosc(name, clevel=level, shuffle=numcodecs.Blosc.SHUFFLE)
