"""The keys of arrays' last chunks, found without listing the others."""

from collections.abc import Mapping
from math import prod

from xpool.boxes import chunk_counts, grid
from xpool.formats.zarr.codecs import parsed
from xpool.formats.zarr.marker import DOCUMENTS
from xpool.formats.zarr.nodes import Documents
from xpool.storage.stores import WritableStore

# One request to an object store lists as many keys as this many could ask for one by one.
_LISTED_FOR_ONE = 100


def last_keys(store: WritableStore, axes: Mapping[str, int], step: int) -> dict[str, list[str]]:
    """For each array's path and axis, the keys from this step on, and those of its metadata.

    An array is left out if listing it whole is quicker.
    """
    found = {}
    for node in filter(None, Documents(store).nodes([*axes])):
        counts, axis = chunk_counts(node.metadata["shape"], node.key_shape), axes[node.path]
        numbers = [*map(range, counts)]
        numbers[axis] = numbers[axis][step // node.key_shape[axis] :]
        if prod(map(len, numbers)) * (_LISTED_FOR_ONE if store.is_remote else 1) < prod(counts):
            key_of = parsed(node.metadata).metadata.encode_chunk_key
            found[node.path] = [*DOCUMENTS, *map(key_of, grid(numbers))]
    return found
