"""Which chunks a Zarr store must have.

xpool stores every chunk of a result, so one that is absent was lost. Other writers omit a chunk
that holds only the fill value, and xarray deletes such a chunk when it writes its array again.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from math import prod
from operator import lt
from typing import TypeAlias
from weakref import WeakKeyDictionary

from xpool.errors import NotAllowedError
from xpool.formats.zarr.marker import MARKER, Grid, Marker, read_documents
from xpool.formats.zarr.nodes import Documents, Node
from xpool.storage.stores import Store, inner_path
from xpool_kernels import PoolingError

HAS_FILL_CHUNKS = ".has-fill-chunks"
"""A file in the folder of a computed array, if one of its chunks holds only the fill value."""

Counts: TypeAlias = tuple[int, ...]
"""Along each axis, how many chunks from the first on must be stored."""

# Zarr splits no array of one dimension into shorter chunks than this.
_SHORTEST_SPLIT = 2**14
_MOST_OME_AXES = 5
_CHUNK_KEYS = (re.compile(r"(?:(.*)/)?c((?:/\d+)*)"), re.compile(r"(?:(.*)/)?(\d+(?:\.\d+)*)"))
_required_cache: WeakKeyDictionary[Documents, Mapping[str, Counts]] = WeakKeyDictionary()


class LostChunkError(PoolingError):
    """A result lacks a chunk that xpool stored."""

    @classmethod
    def of(cls, path: str) -> "LostChunkError":
        return cls(
            f"{repr(path) if path else 'The array'} has lost a chunk that xpool wrote. Copy the "
            "result again, or run its job again. If the chunk was emptied on purpose, delete the "
            f"result's file {MARKER}."
        )


def required_chunks(array: Node) -> Counts | None:
    if array.documents not in _required_cache:
        _required_cache[array.documents] = _required_in_store(array.documents)
    return _required_cache[array.documents].get(array.path)


def is_required(index: Sequence[int], counts: Counts | None) -> bool:
    return counts is not None and all(map(lt, index, counts))


def may_be_absent(store: Store, key: str) -> bool:
    """Whether a chunk of a result is one that a later writer may have omitted."""
    return bool(Marker.read(store)) and array_of(key, _required_in_store(Documents(store))) is None


def checked_keys(store: Store, keys: Iterable[str]) -> Iterator[str]:
    """Passes a store's keys on, and raises after the last if a required chunk was not there."""
    required = _required_in_store(Documents(store))
    found: Counter[str | None] = Counter()
    for key in keys:
        found[array_of(key, required)] += 1
        yield key
    for path, counts in required.items():
        if found[path] < prod(counts):
            raise LostChunkError.of(path)


def check_complete(store: Store, keys: Iterable[str]) -> None:
    for _ in checked_keys(store, keys):
        pass


def array_of(key: str, required: Mapping[str, Counts]) -> str | None:
    """The path of the array that requires this key, in Zarr 3's spelling or Zarr 2's."""
    for match in filter(None, (pattern.fullmatch(key) for pattern in _CHUNK_KEYS)):
        path, index = match[1] or "", [int(one) for one in re.findall(r"\d+", match[2])]
        if is_required(index, required.get(path)):
            return path
    for ndim in range(2, _MOST_OME_AXES + 1):  # OME-Zarr 0.4 has a folder for each axis.
        path, *names = key.rsplit("/", ndim)
        is_chunk = len(names) == len(required.get(path, ())) and all(map(str.isdecimal, names))
        if is_chunk and is_required([*map(int, names)], required.get(path)):
            return path
    return None


