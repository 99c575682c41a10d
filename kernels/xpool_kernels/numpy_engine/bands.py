"""Bands: a few rows of windows in a few planes, and the input rows that they read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.blocks import Taps
from xpool_kernels.dtypes import FLOAT64, Array, DType
from xpool_kernels.padding import CLIPPED, CONSTANT
from xpool_kernels.pooling import Rules
from xpool_kernels.slab import Slab
from xpool_kernels.stopping import current_stop, until_stopped

BAND_CELLS = 1 << 16
# Longer sums are split in halves, which keeps their rounding error from growing with the window.
_LONGEST_SUM = 64


class RowTap(NamedTuple):
    """The rows that a band's windows read with one of their taps."""

    rows: slice
    """Of the band's values."""
    source: slice | None
    """The same rows in the block; None for constant padding."""
    number: int


@dataclass
class Band:
    """A few rows of windows in a few planes, with the cells that they read."""

    index: tuple[slice, slice]
    """The band's planes and rows in the result."""
    values: Array
    weights: Array | None
    row_taps: list[RowTap]
    """Those that are not clipped."""
    columns: Taps
    rules: Rules
    footprint: Array | None

    @cached_property
    def valid(self) -> Array | None:
        """None if every cell is."""
        valid = self._is_valid(self.values)
        return None if valid.all() else valid

    @cached_property
    def padding_is_valid(self) -> bool:
        return bool(self._is_valid(self.rules.padding_value))

    @cached_property
    def counts(self) -> Array:
        """The valid cells of each window."""
        if self.valid is None and self.padding_is_valid:
            return self.present
        return self.fold(np.add, np.broadcast_to(1.0, self.values.shape), 1, 0, FLOAT64)

    @cached_property
    def total_weight(self) -> Array:
        if self.weights is None:
            return self.counts
        return self.fold(np.add, self.weights, 1, 0, FLOAT64, weighted=True)

    @cached_property
    def has_result(self) -> Array:
        return self.rules.has_result(self.counts, self.present)

    @cached_property
    def present(self) -> Array:
        """The cells of each window that are not clipped."""
        if self.footprint is None:
            return self.columns.present * len(self.row_taps)
        rows = self.footprint[[tap.number for tap in self.row_taps]]
        return np.asarray((self.columns.by_window != CLIPPED) @ np.count_nonzero(rows, axis=0))

    def columns_in(self, tap: RowTap) -> list[tuple[slice, Any]]:
        """The column taps that count in a row of the window, each with its footprint's weight."""
        if self.footprint is None:
            return [(columns, 1) for columns in self.column_taps]
        pairs = zip(self.column_taps, self.footprint[tap.number].tolist(), strict=True)
        return [pair for pair in pairs if pair[1]]

    def each_tap(self) -> Iterator[tuple[slice, slice, Any]]:
        """The rows, the padded columns and the footprint's weight of each, in row-major order."""
        taps = ((tap.rows, *one) for tap in self.row_taps for one in self.columns_in(tap))
        return until_stopped(taps)

    def fold(
        self,
        ufunc: np.ufunc,
        terms: Array,
        padding: Any,
        empty: Any,
        dtype: DType,
        *,
        weighted: bool = False,
    ) -> Array:
        """Combine the terms of each window's valid cells: down the rows, then along them."""
        if self.valid is not None:
            terms = np.where(self.valid, terms, terms.dtype.type(empty))
        if self.footprint is not None:
            padded = self.pad(
                terms.astype(dtype), padding if self.padding_is_valid else empty, empty
            )
            return _combine(
                ufunc,
                list(self.each_tap()),
                lambda tap: times(padded[:, tap[0], tap[1]], tap[2] if weighted else 1),
                dtype,
            )
        line = _combine(ufunc, self.row_taps, lambda tap: terms[:, tap.rows], dtype)
        constant = empty
        if self.columns.border.size and self.padding_is_valid:
            constant = _combine(ufunc, self.row_taps, lambda _: np.full(1, padding), dtype)
        line = self.pad(line, constant, empty)
        line = line * self.columns.shares if weighted and self.columns.shares is not None else line
        return _combine(ufunc, self.column_taps, lambda columns: line[..., columns], dtype)

    def pad(self, lines: Array, constant: Any, clipped: Any) -> Array:
        """The lines with one entry for each padded position."""
        taps = self.columns
        interior = lines[..., taps.first : taps.first + taps.stop - taps.start]
        if interior.shape[-1] == len(taps.cells):
            return interior
        padded = np.empty((*lines.shape[:-1], len(taps.cells)), lines.dtype)
        padded[..., : taps.start] = padded[..., taps.stop :] = clipped
        padded[..., taps.start : taps.stop] = interior
        cells = taps.cells[taps.border]
        padded[..., taps.border[cells >= 0]] = lines[..., cells[cells >= 0]]
        padded[..., taps.border[cells == CONSTANT]] = constant
        return padded

    def padded_cells(self) -> tuple[Array, Array]:
        """The values at each padded column, and which of them are valid."""
        valid = np.ones(self.values.shape, bool) if self.valid is None else self.valid
        return (
            self.pad(self.values, self.rules.padding_value, 0),
            self.pad(valid, self.padding_is_valid, False),
        )

    def padded_weights(self, valid: Array) -> Array:
        """At each padded column, with its share. A cell that is not valid has weight 0."""
        weights = valid * (
            1.0 if self.weights is None else self.pad(self.weights.astype(FLOAT64), 1, 0)
        )
        return np.asarray(weights if self.columns.shares is None else weights * self.columns.shares)

    @cached_property
    def column_taps(self) -> list[slice]:
        taps = self.columns
        return [
            _tap_slice(tap * taps.dilation, len(taps.present), taps.stride)
            for tap in range(taps.window)
        ]

    def _is_valid(self, values: Any) -> Array:
        return self.rules.is_valid(values) if self.rules.masked else np.ones((), bool)


