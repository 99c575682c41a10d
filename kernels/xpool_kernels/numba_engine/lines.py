"""Lines of states in scratch memory, and the loop that merges them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import Array
from xpool_kernels.numba_engine.simd import (
    LANES,
    Pointer,
    Strip,
    Value,
    Variable,
    constant,
    loop,
    minimum,
)
from xpool_kernels.numba_engine.tallies import State, Tally, empty_state, merged

_CACHE_LINE = 64
# In a long merge, taps are gathered in groups, and groups in groups, to keep rounding errors small.
_GROUP = 128


class Scratch(NamedTuple):
    memory: Any
    length: Any
    """States. Each field has an array of this length, one after the other."""


class Space:
    """Hands out the places of lines in one scratch."""

    def __init__(self) -> None:
        self.length = 0

    def take(self, length: int) -> int:
        start = self.length
        self.length += self.pitch(length)
        return start

    @staticmethod
    def pitch(length: int) -> int:
        """Whole vectors, with one to spare for a last strip that overhangs."""
        return (length // LANES + 2) * LANES


def new_scratch(length: int, tallies: Sequence[Tally]) -> Scratch:
    size = length * sum(value.itemsize for value in empty_state(tallies).values())
    memory: Array = np.empty(size + _CACHE_LINE, np.uint8)
    return Scratch(memory[-memory.ctypes.data % _CACHE_LINE :], length)


class Lines:
    """The scratch inside a kernel. It starts as empty states."""

    def __init__(self, scratch: Scratch, tallies: Sequence[Tally]) -> None:
        self.tallies, self.empty = tallies, empty_state(tallies)
        self.fields: dict[str, Pointer] = {}
        memory = scratch.memory
        for name, value in sorted(self.empty.items(), key=lambda item: -item[1].itemsize):
            self.fields[name] = memory.view(value.dtype)
            memory += scratch.length * value.itemsize
        self.clear(constant(0), scratch.length)

    def __getitem__(self, place: Value) -> State:
        return {name: field[place] for name, field in self.fields.items()}

    def __setitem__(self, place: Value, state: State) -> None:
        for name, field in self.fields.items():
            field[place] = state[name]

    def clear(self, line: Value, length: Value) -> None:
        for start in loop(length, step=LANES):
            self.store(line, Strip(start, None, None), self.empty)

    def load(self, line: Value, strip: Strip, stride: int | Value = 1) -> State:
        start = line + strip.start * stride
        return {name: (field + start).load_every(stride) for name, field in self.fields.items()}

    def store(self, line: Value, strip: Strip, state: State) -> None:
        for name, field in self.fields.items():
            strip.store(field + line, state[name])

    def merge(self, first: State, second: State) -> State:
        return merged(self.tallies, first, second)

    def fold(
        self,
        count: Any,
        read: Callable[[Value], State],
        start: State | None = None,
        *,
        long: bool = False,
    ) -> State:
        """Merge ``read(0)`` to ``read(count - 1)``, in that order."""

        def merge_all(first: Any, stop: Any, step: int, start: State | None) -> State:
            state = {
                name: Variable(constant(one).vector())
                for name, one in (start or self.empty).items()
            }
            for index in loop(stop, first, step):
                if step == 1:
                    part = read(index)
                else:
                    part = merge_all(index, minimum(index + step, stop), step // _GROUP, None)
                for name, value in self.merge(
                    {n: one.get() for n, one in state.items()}, part
                ).items():
                    state[name].set(value)
            return {name: one.get() for name, one in state.items()}

        return merge_all(0, count, _GROUP**2 if long else 1, start)
