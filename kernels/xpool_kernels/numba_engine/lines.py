"""Lines of states in scratch memory, and the loop that merges them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.allocation import LANES, aligned_empty
from xpool_kernels.numba_engine.simd.control import Variable, loop
from xpool_kernels.numba_engine.simd.memory import Pointer, Strip
from xpool_kernels.numba_engine.simd.values import Value, constant, minimum
from xpool_kernels.numba_engine.tallies import State, Tally, empty_state, merged

# In a long merge, taps are gathered in groups, and groups in groups, to keep rounding errors small.
_GROUP = 128


class Scratch(NamedTuple):
    """Memory for lines of states, allocated before the kernel runs."""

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
    return Scratch(aligned_empty((size,), np.dtype("uint8")), length)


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
        return {n: one for tally in self.tallies for n, one in tally.merge(first, second).items()}

    def fold(
        self,
        start: Sequence[State],
        count: Any,
        read: Callable[[Any], State],
        *,
        long: bool = False,
    ) -> State:
        """Merge these states and then ``read(0)`` to ``read(count - 1)``, in that order."""
        # A short count may or may not be compiled in, and must round alike either way.
        grouped = long and not start and not isinstance(count, int)
        return self._fold(start, 0, count, _GROUP**2 if grouped else 1, read)

    def _fold(
        self, start: Sequence[State], first: Any, stop: Any, step: int, read: Callable[[Any], State]
    ) -> State:
        begun = merged(self.tallies, start)
        held = {name: Variable(value.vector(LANES)) for name, value in begun.items()}

        def current() -> State:
            return {name: variable.get() for name, variable in held.items()}

        for index in loop(stop, first, step):
            if step == 1:
                part = read(index)
            else:
                end = minimum(constant(index) + step, stop)
                part = self._fold((), index, end, step // _GROUP, read)
            for name, value in self.merge(current(), part).items():
                held[name].set(value)
        return current()