def _required_in_store(documents: Documents) -> dict[str, Counts]:
    """The required chunks of each array, in a result or in a level or an array of one."""
    found = _enclosing_result(documents.store)
    root = documents.root() if found else None
    if not found or not root:
        return {}
    result, inside, marker = found
    written = written_grids(result, marker)
    if root.is_array:
        level, _, name = inside.rpartition("/")
        group = Documents(result / level).root()
        required = _required_in_group(group, level, written, marker.computed) if group else {}
        return {"": required[name]} if name in required else {}
    paths = dict.fromkeys(path.rpartition("/")[0] for path in (() if inside else written))
    groups = filter(None, documents.nodes([path for path in paths if path]))
    return {
        inner_path(group.path, name): counts
        for group in (root, *groups)
        for name, counts in _required_in_group(
            group, inner_path(inside, group.path), written, marker.computed
        ).items()
    }


def _enclosing_result(store: Store) -> tuple[Store, str, Marker] | None:
    """The result, the store's path in it, and its marker."""
    if marker := Marker.read(store):
        return store, "", marker
    # Rights may begin at the source.
    with suppress(NotAllowedError, PermissionError):
        for parent, inside in islice(store.parents(), 2):
            if marker := Marker.read(parent):
                is_member = inside.partition("/")[0] in marker.members
                return (parent, inside, marker) if is_member else None
    return None


def _required_in_group(
    group: Node, inside: str, written: Mapping[str, Grid], computed: Sequence[str]
) -> dict[str, Counts]:
    siblings = (path.rpartition("/") for path in written)
    group.documents.expect(inner_path(group.path, name) for at, _, name in siblings if at == inside)
    now = {name: Grid.of(array) for name, array in group.arrays.items()}
    own = {
        name: grid
        for name in now
        if (grid := written.get(inner_path(inside, name))) and grid.chunk == now[name].chunk
    }
    # To add an array, xarray may write all others again; to append, those that do not grow.
    grown = {name for name in own if own[name].shape != now[name].shape}
    rewritten: set[str] = set()
    if len(own) < len(now):
        rewritten = set(own)
    elif grown:
        rewritten = set(own) - grown
    candidates = [name for name in rewritten if inner_path(inside, name) in computed]
    exempt = rewritten - _without_fill_chunks(group, candidates)
    return {name: _counts(own[name], now[name].shape) for name in own if name not in exempt}


def _without_fill_chunks(group: Node, names: Sequence[str]) -> set[str]:
    keys = {inner_path(group.path, name, HAS_FILL_CHUNKS): name for name in names}
    found = read_documents(group.documents.store, keys, lambda *_: True)
    return {name for key, name in keys.items() if key not in found}


def _counts(written: Grid, shape: Sequence[int]) -> Counts:
    """Where an array has grown, its last chunk may have been written again."""
    return tuple(
        -(-size // chunk) if size == now else min(size, now) // chunk
        for size, chunk, now in zip(*written, shape, strict=True)
    )


def written_grids(result: Store, marker: Marker) -> dict[str, Grid]:
    """Inferred if the marker lists no arrays: those of a pyramid are in each of its levels."""
    if marker.arrays is not None:
        return marker.arrays
    root = Documents(result).root()
    members = [one for name, one in root.members.items() if name in marker.members] if root else []
    levels = [one.arrays for one in members if not one.is_array]
    shared = [[one[name] for name in one if all(name in each for each in levels)] for one in levels]
    groups = [[one for one in members if one.is_array], *shared]
    return {path: grid for arrays in groups for path, grid in _before_appending(arrays)}


def _before_appending(arrays: Sequence[Node]) -> Iterator[tuple[str, Grid]]:
    """A coordinate is written as one chunk, which keeps its length when steps are appended."""
    grids = {array: Grid.of(array) for array in arrays}
    lengths = {
        _dims(array)[0]: min(*shape, *chunk)
        for array, (shape, chunk) in grids.items()
        if len(shape) == 1 and chunk[0] < _SHORTEST_SPLIT
    }
    for array, (shape, chunk) in grids.items():
        yield array.path, Grid(tuple(map(lengths.get, _dims(array), shape)), chunk)


def _dims(array: Node) -> Sequence[str]:
    names = array.metadata.get("dimension_names") or array.attrs.get("_ARRAY_DIMENSIONS")
    return names or [array.path] * len(array.metadata["shape"])
