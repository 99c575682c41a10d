"""The hidden file by which xpool knows a Zarr store that it wrote, and may replace.

Attributes would not do: xarray copies them into whatever a user makes from a result.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple, Self, TypeVar

from pydantic import BaseModel

from xpool.boxes import MIB
from xpool.formats.zarr.nodes import Documents, Node
from xpool.storage.stores import METADATA, ByteRange, Store, WritableStore, inner_path

MARKER = ".written-by-xpool"
RECORD = ".appended-by-xpool"
"""Beside it, in a result that can be appended to."""
DOCUMENTS = ("zarr.json", ".zgroup", ".zarray", ".zattrs")

_T = TypeVar("_T")
_MOST_BYTES = 64 * MIB


class Grid(NamedTuple):
    """An array's shape, and that of the cells under one key."""

    shape: tuple[int, ...]
    chunk: tuple[int, ...]

    @classmethod
    def of(cls, array: Node) -> Self:
        return cls(tuple(array.metadata["shape"]), array.key_shape)


class Unfinished(BaseModel):
    """An append that has begun to change its target, of which any file may still be the old one."""

    start: int
    """The first step that it writes."""
    documents: list[str]
    """The digests of the old metadata."""


class Marker(BaseModel):
    """The marker file's content: what the store held when xpool wrote it."""

    members: list[str]
    arrays: dict[str, Grid] | None = None
    """By path, as xpool wrote them. The first release left them out."""
    computed: list[str] = []
    """The arrays that tasks wrote, and not xarray."""
    documents: dict[str, str] = {}
    """By key, a digest of each group's and array's metadata. The first release left them out."""
    unfinished: Unfinished | None = None

    def accounts_for(self, key: str, document: bytes) -> bool:
        older = self.unfinished.documents if self.unfinished else []
        return digest(document) in (self.documents.get(key), *older)

    @classmethod
    def read(cls, store: Store) -> Self | None:
        with suppress(ValueError):
            found = read_documents(store, [MARKER], lambda _, data: cls.model_validate_json(data))
            return found.get(MARKER)
        return None


def marking(store: WritableStore) -> bytes:
    """The marker file for a store that has all its metadata, and whose tasks have yet to run."""
    root = Documents(store).root()
    assert root is not None
    nodes = list(_with_descendants(root))
    arrays = {one.path: Grid.of(one) for one in nodes if one.is_array}
    computed = [path for path in arrays if {*(store / path).names()} <= {*METADATA, ".zattrs"}]
    members = store.names()
    names = DOCUMENTS[:1] if root.metadata["zarr_format"] == 3 else DOCUMENTS[1:]
    wanted = (inner_path(one.path, name) for one in nodes for name in names)
    documents = read_documents(store, wanted, lambda _, data: digest(data))
    marker = Marker(members=members, arrays=arrays, computed=computed, documents=documents)
    return marker.model_dump_json().encode()


def read_documents(
    store: Store, keys: Iterable[str], summarise: Callable[[str, bytes], _T]
) -> dict[str, _T]:
    """A summary of each key that exists, read from its file: a consolidated copy may be stale."""
    found = {}

    def use(request: ByteRange, data: bytes | None) -> None:
        if data is not None:
            found[request.key] = summarise(request.key, data)

    store.read_ranges((ByteRange(key, 0, _MOST_BYTES) for key in keys), use, MIB)
    return found


def digest(document: bytes) -> str:
    """A digest of metadata that stays the same when the store is consolidated again."""
    content = json.loads(document) | {"consolidated_metadata": None}
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _with_descendants(node: Node) -> Iterator[Node]:
    yield node
    for member in node.members.values():
        yield from _with_descendants(member)
