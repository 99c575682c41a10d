"""Pooling in plain Python loops, straight from its definition. Shares no code with the kernels.

Every result is float64, with NaN for missing. Options are those of `pool`.
"""

import math
from collections import Counter
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np

CLIPPED, CONSTANT = -2, -1  # what a position holds when it is not a cell of the input


class Cell(NamedTuple):
    index: tuple | None  # None in constant padding
    value: float
    weight: float
    missing: bool
    share: float


class Lengths(NamedTuple):
    """A window's side, for runs of so many cells."""

    of_each: list


class Split(NamedTuple):
    """A window's side, for so many windows that split the axis evenly."""

    windows: int
    overlap: str


class Shared(int):
    """A cell's index, with the part of the cell that counts."""

    share = 1


def _under(n, number, split):
    start, stop = (Fraction(n * one, split.windows) for one in (number, number + 1))
    for index in range(n):
        cell, part = Shared(index), min(index + 1, stop) - max(index, start)
        cell.share = part if split.overlap == "fraction" else 1
        if start <= index + Fraction(1, 2) < stop if split.overlap == "center" else part > 0:
            yield cell


def pair(value):
    return tuple(value) if isinstance(value, tuple | list) else (value, value)


def axis_windows(n, window, stride, dilation, padding, mode, ceil_mode):
    """For each window along one axis, what each tap reads. Empty if no window fits."""
    if isinstance(window, Split):
        return [list(_under(n, number, window)) for number in range(window.windows)]
    if window == "all" or isinstance(window, Lengths):
        lengths = [n] if window == "all" else window.of_each
        ends = accumulate(lengths)
        return [list(range(end - length, end)) for end, length in zip(ends, lengths, strict=True)]
    stride = stride or window
    span = (window - 1) * dilation + 1
    if padding in ("same", "same_lower"):
        total = max((math.ceil(n / stride) - 1) * stride + span - n, 0)
        before = total // 2 if padding == "same" else total - total // 2
        after = total - before
    else:
        before, after = pair(padding)
    slack = before + n + after - span
    count = slack // stride + 1
    if ceil_mode and slack % stride != 0 and count * stride < before + n:
        count += 1

    if mode in ("clipped", "constant"):
        outside = CLIPPED if mode == "clipped" else CONSTANT
        line = [outside] * before + list(range(n)) + [outside] * after
    else:
        line = np.pad(np.arange(n), (before, after), mode).tolist()
    line += [CLIPPED] * stride  # the overhang of a ceil_mode window
    return [[line[j * stride + t * dilation] for t in range(window)] for j in range(count)]


def windows(
    shape,
    *,
    window,
    stride=None,
    dilation=1,
    padding=0,
    padding_mode="clipped",
    ceil_mode=False,
    **_,
):
    """`axis_windows` of each pooled axis."""
    count, options = len(pair(window)), (window, stride, dilation, padding, padding_mode)
    options = [one if isinstance(one, tuple | list) else [one] * count for one in options]
    return [axis_windows(*own, ceil_mode) for own in zip(shape[-count:], *options, strict=True)]


def result_shape(shape, **options):
    axes = windows(shape, **options)
    return (*shape[: -len(axes)], *map(len, axes))


def _cells_by_window(x, *, padding_value=0, nodata=None, weights=None, footprint=None, **options):
    """Each result's index, and the cells of its window in row-major order."""
    if isinstance(padding_value, str):
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        padding_value = limits.min if padding_value == "lowest" else limits.max
    weights = np.broadcast_to(1.0 if weights is None else weights, x.shape)
    axes = windows(x.shape, **options)

    def cell(index, value, weight, share):
        is_missing = math.isnan(value) or value == nodata
        return Cell(index, float(value), float(weight * share), is_missing, share)

    for result in np.ndindex(result_shape(x.shape, **options)):
        lead, cells = result[: -len(axes)], []
        sides = [*map(list.__getitem__, axes, result[-len(axes) :])]
        for place in np.ndindex(*map(len, sides)):
            taps = [*map(list.__getitem__, sides, place)]
            share = 1 if footprint is None else np.asarray(footprint)[place[-2:]].item()
            if CLIPPED in taps or not share:
                continue
            share *= math.prod(getattr(tap, "share", 1) for tap in taps)
            if CONSTANT in taps:
                cells.append(cell(None, x.dtype.type(padding_value), 1, share))
            else:
                cells.append(cell((*lead, *taps), x[*lead, *taps], weights[*lead, *taps], share))
        yield result, cells


def _valid_cells(cells, skipna, min_count, min_coverage):
    """The cells that count, or none if the window is missing."""
    valid = [cell for cell in cells if not cell.missing]
    if len(valid) < min_count or (not skipna and len(valid) < len(cells)):
        return []
    whole, covered = (sum(cell.share for cell in some if cell.index) for some in (cells, valid))
    return valid if covered >= Fraction(min_coverage) * whole else []


def _total(terms):
    terms = list(terms)
    return math.fsum(terms) if all(map(math.isfinite, terms)) else sum(terms)


