"""Files that follow one another along a dimension, read as one dataset."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

import cftime
import numpy as np
import xarray as xr

from xpool.errors import TooLargeError, listed
from xpool.formats.joining import joined, repeated
from xpool.formats.variables import check_labels, loaded_bytes
from xpool.labels.attributes import without
from xpool.labels.roles import find_bounds, find_data, find_grid_mappings, text
from xpool.recipe import evaluate, stored
from xpool_kernels import PoolingError

_SAMPLE = 128
_FEW_LABELS = 256
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}


class _File(NamedTuple):
    name: str
    dataset: xr.Dataset


def join_files(named: Iterable[tuple[str, xr.Dataset]]) -> xr.Dataset:
    """Given files that are opened one by one, it holds their common coordinates only once."""
    files = _gathered(named)
    if len(files) == 1:
        return files[0].dataset
    for file in files[1:]:
        if odd := set(file.dataset.variables) ^ set(files[0].dataset.variables):
            raise _unlike(files[0], file, f"only one has {listed(sorted(odd, key=str))}")
    files = [_File(name, _with_times_of(dataset, files[0].dataset)) for name, dataset in files]
    dim, files = _in_order(files)
    for file in files[1:]:
        _check_alike(files[0], file, dim)

    first = files[0].dataset
    variables = dict(first.variables)
    for name in (name for name, one in first.variables.items() if dim in one.dims):
        variables[name] = joined(name, [file.dataset.variables[name] for file in files], dim)
    for name in _varying(files, dim):
        parts = [repeated(name, one.variables[name], dim, one.sizes[dim]) for _, one in files]
        variables[name] = joined(name, parts, dim)
    series = xr.Dataset(variables, attrs=without(first.attrs, "time_coverage_end")).set_coords(
        list(first.coords)
    )
    series.encoding = first.encoding
    return series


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
    labels = [name for name, one in first.coords.items() if name in first.indexes or not one.ndim]
    differing = [
        name
        for name in labels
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
    return "file", [
        _File(
            name,
            _with_new_dim(dataset, "file", xr.Variable((), np.array(PurePath(name).name, object))),
        )
        for name, dataset in files
    ]


def _with_new_dim(dataset: xr.Dataset, dim: Hashable, label: xr.Variable) -> xr.Dataset:
    return dataset.drop_vars([dim], errors="ignore").assign_coords(
        {dim: ((dim,), label.to_numpy()[None], label.attrs)}
    )


def _varying(files: Sequence[_File], dim: Hashable) -> list[Hashable]:
    """The variables that lack the dimension, but that one file cannot give for all."""
    first = files[0].dataset
    data, fixed = find_data(first), {*first.indexes, *find_grid_mappings(first)}
    planes = [first.variables[name] for name in data if first.variables[name].ndim >= 2]
    snapshots = not any(dim in one.dims for one in planes)

    def differs(name: Hashable) -> bool:
        samples = (_sample(name, file.dataset.variables[name]) for file in files)
        ours = next(samples)
        return not all(ours.equals(theirs) for theirs in samples)

    return [
        name
        for name, one in first.variables.items()
        if dim not in one.dims and name not in fixed
        if (snapshots and name in data) or differs(name)
    ]


def _sample(name: Hashable, variable: xr.Variable) -> xr.Variable:
    """The middle of a variable: planning must not read whole fields from every file."""
    recipe = stored(name, variable)
    reach = {dim: _SAMPLE // 2 if dim in recipe.dims[-3:] else 1 for dim in recipe.dims}
    middle = {
        dim: range(max(size // 2 - reach[dim], 0), min(size // 2 + reach[dim], size))
        for dim, size in recipe.sizes.items()
    }
    return xr.Variable(variable.dims, evaluate(recipe, middle))


def _with_times_of(dataset: xr.Dataset, first: xr.Dataset) -> xr.Dataset:
    """Monthly files often count days from the start of their own month."""
    dataset, bounds = dataset.copy(), find_bounds(dataset)
    for name, variable in list(dataset.variables.items()):
        units, wanted = variable.attrs.get("units"), first.variables[name].attrs.get("units")
        if name in bounds.values() or not (" since " in str(units) and units != wanted):
            continue
        calendar = _calendar(variable)
        for one in (name, *([bounds[name]] if name in bounds else [])):
            source = dataset.variables[one]
            try:
                with warnings.catch_warnings(action="ignore"):
                    dates = cftime.num2date(source.to_numpy(), units, calendar)
                    values = np.asarray(cftime.date2num(dates, wanted, calendar))
            except (ValueError, TypeError, AttributeError) as error:
                raise PoolingError(
                    f"The files give {str(name)!r} in {units!r} and in {wanted!r}, and one cannot "
                    "be converted to the other. Give them the same units."
                ) from error
            attrs = source.attrs | ({"units": wanted} if "units" in source.attrs else {})
            dataset = dataset.assign({one: (source.dims, values, attrs)})
    return dataset


def _check_alike(first: _File, other: _File, dim: Hashable) -> None:
    for name, ours in first.dataset.variables.items():
        theirs = other.dataset.variables[name]
        if ours.dims != theirs.dims or {**ours.sizes, dim: 0} != {**theirs.sizes, dim: 0}:
            raise _unlike(
                first, other, f"{str(name)!r} is {dict(ours.sizes)} and {dict(theirs.sizes)}"
            )
        if _calendar(ours) != _calendar(theirs):
            raise _unlike(first, other, f"{str(name)!r} has another calendar in each")
        keys = ["units"]
        if name in find_grid_mappings(first.dataset):
            # Pieces of one raster each have their own origin.
            keys += ["crs_wkt"] + ["GeoTransform"] * (dim not in ("x", "y"))
        for key in keys:
            if str(ours.attrs.get(key)) != str(theirs.attrs.get(key)):
                raise _unlike(first, other, f"{str(name)!r} has another {key} in each")


def _calendar(variable: xr.Variable) -> str:
    name = text(variable.attrs, "calendar") or "standard"
    return _CALENDARS.get(name, name)


def _unlike(one: _File, other: _File, reason: str) -> PoolingError:
    return PoolingError(
        f"{one.name!r} and {other.name!r} do not follow one another: {reason}. "
        "Name only files of one series."
    )
