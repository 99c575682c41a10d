"""Tallies: what is known about some cells, and how to merge what is known about two sets.

Every statistic but percentiles and the mode is a few tallies and a last step. A state maps
the names of its tallies' fields to their values.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np

from xpool_kernels.dtypes import FLOAT64, DType, infinities
from xpool_kernels.numba_engine.simd.values import Value, constant, maximum, minimum, where

State: TypeAlias = Mapping[str, Value]
_BY_WEIGHT = ("total", "weight", "squares", "slope", "rest")


class Cell(NamedTuple):
    value: Value
    weight: Value | None
    place: Value
    """Rises with the cell's padded row."""


class Tally(Protocol):
    """A partial result in vectors: how to make it of one cell, and how to merge two."""

    @property
    def empty(self) -> dict[str, Any]:
        """The state of no cells, as NumPy scalars. Merging it changes no bit."""

    def of(self, cell: Cell) -> State: ...

    def merge(self, first: State, second: State) -> State: ...


def scaled(state: State, share: Value) -> State:
    """As if every cell in it had its weight multiplied by the share."""
    return {name: one * share if name in _BY_WEIGHT else one for name, one in state.items()}


@dataclass(frozen=True)
class Sum:
    """A sum of the cells' values (``total``), of their weights (``weight``) or of 1 (``count``)."""

    name: str
    dtype: DType
    skips_weightless: bool = True
    """If not, a missing or infinite cell of weight 0 shows as NaN."""
    squares: bool = False
    """The total is of the values' squares."""

    @property
    def empty(self) -> dict[str, Any]:
        return {self.name: self.dtype.type(0)}

    def of(self, cell: Cell) -> State:
        term = cell.value.astype(self.dtype) if self.name == "total" else constant(1, self.dtype)
        term = term * term if self.squares else term
        if cell.weight is not None and self.name == "weight":
            term = cell.weight
        elif cell.weight is not None and self.name == "total":
            term *= cell.weight
            term = where(cell.weight > 0, term, 0) if self.skips_weightless else term
        return {self.name: term}

    def merge(self, first: State, second: State) -> State:
        return {self.name: first[self.name] + second[self.name]}


@dataclass(frozen=True)
class Extreme:
    """The largest or the smallest cell. NaN never wins, so that it need not be masked."""

    dtype: DType
    largest: bool

    @property
    def empty(self) -> dict[str, Any]:
        return {"best": infinities(self.dtype)[not self.largest]}

    def of(self, cell: Cell) -> State:
        return {"best": cell.value}

    def merge(self, first: State, second: State) -> State:
        return {"best": (maximum if self.largest else minimum)(first["best"], second["best"])}


@dataclass(frozen=True)
class Winner(Extreme):
    """The extreme and its place. Of equal cells, the one with the lowest place wins."""

    place_type: DType

    @property
    def empty(self) -> dict[str, Any]:
        return super().empty | {"place": infinities(self.place_type)[1]}

    def of(self, cell: Cell) -> State:
        return {"best": cell.value, "place": cell.place.astype(self.place_type)}

    def merge(self, first: State, second: State) -> State:
        held, rival = first["best"], second["best"]
        wins = rival > held if self.largest else rival < held
        wins |= (rival == held) & (second["place"] < first["place"])
        return {name: where(wins, second[name], first[name]) for name in self.empty}


@dataclass(frozen=True)
class PackedWinner(Winner):
    """The same as one number, whose upper half ranks the cell. The least wins, in a single step."""

    @property
    def empty(self) -> dict[str, Any]:
        return {"place": np.uint64(0xFFFFFFFF << 32 | int(infinities(self.place_type)[1]))}

    def of(self, cell: Cell) -> State:
        if self.dtype.kind == "f":
            bits = (cell.value + 0).view(np.uint32)  # Adding 0 makes -0.0 equal to 0.0.
            rank = where(cell.value < 0, ~bits, bits | 1 << 31)
        else:
            rank = cell.value.astype(np.uint32) ^ (1 << 31 if self.dtype.kind == "i" else 0)
        rank = ~rank if self.largest else rank
        return {"place": rank.astype(np.uint64) << 32 | cell.place.astype(np.uint64)}

    def merge(self, first: State, second: State) -> State:
        return {"place": minimum(first["place"], second["place"])}


class Spread:
    """Total weight, mean and sum of squared deviations, merged as by Chan, Golub and LeVeque.

    The mean is ``pivot + offset``, where the pivot is one of the cells. So a large mean costs
    no precision, and equal cells have no spread at all.
    """

    empty: ClassVar = dict.fromkeys(("weight", "pivot", "offset", "squares"), np.float64(0))

    def of(self, cell: Cell) -> State:
        weight = constant(1, FLOAT64) if cell.weight is None else cell.weight
        pivot = where(weight > 0, cell.value.astype(FLOAT64), 0)
        none = pivot - pivot  # NaN for an infinite cell.
        return {"weight": weight, "pivot": pivot, "offset": none, "squares": none}

    def merge(self, first: State, second: State) -> State:
        weight = first["weight"] + second["weight"]
        distance = (second["pivot"] - first["pivot"]) + (second["offset"] - first["offset"])
        shift = where(second["weight"] > 0, distance * (second["weight"] / weight), 0)
        merged = {
            "weight": weight,
            "pivot": first["pivot"],
            "offset": first["offset"] + shift,
            "squares": first["squares"] + second["squares"] + shift * first["weight"] * distance,
        }
        return {name: where(first["weight"] > 0, merged[name], second[name]) for name in merged}


class Slopes:
    """The function ``slope * (x - pivot) + rest``: the summed gradient of windows for a cell ``x``.

    It merges windows, and is never made of cells.
    """

    empty: ClassVar = dict.fromkeys(("slope", "pivot", "rest"), np.float64(0))

    def of(self, cell: Cell) -> State:
        raise NotImplementedError

    def merge(self, first: State, second: State) -> State:
        # Moving the flatter one to the other's pivot loses the least precision.
        pivot = where(abs(first["slope"]) >= abs(second["slope"]), first["pivot"], second["pivot"])
        rests = [one["rest"] + one["slope"] * (pivot - one["pivot"]) for one in (first, second)]
        slope = first["slope"] + second["slope"]
        return {"slope": slope, "pivot": pivot, "rest": rests[0] + rests[1]}


def merged(tallies: Sequence[Tally], states: Iterable[State]) -> State:
    """In their order, starting from the empty state."""
    held: State = {name: constant(value) for name, value in empty_state(tallies).items()}
    for state in states:
        held = {name: one for tally in tallies for name, one in tally.merge(held, state).items()}
    return held


def empty_state(tallies: Sequence[Tally]) -> dict[str, Any]:
    return {name: value for tally in tallies for name, value in tally.empty.items()}
