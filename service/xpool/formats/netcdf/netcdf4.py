"""Reading NetCDF4, and any other HDF5 file, through h5py, which can read from an object store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from math import prod
from typing import Any, NamedTuple

import h5py
import numpy as np
import xarray as xr

from xpool.boxes import chunk_counts
from xpool.formats.netcdf import hdf5
from xpool.formats.netcdf.attributes import Attributes, is_plain
from xpool.formats.netcdf.groups import (
    NOT_A_COORDINATE,
    NetcdfGroup,
    as_dataset,
    attribute,
    mark_unwritten,
)
from xpool.graph.derived import on_demand
from xpool.labels.fills import is_sentinel, netcdf_default
from xpool.labels.kinds import enumeration
from xpool.storage.files import POINTS_ELSEWHERE, File
from xpool_kernels import PoolingError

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
    attrs: Attributes


def read(file: File, group: str | None) -> xr.Dataset:
    with hdf5.opened(file) as (root, _):
        builder = _TreeBuilder(file, root.id)
        top = builder.walk(h5py.h5g.open(root.id, b"/"), "", None)
        builder.add_variables()
        return as_dataset(top, group)


def _check_links(root: Any) -> None:
    """Of the whole file, since a soft link can lead through an external one."""

    def external(name: bytes, link: Any) -> bytes | None:
        return None if link.type in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT) else name

    if name := root.links.visit(external, info=True):
        raise PoolingError(
            f"{attribute(name)!r} is an external link, which reads another file. {POINTS_ELSEWHERE}"
        )


class _TreeBuilder:
    """Makes NetCDF groups of HDF5's. Variables come last, once all dimensions are known."""

    def __init__(self, file: File, root: Any) -> None:
        self._file = file
        self._check_links = cache(partial(_check_links, root))
        self._members: list[_Member] = []
        self._groups: dict[Any, NetcdfGroup | None] = {}
        self._scales: dict[Any, _Dimension] = {}
        self._numbered: dict[int, _Dimension] = {}
        self._in_group: dict[NetcdfGroup, list[_Dimension]] = {}
        self._phony = count()

    def walk(self, node: Any, path: str, parent: NetcdfGroup | None) -> NetcdfGroup:
        group = NetcdfGroup(Attributes(node).public(), parent)
        self._groups[node] = None  # So that a link back up to it is not followed.
        for link in node:
            name, member = attribute(link), self._follow(node, link)
            if isinstance(member, h5py.h5d.DatasetID):
                dataset = h5py.Dataset(member, readonly=True)
                self._note(_Member(group, name, f"{path}/{name}", dataset, Attributes(member)))
            elif isinstance(member, h5py.h5g.GroupID):
                if member not in self._groups:
                    self.walk(member, f"{path}/{name}", group)
                if inner := self._groups[member]:
                    group.groups[name] = inner
        self._groups[node] = group
        return group

    def add_variables(self) -> None:
        found = [(one, self._dimensions(one)) for one in self._members]
        for one, dims in found:
            for dim, size in zip(dims, one.dataset.shape, strict=True):
                if dim.is_unlimited:
                    dim.size = max(dim.size, size)
        for (group, name, path, dataset, stored_attrs), dims in found:
            shape = [
                dim.size if dim.is_unlimited else size
                for dim, size in zip(dims, dataset.shape, strict=True)
            ]
            if not is_plain(stored_type := dataset.dtype):
                group.left_out.append(name)
                continue
            dtype, names = np.dtype(stored_type.str), [dim.name for dim in dims]
            group.unlimited |= {dim.name for dim in dims if dim.is_unlimited}
            attrs = enumeration(stored_type) | stored_attrs.public()
            is_label = names == [name] or shape[1:] == [2]
            if is_label and (values := hdf5.read_if_small(dataset, shape, dtype)) is not None:
                variable = xr.Variable(names, values, attrs, fastpath=True)
            else:
                reader = hdf5.reader(self._file, dataset, path, shape, dtype)
                variable = on_demand(reader, names, shape, dtype, attrs, dataset.chunks)
            mark_unwritten(variable, _unwritten(dataset, shape) if shape[1:] else None)
            group.variables[name.removeprefix(NOT_A_COORDINATE)] = variable

    def _follow(self, node: Any, link: bytes) -> Any:
        """None for a link to nothing."""
        if node.links.get_info(link).type != h5py.h5l.TYPE_HARD:
            self._check_links()
        try:
            return h5py.h5o.open(node, link)
        except KeyError:
            return None

    def _note(self, one: _Member) -> None:
        dataset, attrs = one.dataset, one.attrs
        hdf5.check_own_cells(dataset, one.path)
        if dataset.shape is None:
            return
        if dataset.shape and attrs.text(b"CLASS") == "DIMENSION_SCALE":
            dim = _Dimension(one.name, dataset.shape[0], dataset.maxshape[0] is None)
            self._scales.setdefault(dataset.id, dim)
            self._in_group.setdefault(one.group, []).append(dim)
            if (number := attrs.get(b"_Netcdf4Dimid")) is not None:
                self._numbered[int(attribute(number))] = dim
            if attrs.text(b"NAME").startswith(_ONLY_A_DIMENSION):
                return
        self._members.append(one)

    def _dimensions(self, one: _Member) -> list[_Dimension]:
        dims: list[_Dimension] = []
        for axis, named in enumerate(self._named(one.dataset, one.attrs)):
            dims.append(named or self._unnamed(one, axis, dims))
        return dims

    def _named(self, dataset: Any, attrs: Attributes) -> Iterator[_Dimension | None]:
        if (scales := attrs.get(b"DIMENSION_LIST")) is not None:
            for references in scales:
                yield self._scales.get(_target(references, dataset))
        elif dataset.ndim > 1 and (numbers := attrs.get(b"_Netcdf4Coordinates")) is not None:
            yield from map(self._numbered.get, numbers.tolist())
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
