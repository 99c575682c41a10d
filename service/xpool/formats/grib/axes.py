"""The dimensions before the grid's: members, dates, steps, levels and a wave spectrum's bins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import xarray as xr

from xpool.formats.grib.attributes import of_coordinate
from xpool.formats.grib.fields import Field

Labels: TypeAlias = dict[str, list[float]]
"""For each axis of a variable, the label of each of its fields."""

_HOUR = 3600


def find_axes(
    variables: Mapping[str, Sequence[Field]],
) -> tuple[dict[str, Labels], dict[str, xr.Variable]]:
    """Each variable's labels, and the coordinates that they make. One value makes a scalar."""
    labels = {name: _labels(fields) for name, fields in variables.items()}
    if is_one_timeline := _is_one_timeline(variables, labels):
        for name, fields in variables.items():
            labels[name]["time"] = [one.time + one.step for one in fields]
            del labels[name]["step"]
    _drop_lone_levels(variables, labels)
    found: dict[str, set[float]] = defaultdict(set)
    for own in labels.values():
        for axis, values in own.items():
            found[axis].update(values)
    coordinates = {axis: _coordinate(axis, values) for axis, values in found.items()}
    if is_one_timeline:
        coordinates["time"].attrs = of_coordinate("valid_time")
    else:
        coordinates["valid_time"] = _valid_times(coordinates["time"], coordinates["step"])
    return labels, coordinates


def _labels(fields: Sequence[Field]) -> Labels:
    labels: Labels = {}
    if any(one.member is not None for one in fields):
        labels["number"] = [one.member or 0 for one in fields]
    labels["time"] = [one.time for one in fields]
    labels["step"] = [one.step / _HOUR for one in fields]
    labels[fields[0].product.level_type] = [one.product.level for one in fields]
    for axis in fields[0].product.spectral:
        labels[axis] = [one.product.spectral[axis] for one in fields]
    return labels


def _is_one_timeline(
    variables: Mapping[str, Sequence[Field]], labels: Mapping[str, Labels]
) -> bool:
    """Whether forecasts follow one another and never overlap, as those of a reanalysis do."""
    for axis in ("time", "step"):
        if len({value for own in labels.values() for value in own[axis]}) == 1:
            return False
    starts = ({(one.time, one.step) for one in fields} for fields in variables.values())
    return all(len({time + step for time, step in pairs}) == len(pairs) for pairs in starts)


def _drop_lone_levels(variables: Mapping[str, Sequence[Field]], labels: dict[str, Labels]) -> None:
    """A temperature at 2 m beside a wind at 10 m should not become maps at both heights."""
    types = {name: fields[0].product.level_type for name, fields in variables.items()}
    levels = {name: {*labels[name][level_type]} for name, level_type in types.items()}
    for name, level_type in types.items():
        others = (levels[other] for other in types if types[other] == level_type)
        if len(levels[name]) == 1 and any(one != levels[name] for one in others):
            del labels[name][level_type]


def _coordinate(axis: str, labels: set[float]) -> xr.Variable:
    attrs = of_coordinate(axis)
    values = np.array(sorted(labels, reverse="stored_direction" in attrs))
    return (
        xr.Variable(axis, values, attrs) if values.size > 1 else xr.Variable((), values[0], attrs)
    )


def _valid_times(time: xr.Variable, step: xr.Variable) -> xr.Variable:
    seconds = np.add.outer(time.values, np.rint(step.values * _HOUR).astype(np.int64))
    return xr.Variable((*time.dims, *step.dims), seconds, of_coordinate("valid_time"))
