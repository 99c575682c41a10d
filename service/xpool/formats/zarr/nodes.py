"""The groups and arrays of a Zarr store, as its metadata describes them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xpool.boxes import MIB
from xpool.errors import TooLargeError
from xpool.formats.budget import reserve
from xpool.formats.references import KERCHUNK
from xpool.storage.files import COPY_AGAIN
from xpool.storage.stores import ByteRange, Store, inner_path
from xpool_kernels import PoolingError

_NAMES = {3: ("zarr.json",), 2: (".zarray", ".zgroup", ".zattrs")}
# For a whole store. Parsed, a value of a few bytes can take a hundred.
_MOST_BYTES, _MOST_VALUES = 64 * MIB, 2_000_000
_VALUE_BYTES = 100
_USUAL_BYTES, _LARGE_BYTES = 2**16, 8 * MIB


@dataclass(frozen=True, eq=False)
class Node:
    """A group or an array."""

    documents: "Documents"
    path: str
    metadata: dict[str, Any]
    attrs: dict[str, Any]

    @property
    def is_array(self) -> bool:
        return "shape" in self.metadata

    @property
    def key_shape(self) -> tuple[int, ...]:
        """Of the cells that an array stores under one key: a chunk, or a shard."""
        grid = self.metadata.get("chunk_grid")
        sizes = grid["configuration"]["chunk_shape"] if grid else self.metadata["chunks"]
        return tuple(max(size, 1) for size in sizes)

    @cached_property
    def members(self) -> dict[str, "Node"]:
        names = [] if self.is_array else sorted(self.documents.names(self.path))
        found = self.documents.nodes([inner_path(self.path, name) for name in names])
        return {name: node for name, node in zip(names, found, strict=True) if node}

    @property
    def arrays(self) -> dict[str, "Node"]:
        return {name: node for name, node in self.members.items() if node.is_array}

    def at(self, path: str) -> "Node":
        (node,) = self.documents.nodes([inner_path(self.path, path)])
        if node is None:
            raise PoolingError(f"it lacks its own array {path!r}. {COPY_AGAIN}")
        return node


class Documents:
    """A store's JSON, which is read only as far as it is needed, and within limits."""

    def __init__(self, store: Store, *, trusts_summary: bool = True) -> None:
        """The summary is the consolidated metadata, which spares a request for each node."""
        self.store = store
        self._found: dict[str, Any] = {}
        self._folders: dict[str, set[str]] | None = None
        self._expected: set[str] = set()
        self._bytes = self._values = 0
        self._load(["zarr.json"])
        self._version = 3 if self._found["zarr.json"] else 2
        if trusts_summary:
            self._consolidate()

    def root(self) -> Node | None:
        return self.nodes([""])[0]

    @property
    def is_unlisted(self) -> bool:
        """Then a group's members are only those that `expect` was told of."""
        return self._folders is None and not self.store.can_list

    def expect(self, paths: Iterable[str]) -> None:
        self._expected.update(filter(None, paths))

    def names(self, path: str) -> Iterable[str]:
        if self.is_unlisted:
            expected = (one.rpartition("/") for one in self._expected)
            return [name for folder, _, name in expected if folder == path]
        if self._folders is None:
            return (self.store / path).folders()
        return self._folders.get(path, ())

    def nodes(self, paths: list[str]) -> list[Node | None]:
        self._load([inner_path(path, name) for path in paths for name in _NAMES[self._version]])
        return [self._node(path) for path in paths]

    def _node(self, path: str) -> Node | None:
        found = [self._found[inner_path(path, name)] for name in _NAMES[self._version]]
        metadata = found[0] if self._version == 3 else found[0] or found[1]
        if not metadata:
            return None
        if any(_names_pickle(metadata.get(key)) for key in ("codecs", "filters", "compressor")):
            raise PoolingError(
                f"its array {path or '/'!r} uses the pickle codec, which can run any code. "
                "Save it as numbers or text, with another codec."
            )
        attrs = metadata.get("attributes") if self._version == 3 else found[2]
        return Node(self, path, metadata, attrs or {})

    def _consolidate(self) -> None:
        if self._version == 3:
            listed = (self._found["zarr.json"].get("consolidated_metadata") or {}).get("metadata")
            listed = {f"{path}/zarr.json": one for path, one in (listed or {}).items()}
        else:
            self._load([".zmetadata"])
            whole = self._found[".zmetadata"] or {}
            if "record_size" in whole:
                raise PoolingError(KERCHUNK)
            listed = whole.get("metadata")
        if listed:
            self._found |= {inner_path(key): one for key, one in listed.items()}
            self._folders = {}
            for key in self._found:
                folder, _, name = key.rpartition("/")[0].rpartition("/")
                self._folders.setdefault(folder, set()).update([name] if name else [])

    def _load(self, keys: list[str]) -> None:
        keys = [key for key in keys if key not in self._found]
        self._found |= dict.fromkeys(keys)
        if keys and self._folders is None:
            # Many at once are asked for in part, so that large ones cannot pile up.
            stop = _USUAL_BYTES if keys[1:] else _LARGE_BYTES
            self.store.read_ranges((ByteRange(key, 0, stop) for key in keys), self._parse, stop)

    def _parse(self, request: ByteRange, data: bytes | None) -> None:
        if data is None:
            return
        if len(data) == request.stop and request.stop <= _MOST_BYTES:
            stop = _LARGE_BYTES  # The answer may be cut off, so ask for more.
            if request.stop == _LARGE_BYTES:
                reserve(_MOST_BYTES)
                stop = _MOST_BYTES + 1
            self.store.read_ranges([request._replace(stop=stop)], self._parse, stop)
            return
        self._bytes += len(data)
        self._values += sum(map(data.count, (b",", b"[", b"{")))
        if self._bytes > _MOST_BYTES or self._values > _MOST_VALUES:
            raise TooLargeError(
                f"its metadata is larger than {_MOST_BYTES // MIB} MiB or {_MOST_VALUES:,} values. "
                "Move large attributes into arrays, or give one group's own folder as the source."
            )
        reserve(self._bytes + _VALUE_BYTES * self._values)
        self._found[request.key] = json.loads(data)


def without_nczarr(document: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes or metadata, without the entries in which NCZarr describes the store."""
    return {key: one for key, one in document.items() if not key.lower().startswith("_nc")}


def _names_pickle(codecs: Any) -> bool:
    """At any depth: shards have codecs of their own, and a configuration can replace an id."""
    if isinstance(codecs, dict | list):
        return any(map(_names_pickle, codecs.values() if isinstance(codecs, dict) else codecs))
    return isinstance(codecs, str) and "pickle" in codecs.lower()