def _moments(cells):
    """Total weight, mean and variance."""
    cells = [cell for cell in cells if cell.weight > 0]
    if not cells:
        return 0.0, math.nan, math.nan
    weight = _total(cell.weight for cell in cells)
    if len({cell.value for cell in cells}) == 1:
        mean = cells[0].value
    else:
        mean = _total(cell.weight * cell.value for cell in cells) / weight
    squares = _total(cell.weight * (cell.value - mean) * (cell.value - mean) for cell in cells)
    return weight, mean, squares / weight


def _power(decibels):
    return 10 ** (decibels / 10)


def _mean_of(function, cells):
    weighty = [cell for cell in cells if cell.weight > 0]
    return _moments([cell._replace(value=function(cell.value)) for cell in weighty])[1]


def _reduce(cells, reduction):
    values = sorted(cell.value for cell in cells)
    match reduction:
        case "sum":
            return _total(cell.weight * cell.value for cell in cells if cell.weight > 0)
        case "mean":
            return _moments(cells)[1]
        case "var":
            return _moments(cells)[2]
        case "std":
            return math.sqrt(_moments(cells)[2])
        case "rms":
            return math.sqrt(_mean_of(lambda value: value * value, cells))
        case "circmean":
            if any(math.isinf(cell.value) and cell.weight > 0 for cell in cells):
                return math.nan
            north, east = (
                _mean_of(lambda value, part=part: part(math.radians(value)), cells)
                for part in (math.cos, math.sin)
            )
            degrees = math.degrees(math.atan2(east, north))
            return 0 if abs(degrees) < 1e-12 else degrees % 360
        case "dbmean":
            power = _mean_of(_power, cells)
            return -math.inf if power == 0 else 10 * math.log10(power)
        case "min":
            return values[0]
        case "max":
            return values[-1]
        case "median":
            return values[(len(values) - 1) // 2] / 2 + values[len(values) // 2] / 2
        case "range":
            return values[-1] - values[0]
        case name if name.startswith("p"):
            position = Fraction(name[1:]) / 100 * (len(values) - 1)
            low, high, part = (
                values[math.floor(position)],
                values[math.ceil(position)],
                position % 1,
            )
            return low if low == high else low * float(1 - part) + high * float(part)
        case "mode":
            votes = Counter()
            for cell in cells:
                votes[cell.value] += cell.share
            return min(values, key=lambda value: (-votes[value], value))
    raise ValueError(reduction)


def pool(x, reduction="mean", *, skipna=True, min_count=1, min_coverage=0, **options):
    result = np.full(result_shape(x.shape, **options), np.nan)
    for index, cells in _cells_by_window(x, **options):
        if reduction == "count":
            result[index] = _total(cell.weight for cell in cells if not cell.missing)
        elif valid := _valid_cells(cells, skipna, min_count, min_coverage):
            result[index] = _reduce(valid, reduction)
    return result


def _derivatives(cells, reduction):
    """The cells that the window's result depends on, each with the derivative."""
    if reduction == "range":
        ((highest, _),), ((lowest, _),) = (_derivatives(cells, one) for one in ("max", "min"))
        return [(highest, 1.0), (lowest, -1.0)]
    if reduction in ("max", "min"):
        best = _reduce(cells, reduction)
        return [(next(cell for cell in cells if cell.value == best), 1.0)]
    cells = [cell for cell in cells if cell.weight > 0]
    if reduction == "sum":
        return [(cell, cell.weight) for cell in cells]
    weight, mean, variance = _moments(cells)
    if reduction == "dbmean":
        power = _mean_of(_power, cells)
        if not power > 0:
            return []
        if power == math.inf:
            return [(cell, 0.0) for cell in cells]
        return [(cell, cell.weight / weight * _power(cell.value) / power) for cell in cells]
    if reduction == "rms":
        root = _reduce(cells, "rms")
        if root == math.inf:
            return [(cell, 0.0) for cell in cells]
        return [(cell, cell.weight / weight * cell.value / root) for cell in cells if root > 0]
    if reduction == "mean":
        return [(cell, cell.weight / weight) for cell in cells]
    if math.isnan(variance):
        return [(cell, math.nan) for cell in cells]
    if reduction == "std" and variance == 0:
        return []
    scale = 2 if reduction == "var" else 1 / math.sqrt(variance)
    return [(cell, scale * cell.weight * (cell.value - mean) / weight) for cell in cells]


def pool_backward(
    x, grad, reduction="mean", *, skipna=True, min_count=1, min_coverage=0, **options
):
    linear = reduction in ("mean", "sum") and not skipna
    result = np.zeros(x.shape)
    for index, cells in _cells_by_window(x, **options):
        if linear:
            cells = [cell._replace(value=0.0, missing=False) for cell in cells]
        valid = _valid_cells(cells, skipna, min_count, min_coverage)
        if not valid:
            continue
        for cell, derivative in _derivatives(valid, reduction):
            if cell.index is not None:
                result[cell.index] = float(result[cell.index]) + float(grad[index]) * derivative
    return result
