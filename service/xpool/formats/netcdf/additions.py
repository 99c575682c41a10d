"""Variables, steps and attributes that a NetCDF result has gained.

A result's outline is kept in HDF5's comment on the root group. NetCDF does not show it, so it
stays with a file that is changed in place, and is not copied into one that is derived from it.
"""

from contextlib import suppress
from hashlib import sha256
from math import prod
from typing import Any

import h5py
import numpy as np

from xpool.formats.netcdf.hdf5 import opened
from xpool.labels.attributes import own_steps
from xpool.storage.faults import storage_faults
from xpool.storage.files import File
from xpool.storage.paths import StoragePath

_PREFIX = b"written-by-xpool "
_REFERENCES = ("DIMENSION_LIST", "REFERENCE_LIST")


def mark(root: Any) -> None:
    root.id.set_comment(b".", _outline(root))


def in_netcdf(file: File, new: StoragePath | None) -> str | None:
    # A damaged file may be replaced, but not one that is only out of reach.
    with suppress(OSError, RuntimeError, KeyError), storage_faults(), opened(file) as (root, _):
        if (comment := root.id.get_comment(b".")).startswith(_PREFIX):
            return None if comment == _outline(root) else "variables, steps or attributes"
        if own_steps(root.attrs):
            return _defined_late(root) or (_beyond(root, new) if new else None)
    return None


def _members(root: Any) -> dict[str, Any]:
    """None stands for a link, which may lead to another file."""
    return {
        name: root[name] if isinstance(root.get(name, getlink=True), h5py.HardLink) else None
        for name in root
    }


def _outline(root: Any) -> bytes:
    facts = [
        (name, getattr(one, "shape", None), _attributes(getattr(one, "attrs", {})))
        for name, one in sorted({"/": root, **_members(root)}.items())
    ]
    return _PREFIX + sha256(ascii(facts).encode()).hexdigest()[:16].encode()


def _attributes(attrs: Any) -> list[Any]:
    return [(key, np.asarray(attrs[key]).tolist()) for key in sorted({*attrs} - {*_REFERENCES})]


def _shapes(root: Any) -> dict[str, tuple[int, ...]]:
    shapes = {name: getattr(one, "shape", None) or () for name, one in _members(root).items()}
    return {name: shape for name, shape in shapes.items() if len(shape) >= 2}


def _beyond(root: Any, new: StoragePath) -> str | None:
    """What the file has and the new result lacks. xarray appends by writing a file anew."""
    with opened(File.at(new)) as (new_root, _):
        held, coming = _shapes(root), _shapes(new_root)
    if not held.keys() >= coming.keys():
        return None
    for name, shape in held.items():
        if name not in coming or prod(shape[:-2]) > prod(coming[name][:-2]):
            return f"steps or variables, such as {name!r}, that the new result lacks"
    return None


def _defined_late(root: Any) -> str | None:
    """For a result without the comment. xpool defines every variable before it adds chunks."""
    members = {name: one for name, one in _members(root).items() if one is not None}
    ends = [
        one.id.get_chunk_info(count - 1).byte_offset
        for one in members.values()
        if len(getattr(one, "chunks", None) or ()) >= 2 and (count := one.id.get_num_chunks())
    ]
    starts = {name: h5py.h5o.get_info(one.id).addr for name, one in members.items()}
    late = (name for name in starts if ends and starts[name] > min(ends))
    return next((f"{name!r} or was saved by another program" for name in late), None)
