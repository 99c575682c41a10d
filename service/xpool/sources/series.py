"""Files that follow one another along a dimension, read as one dataset."""

import re
import warnings
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

import cftime
import numpy as np
import xarray as xr

from xpool.boxes import MIB, slabs, whole
from xpool.errors import TooLargeError, listed
from xpool.formats.variables import check_labels, loaded_bytes
from xpool.graph.derived import read_box
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import stored
from xpool.labels import decoding
from xpool.labels.attributes import without
from xpool.labels.roles import find_bounds, find_data, find_grid_mappings
from xpool.sources import series_labels
from xpool.sources.joining import joined, repeated
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_SLAB_CELLS = 2 * MIB
# A few bytes of metadata can declare any size. What is larger is kept for each file, unread.
_MOST_CELLS, _MOST_CHUNK_BYTES = 2**30, 256 * MIB
_FEW_LABELS = 256


class _File(NamedTuple):
    """One opened file of a series, with the name to show for it."""

    name: str
    dataset: xr.Dataset


def join_files(named: Iterable[tuple[str, xr.Dataset]], wanted: Collection[str] = ()) -> xr.Dataset:
    """Given files that are opened one by one, it holds their common coordinates only once.

    Variables that ``wanted`` leaves unused are not compared, and must not be read.
    """
    files = _gathered(named)
    if len(files) == 1:
        return files[0].dataset
    for file in files[1:]:
        if odd := set(file.dataset.variables) ^ set(files[0].dataset.variables):
            raise _unlike(files[0], file, f"only one has {listed(sorted(odd, key=str))}")
    files = [_File(name, _with_times_of(dataset, files[0].dataset)) for name, dataset in files]
    dim, files = _in_order(_with_labels_unpacked(files))
    first, datasets = files[0].dataset, [file.dataset for file in files]
    used = used_variables(first, wanted)
    for file in files[1:]:
        _check_alike(files[0], file, dim, used)

    variables = dict(first.copy().variables)
    for name in (name for name, one in first.variables.items() if dim in one.dims):
        variables[name] = joined(name, [one.variables[name] for one in datasets], dim)
    for name in _varying(datasets, dim, used):
        parts = [repeated(name, one.variables[name], dim, one.sizes[dim]) for one in datasets]
        variables[name] = joined(name, parts, dim)
    series = xr.Dataset(variables).set_coords(list(first.coords))
    return series_labels.with_shared_labels(series, datasets, dim)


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


def _gathered(named: Iterable[tuple[str, xr.Dataset]]) -> list[_File]:
    files: list[_File] = []
    held = 0
    for name, dataset in named:
        common = files[0].dataset.variables if files else {}
        for dim in list(dataset.xindexes):
            labels = dataset.variables[dim]
            if labels.size > _FEW_LABELS and dim in common and labels.identical(common[dim]):
                index = {dim: files[0].dataset.xindexes[dim]}
                dataset = dataset.assign_coords(xr.Coordinates({dim: common[dim]}, index))
            else:
                held += loaded_bytes(dim, labels)
        try:
            check_labels(held)
        except TooLargeError as error:
            raise TooLargeError(f"Cannot read the series of {name!r}: {error}") from error
        files.append(_File(name, dataset))
    return files


def _in_order(files: list[_File]) -> tuple[Hashable, list[_File]]:
    """The dimension along which the files differ, and the files in its order."""
    first = files[0].dataset
    differing = [
        name
        for name in _labels(first)
        if any(not first.variables[name].equals(file.dataset.variables[name]) for file in files)
    ]
    along = [name for name in differing if name in first.indexes] or differing[:1]
    if len(along) > 1:
        raise PoolingError(
            f"The files differ along {listed(along)}, but can be joined along only one dimension. "
            "Pool them in separate jobs, or merge them first."
        )
    if not along:
        return _in_given_order(files)
    dim = along[0]
    if dim not in first.dims:
        files = [
            _File(name, _with_new_dim(dataset, dim, dataset.variables[dim]))
            for name, dataset in files
        ]
    indexes = [file.dataset.indexes[dim] for file in files]
    if indexes[0].dtype.kind not in "iufmM":
        return dim, files
    falls = any(len(index) > 1 and index[0] > index[-1] for index in indexes)
    files = sorted(
        (f for f in files if f.dataset.sizes[dim]),
        key=lambda f: f.dataset.indexes[dim][0],
        reverse=falls,
    )
    for earlier, later in pairwise(files):
        last, following = earlier.dataset.indexes[dim][-1], later.dataset.indexes[dim][0]
        if last <= following if falls else last >= following:
            raise _unlike(earlier, later, f"they overlap along {str(dim)!r}")
    return dim, files


def _in_given_order(files: list[_File]) -> tuple[Hashable, list[_File]]:
    """No label tells the files apart."""
    first = files[0].dataset
    candidates = (*sorted(first.encoding.get("unlimited_dims", ())), "batch", "time", "Time")
    for dim in (dim for dim in candidates if dim in first.dims):
        if dim in first.indexes:
            raise _unlike(files[0], files[1], f"they overlap along {dim!r}")
        return dim, files
    labelled = []
    for name, dataset in files:
        label = xr.Variable((), np.array(PurePath(name).name, object))
        labelled.append(_File(name, _with_new_dim(dataset, "file", label)))
    return "file", labelled


def _with_new_dim(dataset: xr.Dataset, dim: Hashable, label: xr.Variable) -> xr.Dataset:
    return dataset.drop_vars([dim], errors="ignore").assign_coords(
        {dim: ((dim,), label.to_numpy()[None], label.attrs)}
    )


