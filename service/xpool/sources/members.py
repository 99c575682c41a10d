"""The files of a series or a mosaic, with labels that can be compared."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import cftime
import numpy as np
import xarray as xr

from xpool.errors import TooLargeError, listed
from xpool.formats.joining import packing_of
from xpool.formats.refusals import in_file
from xpool.formats.variables import check_labels, unindexed
from xpool.labels import decoding
from xpool.labels.attributes import without
from xpool.labels.roles import find_bounds
from xpool.labels.times import calendar_name
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_FEW_BYTES = 1024


class Member(NamedTuple):
    """One opened file, with the name to show for it."""

    name: str
    dataset: xr.Dataset

    def labels(self, name: Hashable) -> Array:
        return np.atleast_1d(self.dataset.variables[name].data)

    def key(self, name: Hashable) -> Hashable:
        """Equal for files that have the same labels of that name."""
        values = self.labels(name)
        if isinstance(values.base, bytes):  # As `gathered` leaves long ones.
            return values.base
        return (*values.tolist(),) if values.dtype.kind in "SUO" else values.tobytes()

    def replaced(self, variables: Mapping[Hashable, xr.Variable]) -> "Member":
        old = self.dataset
        new = unindexed({**old.variables, **variables}, old.coords, old.attrs, old.encoding)
        return Member(self.name, new)


def unlike(one: Member, other: Member, reason: str) -> PoolingError:
    return PoolingError(
        f"{one.name!r} and {other.name!r} cannot be joined: {reason}. "
        "Name only files of one series or one mosaic."
    )


def gathered(named: Iterable[tuple[str, xr.Dataset]]) -> list[Member]:
    """Given files that are opened one by one, it holds their common labels only once."""
    files: list[Member] = []
    known: dict[bytes, bytes] = {}
    held = 0
    for name, dataset in named:
        if files and (odd := {*dataset.variables} ^ {*files[0].dataset.variables}):
            reason = f"only one has {listed(sorted(odd, key=str))}"
            raise unlike(files[0], Member(name, dataset), reason)
        for one in dataset.variables.values():
            if one._in_memory and one.data.nbytes > _FEW_BYTES and one.dtype.kind in "iuf":
                shared = known.setdefault(data := one.data.tobytes(), data)
                held += len(data) if shared is data else 0
                if not isinstance(one, xr.IndexVariable):
                    one.data = np.ndarray(one.shape, one.dtype, shared)
        try:
            check_labels(held)
        except TooLargeError as error:
            raise TooLargeError(f"Cannot read the series of {name!r}: {error}") from error
        files.append(Member(name, dataset))
    return files


def label_names(dataset: xr.Dataset) -> list[Hashable]:
    """The coordinates that can place a file: those of its dimensions, and its scalar ones."""
    variables = dataset.variables
    return [name for name in dataset.coords if variables[name].dims in ((name,), ())]


def with_common_units(files: Sequence[Member]) -> Sequence[Member]:
    """Files are placed by their labels, which each may pack, or count from a day of its own."""
    first = files[0].dataset
    bounds = find_bounds(first)
    dated = [n for n, one in first.variables.items() if " since " in str(one.attrs.get("units"))]
    dated = [name for name in dated if name not in bounds.values()]
    files = [_with_times_of(file, files[0], dated, bounds) for file in files]
    packed = [
        name
        for name in label_names(first)
        if len({packing_of(file.dataset.variables[name]) for file in files}) > 1
    ]
    if not packed:
        return files
    return [file.replaced({name: _as_floats(file, name) for name in packed}) for file in files]


def _as_floats(file: Member, name: Hashable) -> xr.Variable:
    variable = _unpacked(file, name)
    return variable.astype(float) if variable.dtype.kind in "iuf" else variable


def _unpacked(file: Member, name: Hashable) -> xr.Variable:
    variable = file.dataset.variables[name]
    with in_file(file.name):
        values = decoding.read_values(name, variable)
    return xr.Variable(variable.dims, values, without(variable.attrs, *decoding.ATTRIBUTES))


def _with_times_of(
    file: Member, first: Member, dated: Sequence[Hashable], bounds: Mapping[Hashable, Hashable]
) -> Member:
    changed = {}
    for name in dated:
        ours, theirs = (one.dataset.variables[name].attrs for one in (first, file))
        if (units := str(theirs.get("units"))) == (wanted := ours["units"]):
            continue
        for one in (name, *([bounds[name]] if name in bounds else [])):
            source = _unpacked(file, one)
            try:
                values = _converted(source.data, units, wanted, calendar_name(theirs))
            except (ValueError, TypeError, AttributeError) as error:
                reason = f"they give {str(name)!r} in {wanted!r} and in {units!r}"
                raise unlike(first, file, f"{reason}, which cannot be converted") from error
            attrs = source.attrs | ({"units": wanted} if "units" in source.attrs else {})
            changed[one] = xr.Variable(source.dims, values, attrs)
    return file.replaced(changed) if changed else file


def _converted(times: Array, units: Any, wanted: Any, calendar: str) -> Array:
    missing = times != times
    with warnings.catch_warnings(action="ignore"):
        dates = cftime.num2date(np.where(missing, 0, times), units, calendar)
        values = np.asarray(cftime.date2num(dates, wanted, calendar))
    return np.where(missing, np.nan, values) if missing.any() else values
