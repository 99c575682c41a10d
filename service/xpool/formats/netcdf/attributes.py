"""The attributes of an HDF5 object, through h5py's low-level calls, which are thrice as quick."""

from contextlib import suppress
from typing import Any

import h5py
import numpy as np
from h5py import h5, h5a, h5p, h5t

from xpool.formats.netcdf.groups import attribute, is_reserved
from xpool_kernels.dtypes import DType

_TYPES: dict[bytes, tuple[DType, Any]] = {}
_MOST_TYPES = 4096


class Attributes:
    """Those of one group or dataset, which are read when they are asked for."""

    def __init__(self, node: Any) -> None:
        self._id = node
        is_ordered = node.get_create_plist().get_attr_creation_order() & h5p.CRT_ORDER_TRACKED
        order = h5.INDEX_CRT_ORDER if is_ordered else h5.INDEX_NAME
        self._names: list[bytes] = []
        h5a.iterate(node, self._names.append, index_type=order)

    def get(self, name: bytes) -> Any:
        """An array, or None if there is none of that name, or it is of a type that NumPy lacks."""
        if name in self._names:
            with suppress(OSError, TypeError):
                one = h5a.open(self._id, name)
                (dtype, held_as), shape = _types(one.get_type()), one.shape
                values = np.zeros(0 if shape is None else shape, dtype)
                if shape is not None:
                    one.read(values, held_as)
                return values
        return None

    def text(self, name: bytes) -> str:
        return "" if (values := self.get(name)) is None else str(attribute(values))

    def public(self) -> dict[str, Any]:
        """As the netCDF library gives them."""
        names = {name.decode(errors="replace"): name for name in self._names}
        found = {key: self.get(name) for key, name in names.items() if not is_reserved(key)}
        return {
            key: attribute(values)
            for key, values in found.items()
            if values is not None and is_plain(values.dtype)
        }


def is_plain(dtype: DType) -> bool:
    return dtype.kind in "biufc" or h5py.check_string_dtype(dtype) is not None


def _types(stored: Any) -> tuple[DType, Any]:
    """NumPy's type for a stored one, and HDF5's for that. Making them takes longer than a read."""
    if (found := _TYPES.get(key := stored.encode())) is None:
        found = stored.dtype, h5t.py_create(stored.dtype)
        if len(_TYPES) < _MOST_TYPES:
            _TYPES[key] = found
    return found