def times(values: Array, share: Any) -> Array:
    return values if share == 1 else np.asarray(values * share)


def bands(slab: Slab, scratch: int = 1) -> Iterator[Band]:
    """Bands in row order. ``scratch`` is how many cells the reduction holds for each window."""
    x, weights, rows, columns, rules = slab.x, slab.weights, slab.rows, slab.columns, slab.rules
    width = max(x.shape[2], len(columns.cells))
    row_cells = max(width * min(rows.stride, x.shape[1]), scratch * len(columns.present))
    height = max(BAND_CELLS // row_cells, 1)
    depth = max(height // len(rows.present), 1)
    if weights is not None or slab.has_shares:
        weights = np.broadcast_to(1.0 if weights is None else weights, x.shape)
    footprint, layout = slab.footprint, list(until_stopped(_row_bands(rows, height)))
    for plane in range(0, len(x), depth):
        planes = slice(plane, plane + depth)
        for windows, source, row_taps in until_stopped(layout):
            values = x[planes, source]
            if isinstance(source, np.ndarray):
                values[:, [tap.source is None for tap in row_taps]] = rules.padding_value
            own = None if weights is None else weights[planes, source]
            if own is not None and rows.shares is not None:
                taps = slice(windows.start * rows.window, windows.stop * rows.window)
                own = own * rows.shares[taps][rows.cells[taps] != CLIPPED, None]
            if footprint is not None:
                row_taps = [tap for tap in row_taps if footprint[tap.number].any()]
            yield Band((planes, windows), values, own, row_taps, columns, rules, footprint)


def _row_bands(rows: Taps, height: int) -> Iterator[tuple[slice, slice | Array, list[RowTap]]]:
    """Interior rows of windows come in groups, and are read as a slice; the rest singly."""
    count, span = len(rows.present), (rows.window - 1) * rows.dilation + 1
    interior = range(-(-rows.start // rows.stride), (rows.stop - span) // rows.stride + 1)
    row = 0
    while row < count:
        position = row * rows.stride
        if row in interior:
            size = min(height, interior.stop - row)
            top = rows.first + position - rows.start
            row_taps = [
                RowTap(
                    _tap_slice(offset, size, rows.stride),
                    _tap_slice(offset + top, size, rows.stride),
                    number,
                )
                for number, offset in enumerate(range(0, span, rows.dilation))
            ]
            source = slice(top, top + (size - 1) * rows.stride + span)
            yield slice(row, row + size), source, row_taps
        else:
            size = 1
            cells = rows.cells[position : position + span : rows.dilation]
            numbers = np.flatnonzero(cells != CLIPPED)
            cells = cells[numbers]
            row_taps = [
                RowTap(
                    slice(tap, tap + 1),
                    None if cell == CONSTANT else slice(cell, cell + 1),
                    numbers[tap],
                )
                for tap, cell in enumerate(cells)
            ]
            yield slice(row, row + 1), cells.clip(0), row_taps
        row += size


def _tap_slice(start: int, count: int, stride: int) -> slice:
    return slice(start, start + (count - 1) * stride + 1, stride)


def _combine(
    ufunc: np.ufunc, taps: Sequence[Any], term: Callable[[Any], Array], dtype: DType
) -> Array:
    if len(taps) > _LONGEST_SUM:
        current_stop().check()
        half = len(taps) // 2
        total = _combine(ufunc, taps[:half], term, dtype)
        ufunc(total, _combine(ufunc, taps[half:], term, dtype), out=total)
        return total
    total = term(taps[0]).astype(dtype)
    for tap in taps[1:]:
        ufunc(total, term(tap), out=total)
    return total
