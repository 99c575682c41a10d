"""Whether files hold the same values in a variable that has no dimension to tell them apart."""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from xpool.boxes import MIB, slabs, whole
from xpool.formats.joining import packing_of
from xpool.formats.refusals import in_file
from xpool.graph.derived import read_box
from xpool.graph.expr import stored
from xpool.labels import decoding
from xpool.sources.members import Member
from xpool_kernels.dtypes import Array

_SLAB_CELLS = 2 * MIB
# A few bytes of metadata can declare any size. What is larger is kept for each file, unread.
_MOST_CELLS, _MOST_CHUNK_BYTES = 2**30, 256 * MIB


def differs_within(name: Hashable, groups: Iterable[Sequence[Member]]) -> bool:
    """Whether two files of any one group differ in it."""
    groups = [files for files in groups if files[1:]]
    identities = [[one.dataset.encoding.get("identity") for one in files] for files in groups]
    known = _compared((*map(tuple, identities),)) if all(map(all, identities)) else {}
    if name not in known:
        known[name] = any(_differ(name, files) for files in groups)
    return known[name]


@lru_cache(maxsize=16)
def _compared(identities: Hashable) -> dict[Hashable, bool]:
    """A cache of which variables differ: a service plans the same files at each new option."""
    return {}


def _differ(name: Hashable, files: Sequence[Member]) -> bool:
    """It holds one slab of two files at a time, and stops at the first difference."""
    parts = [one.dataset.variables[name] for one in files]
    are_alike = len({*map(packing_of, parts)}) == 1
    if are_alike and all(one._in_memory for one in parts):
        return not all(_are_equal(parts[0].data, one.data) for one in parts)
    exprs = [(stored if are_alike else decoding.as_floats)(name, one) for one in parts]
    coarsest = max((next(one.leaves()) for one in exprs), key=lambda one: one.unit_bytes)
    if parts[0].size > _MOST_CELLS or coarsest.unit_bytes > _MOST_CHUNK_BYTES:
        return True
    for box in slabs(whole(parts[0].shape), tuple(coarsest.read_unit.values()), _SLAB_CELLS):
        ours = None
        for file, expr in zip(files, exprs, strict=True):
            with in_file(file.name):
                theirs = read_box(expr, box)
            if ours is not None and not _are_equal(ours, theirs):
                return True
            ours = theirs
    return False


def _are_equal(ours: Array, theirs: Array) -> bool:
    """Plain equality is several times quicker, but false for NaN."""
    return np.array_equal(ours, theirs) or bool(
        np.all((ours == theirs) | ((ours != ours) & (theirs != theirs)))
    )
