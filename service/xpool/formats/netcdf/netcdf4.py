"""Reading NetCDF4, and any other HDF5 file, through h5py, which can read from an object store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Any, NamedTuple

import h5py
import numpy as np
import xarray as xr

from xpool.boxes import chunk_counts
from xpool.formats.netcdf import hdf5
from xpool.formats.netcdf.groups import (
    NOT_A_COORDINATE,
    NetcdfGroup,
    as_dataset,
    attribute,
    is_reserved,
    mark_unwritten,
)
from xpool.graph.derived import on_demand
from xpool.labels.fills import is_sentinel, netcdf_default
from xpool.labels.kinds import enumeration
from xpool.storage.files import POINTS_ELSEWHERE, File
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import DType

_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


@dataclass(eq=False)
class _Dimension:
    """A NetCDF dimension. An unlimited one is as long as its longest variable."""

    name: str
    size: int
    is_unlimited: bool


class _Member(NamedTuple):
    """An HDF5 dataset that is to become a variable of a group."""

    group: NetcdfGroup
    name: str
    path: str
    dataset: Any


def read(file: File, group: str | None) -> xr.Dataset:
    with hdf5.opened(file) as (root, _):
        _check_links(root)
        builder = _TreeBuilder(file)
        top = builder.walk(root["/"], "", None)
        builder.add_variables()
    return as_dataset(top, group)


def _check_links(root: Any) -> None:
    """Before any is followed: a soft link can lead through an external one."""

    def external(name: bytes, link: Any) -> bytes | None:
        return None if link.type in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT) else name

    if name := root.id.links.visit(external, info=True):
        raise PoolingError(
            f"{attribute(name)!r} is an external link, which reads another file. {POINTS_ELSEWHERE}"
        )


class _TreeBuilder:
    """Makes NetCDF groups of HDF5's. Variables come last, once all dimensions are known."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._members: list[_Member] = []
        self._groups: dict[Any, NetcdfGroup | None] = {}
        self._scales: dict[Any, _Dimension] = {}
        self._numbered: dict[int, _Dimension] = {}
        self._in_group: dict[NetcdfGroup, list[_Dimension]] = {}
        self._phony = count()

    def walk(self, node: Any, path: str, parent: NetcdfGroup | None) -> NetcdfGroup:
        group = NetcdfGroup(_attributes(node), parent)
        self._groups[node.id] = None  # So that a link back up to it is not followed.
        for name in node:
            member = node.get(name)
            if isinstance(member, h5py.Dataset):
                self._note(_Member(group, name, f"{path}/{name}", member))
            elif isinstance(member, h5py.Group):
                if member.id not in self._groups:
                    self.walk(member, f"{path}/{name}", group)
                if inner := self._groups[member.id]:
                    group.groups[name] = inner
        self._groups[node.id] = group
        return group

    def add_variables(self) -> None:
        found = [(one, self._dimensions(one)) for one in self._members]
        for one, dims in found:
            for dim, size in zip(dims, one.dataset.shape, strict=True):
                if dim.is_unlimited:
                    dim.size = max(dim.size, size)
        for (group, name, path, dataset), dims in found:
            shape = [
                dim.size if dim.is_unlimited else size
                for dim, size in zip(dims, dataset.shape, strict=True)
            ]
            if (dtype := _plain_type(dataset.dtype)) is None:
                group.left_out.append(name)
                continue
            reader = hdf5.reader(self._file, dataset, path, shape, dtype)
            group.unlimited |= {dim.name for dim in dims if dim.is_unlimited}
            attrs = enumeration(dataset.dtype) | _attributes(dataset)
            names = [dim.name for dim in dims]
            variable = on_demand(reader, names, shape, dtype, attrs, dataset.chunks)
            mark_unwritten(variable, _unwritten(dataset, shape))
            group.variables[name.removeprefix(NOT_A_COORDINATE)] = variable

    def _note(self, one: _Member) -> None:
        dataset, attrs = one.dataset, one.dataset.attrs
        hdf5.check_own_cells(dataset, one.path)
        if dataset.shape is None:
            return
        if dataset.shape and _text(attrs, "CLASS") == "DIMENSION_SCALE":
            dim = _Dimension(one.name, dataset.shape[0], dataset.maxshape[0] is None)
            self._scales.setdefault(dataset.id, dim)
            self._in_group.setdefault(one.group, []).append(dim)
            if "_Netcdf4Dimid" in attrs:
                self._numbered[int(attribute(attrs["_Netcdf4Dimid"]))] = dim
            if _text(attrs, "NAME").startswith(_ONLY_A_DIMENSION):
                return
        self._members.append(one)

    def _dimensions(self, one: _Member) -> list[_Dimension]:
        dims: list[_Dimension] = []
        for axis, named in enumerate(self._named(one.dataset)):
            dims.append(named or self._unnamed(one, axis, dims))
        return dims

    def _named(self, dataset: Any) -> Iterator[_Dimension | None]:
        attrs = dataset.attrs
        if "DIMENSION_LIST" in attrs:
            for references in attrs["DIMENSION_LIST"]:
                yield self._scales.get(_target(references, dataset))
        elif dataset.ndim > 1 and "_Netcdf4Coordinates" in attrs:
            yield from map(self._numbered.get, attrs["_Netcdf4Coordinates"].tolist())
        elif dataset.ndim:  # A coordinate is the scale of its own first axis.
            yield self._scales.get(dataset.id)
            yield from [None] * (dataset.ndim - 1)

    def _unnamed(self, one: _Member, axis: int, taken: list[_Dimension]) -> _Dimension:
        """Like the netCDF library: the group's first free dimension of that size, or a new one."""
        size, dims = one.dataset.shape[axis], self._in_group.setdefault(one.group, [])
        if dim := next((dim for dim in dims if dim.size == size and dim not in taken), None):
            return dim
        dims.append(_Dimension(f"phony_dim_{next(self._phony)}", size, False))
        return dims[-1]


def _target(references: Any, dataset: Any) -> Any:
    """Tools that copy a dataset leave its references pointing at nothing."""
    try:
        return h5py.h5r.dereference(references[-1], dataset.id)
    except (LookupError, ValueError, RuntimeError):
        return None


def _plain_type(dtype: DType) -> DType | None:
    is_text = h5py.check_string_dtype(dtype) is not None
    return np.dtype(dtype.str) if is_text or dtype.kind in "biufc" else None


def _unwritten(dataset: Any, shape: Sequence[int]) -> Any:
    """What marks cells that were never written. Bytes have no value to spare, unless some were."""
    if (default := netcdf_default(dataset.dtype)) is None:
        return None
    fill = default.dtype.type(dataset.fillvalue)
    if default.itemsize > 1:
        return fill if fill == default or is_sentinel(fill) else None
    is_whole = dataset.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED
    if dataset.chunks:
        is_whole = dataset.id.get_num_chunks() >= prod(chunk_counts(shape, dataset.chunks))
    return fill if fill == default and not (is_whole and tuple(shape) == dataset.shape) else None


def _text(attrs: Any, name: str) -> str:
    return str(attribute(attrs[name])) if name in attrs else ""


def _attributes(node: Any) -> dict[str, Any]:
    found, attrs = {}, node.attrs
    for name in attrs:
        try:
            value = None if is_reserved(name) else attrs[name]
        except (OSError, TypeError):  # Of a type that NumPy lacks.
            continue
        if isinstance(value, h5py.Empty):
            value = np.empty(0, value.dtype)
        dtype = getattr(value, "dtype", None)
        if isinstance(value, str) or (dtype is not None and _plain_type(dtype) is not None):
            found[attribute(name)] = attribute(value)
    return found
