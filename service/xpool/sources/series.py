"""Many files read as one dataset: a series, a mosaic of tiles, or a series of mosaics."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from xpool.formats.variables import indexed, unindexed
from xpool.labels.attributes import Attributes, without
from xpool.labels.roles import find_bounds, find_data, find_grid_mappings
from xpool.sources import holes, mosaics, ordering
from xpool.sources.archive import Archive
from xpool.sources.attributes import shared_attributes, shared_encoding
from xpool.sources.members import gathered, with_common_units
from xpool_kernels import PoolingError


def join_files(
    named: Iterable[tuple[str, xr.Dataset]], wanted: Collection[str] = (), along: str | None = None
) -> xr.Dataset:
    """Variables that ``wanted`` leaves unused are not compared, and must not be read.

    A scalar coordinate that is named ``along`` becomes a dimension even in one file. The encoding
    then has each file's ``spans`` along it, by the ``path`` in the file's own encoding.
    """
    given = gathered(named)
    first = given[0].dataset
    is_snapshot = along in first.coords and not first.variables[along].ndim
    if len(given) == 1 and not is_snapshot:
        return _with_spans(indexed(first), Archive(given, {}, []), along)
    files = with_common_units(given)
    first, dims = files[0].dataset, ordering.differing_dims(files)
    dims = [along, *dims] if is_snapshot and along not in dims else dims
    used = used_variables(first, wanted)
    tiled = [dim for dim in dims if mosaics.is_horizontal(first, dim)]
    try:
        layouts = {
            dim: (mosaics.on_grid if dim in tiled else ordering.by_labels)(files, dim)
            for dim in dims
        }
    except PoolingError:
        # Another CRS or calendar is the better reason.
        shared_attributes(files, used, are_tiles=bool(tiled))
        raise
    archive = Archive.in_order(files, layouts or ordering.in_given_order(files), tiled)
    return _with_spans(_as_dataset(archive, used), archive, along)


def _with_spans(whole: xr.Dataset, archive: Archive, dim: str | None) -> xr.Dataset:
    if dim in whole.dims:
        paths = [one.dataset.encoding["path"] for one in archive.files]
        everything = [slice(0, whole.sizes[dim])] * len(paths)
        spans = archive.layouts[dim].spans if dim in archive.layouts else everything
        whole.encoding["spans"] = dict(zip(paths, spans, strict=True))
    return whole


def used_variables(dataset: xr.Dataset, wanted: Collection[str]) -> list[Hashable]:
    """All that a job on the wanted variables may read. If none of them is there, that is all."""
    if not any(name in dataset.variables for name in wanted):
        return list(dataset.variables)
    # Such as the terms of a formula, or cell areas.
    mentioned = {
        word
        for variable in dataset.variables.values()
        for value in variable.attrs.values()
        if isinstance(value, str)
        for word in re.split(r"[\s,]+", value)
    }
    unused = {*find_data(dataset)} - {*wanted} - mentioned - {*find_bounds(dataset).values()}
    return [name for name in dataset.variables if name not in unused]


def _as_dataset(archive: Archive, used: Collection[Hashable]) -> xr.Dataset:
    first, encoding = archive.files[0].dataset, shared_encoding(archive.files)
    own_dims = {name: archive.dims_of(name) for name in first.variables}
    attrs = shared_attributes(archive.files, used, are_tiles=bool(archive.tiled))
    encoding["warnings"] += holes.check_places(archive)
    labels = {dim: one.labels for dim, one in archive.layouts.items() if one.labels is not None}
    data, compared = find_data(first), {*used} - find_grid_mappings(first) - {*first.dims}
    compared -= {name for name, one in first.variables.items() if "follows_axes" in one.encoding}
    of_fields = {dim for name in data if own_dims[name][1:] for dim in own_dims[name]}
    variables: dict[Hashable, xr.Variable] = {}
    for name, dims in own_dims.items():
        lacking = [dim for dim in archive.stacked if dim not in dims]
        # Fields that all lack a dimension are snapshots along it.
        gained = [dim for dim in lacking if name in data and dim not in of_fields]
        if name in compared - {*labels}:
            constant = [] if {*archive.tiled} & {*dims} else [*archive.tiled]
            if constant and archive.varies(name, constant):
                encoding["warnings"].append(f"Left out {str(name)!r} (it differs between tiles).")
                continue
            for dim in (dim for dim in lacking if dim not in gained):
                (gained if archive.varies(name, [*constant, dim]) else constant).append(dim)
        dims = (*(dim for dim in lacking if dim in gained), *dims)
        variable = variables[name] = labels[name] if name in labels else archive.join(name, dims)
        # Those that decoding has used up.
        variable.attrs = without(attrs[name], *first.variables[name].attrs.keys() - variable.attrs)
    added = {dim: one for dim, one in labels.items() if dim not in variables}
    variables |= (added := added | _band_names(archive, attrs))
    whole = unindexed(variables, variables.keys() & {*first.coords, *added}, attrs[None], encoding)
    if spans := {dim: archive.layouts[dim].spans[0] for dim in archive.tiled}:
        whole = mosaics.with_place(whole, archive.files[0], spans)
    for dim in archive.stacked:
        holes.note_time(whole, archive, dim)
    return indexed(whole)


def _band_names(
    archive: Archive, shared: Mapping[Hashable, Attributes]
) -> dict[Hashable, xr.Variable]:
    """Names that differ along a series become a coordinate."""
    for name, variable in archive.files[0].dataset.variables.items():
        if "band" not in variable.dims or "band_names" in shared[name] or archive.tiled:
            continue
        rows = [one.dataset.variables[name].attrs.get("band_names", "") for one in archive.files]
        if any(map(len, rows)):
            files = []
            for file, row in zip(archive.files, rows, strict=True):
                names = np.resize(row, file.dataset.sizes["band"]).astype(object)
                files.append(file.replaced({"band_name": xr.Variable("band", names)}))
            dims = [*dict.fromkeys([*archive.stacked, "band"])]
            return {"band_name": replace(archive, files=files).join("band_name", dims)}
    return {}
