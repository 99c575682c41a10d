"""The hidden file by which xpool knows a Zarr store that it wrote, and may replace.

Attributes would not do: xarray copies them into whatever a user makes from a result.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel

from xpool.formats.boxes import MIB
from xpool.formats.remote import Request
from xpool.formats.stores import METADATA, Keys, keys_at
from xpool.formats.zarr_nodes import Documents, Node
from xpool.storage import Place

MARKER = ".written-by-xpool"

_MOST_BYTES = 16 * MIB


class Grid(NamedTuple):
    shape: tuple[int, ...]
    chunk: tuple[int, ...]

    @classmethod
    def of(cls, array: Node) -> Self:
        grid = array.metadata.get("chunk_grid")
        chunk = grid["configuration"]["chunk_shape"] if grid else array.metadata["chunks"]
        return cls(tuple(array.metadata["shape"]), tuple(max(size, 1) for size in chunk))


class Marker(BaseModel):
    members: list[str]
    arrays: dict[str, Grid] | None = None
    """By path, as xpool wrote them. The first release left them out."""
    computed: list[str] = []
    """The arrays that tasks wrote, and not xarray."""

    @classmethod
    def read(cls, keys: Keys) -> Self | None:
        found: list[bytes | None] = []
        with suppress(ValueError):
            keys.read([Request(MARKER, 0, _MOST_BYTES)], lambda _, data: found.append(data), MIB)
            return cls.model_validate_json(found[0] or b"")
        return None


def marking(store: Place) -> bytes:
    """For a store that has all its metadata, and whose tasks have yet to run."""
    root = Documents(keys_at(store, None)).root()
    assert root is not None
    arrays = {one.path: Grid.of(one) for one in _arrays_below(root)}
    computed = [
        path
        for path in arrays
        if all(one.name in (*METADATA, ".zattrs") for one in (store / path).iterdir())
    ]
    members = sorted(one.name for one in store.iterdir())
    return Marker(members=members, arrays=arrays, computed=computed).model_dump_json().encode()


def is_untouched_result(store: Place) -> bool:
    """False too if something was added to it, which would be lost with it."""
    if (marker := Marker.read(keys_at(store, None))) is None:
        return False
    added = (one for one in store.iterdir() if one.name not in marker.members)
    # Some object stores go on listing a folder whose objects are gone.
    return not any(
        isinstance(one, Path) or one.fs.find(one.path) for one in added if one.name[0] != "."
    )


def _arrays_below(node: Node) -> Iterator[Node]:
    for member in node.members.values():
        yield from [member] if member.is_array else _arrays_below(member)