def _varying(
    datasets: Sequence[xr.Dataset], dim: Hashable, used: Collection[Hashable]
) -> list[Hashable]:
    """The variables that lack the dimension, but that one file cannot give for all."""
    first = datasets[0]
    data, fixed = find_data(first), {*first.indexes, *find_grid_mappings(first)}
    planes = [first.variables[name] for name in data if first.variables[name].ndim >= 2]
    snapshots = not any(dim in one.dims for one in planes)
    identities = tuple(one.encoding.get("identity") for one in datasets)
    known = _compared_variables(identities) if all(identities) else {}

    def differs(name: Hashable) -> bool:
        if name not in known:
            known[name] = _differ(name, [one.variables[name] for one in datasets])
        return known[name]

    return [
        name
        for name, one in first.variables.items()
        if dim not in one.dims and name not in fixed
        if (snapshots and name in data) or (name in used and differs(name))
    ]


@lru_cache(maxsize=16)
def _compared_variables(identities: Hashable) -> dict[Hashable, bool]:
    """A cache of which variables differ: a service plans the same files at each new option."""
    return {}


def _differ(name: Hashable, parts: Sequence[xr.Variable]) -> bool:
    """It holds one slab of two files at a time, and stops at the first difference."""
    as_expr = stored if _are_stored_alike(parts) else decoding.as_floats
    first, *others = (as_expr(name, one) for one in parts)
    coarsest = max((next(one.leaves()) for one in (first, *others)), key=lambda one: one.unit_bytes)
    if parts[0].size > _MOST_CELLS or coarsest.unit_bytes > _MOST_CHUNK_BYTES:
        return True
    for box in slabs(whole(first.shape), tuple(coarsest.read_unit.values()), _SLAB_CELLS):
        ours = read_box(first, box)
        if not all(_are_equal(ours, read_box(other, box)) for other in others):
            return True
    return False


def _are_stored_alike(parts: Sequence[xr.Variable]) -> bool:
    first = parts[0]
    return all(
        one.dtype == first.dtype
        and not series_labels.differing(first.attrs, one.attrs) & {*decoding.ATTRIBUTES}
        for one in parts
    )


def _are_equal(ours: Array, theirs: Array) -> bool:
    """Plain equality is several times quicker, but false for NaN."""
    return np.array_equal(ours, theirs) or bool(
        ((ours == theirs) | ((ours != ours) & (theirs != theirs))).all()
    )


def _with_labels_unpacked(files: list[_File]) -> list[_File]:
    """Files are ordered by their coordinates, which each may pack in its own way."""
    names = [
        name
        for name in _labels(files[0].dataset)
        if not _are_stored_alike([file.dataset.variables[name] for file in files])
    ]
    if not names:
        return files
    return [
        _File(file, one.assign_coords({n: _unpacked(n, one.variables[n]) for n in names}))
        for file, one in files
    ]


def _labels(dataset: xr.Dataset) -> list[Hashable]:
    return [name for name, one in dataset.coords.items() if name in dataset.indexes or not one.ndim]


def _unpacked(name: Hashable, variable: xr.Variable) -> xr.Variable:
    expr = decoding.as_floats(name, variable)
    attrs = without(variable.attrs, *decoding.ATTRIBUTES)
    return xr.Variable(variable.dims, evaluate(expr, expr.whole), attrs)


def _with_times_of(dataset: xr.Dataset, first: xr.Dataset) -> xr.Dataset:
    """Monthly files often count days from the start of their own month."""
    dataset, bounds = dataset.copy(), find_bounds(dataset)
    for name, variable in list(dataset.variables.items()):
        units, wanted = variable.attrs.get("units"), first.variables[name].attrs.get("units")
        if name in bounds.values() or not (" since " in str(units) and units != wanted):
            continue
        calendar = series_labels.calendar(variable.attrs)
        for one in (name, *([bounds[name]] if name in bounds else [])):
            source = _unpacked(one, dataset.variables[one])
            try:
                with warnings.catch_warnings(action="ignore"):
                    values = _converted(source.to_numpy(), units, wanted, calendar)
            except (ValueError, TypeError, AttributeError) as error:
                raise PoolingError(
                    f"The files give {str(name)!r} in {units!r} and in {wanted!r}, and one cannot "
                    "be converted to the other. Give them the same units."
                ) from error
            attrs = source.attrs | ({"units": wanted} if "units" in source.attrs else {})
            dataset = dataset.assign({one: (source.dims, values, attrs)})
    return dataset


def _converted(times: Array, units: Any, wanted: Any, calendar: str) -> Array:
    missing = times != times
    dates = cftime.num2date(np.where(missing, 0, times), units, calendar)
    values = np.asarray(cftime.date2num(dates, wanted, calendar))
    return np.where(missing, np.nan, values) if missing.any() else values


def _check_alike(first: _File, other: _File, dim: Hashable, used: Collection[Hashable]) -> None:
    for name, ours in first.dataset.variables.items():
        theirs = other.dataset.variables[name]
        if ours.dims != theirs.dims or {**ours.sizes, dim: 0} != {**theirs.sizes, dim: 0}:
            raise _unlike(
                first, other, f"{str(name)!r} is {dict(ours.sizes)} and {dict(theirs.sizes)}"
            )
    if conflict := series_labels.find_conflict(first.dataset, other.dataset, dim, used):
        raise _unlike(first, other, conflict)


def _unlike(one: _File, other: _File, reason: str) -> PoolingError:
    return PoolingError(
        f"{one.name!r} and {other.name!r} do not follow one another: {reason}. "
        "Name only files of one series."
    )
