"""The order in which a window's taps are merged along one axis.

Taps are merged one by one unless windows overlap a lot. Then runs of taps are merged first and
shared: with radix 5, a window of 101 is four runs of 25 and one tap, and a run of 25 is five
runs of 5. The cost grows with the logarithm of the window, and so does the rounding error.
Nothing is ever subtracted, and the order is the same for every window wherever its block begins.
"""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

# What storing a level of runs costs, in taps read.
_LEVEL_COST = 3
_RADICES = range(2, 9)


class Stage(NamedTuple):
    """A level of a tree. It merges runs from the stages before it, and then single taps."""

    length: Any
    runs: tuple[tuple[int, int], ...]
    """The stage and the first tap of each."""
    singles: Any

    @property
    def reads(self) -> int:
        return len(self.runs) + int(self.singles)


Tree: TypeAlias = tuple[Stage, ...]


@lru_cache(maxsize=256)
def stages(window: int, stride: int) -> Tree:
    """The last stage gives the window. Every other runs at each position, whatever the stride."""

    def cost(tree: Tree) -> float:
        return sum(stage.reads + _LEVEL_COST for stage in tree[:-1]) + tree[-1].reads / stride

    trees = [
        (
            *(_stage(radix ** (level + 1), radix, level) for level in range(depth)),
            _stage(window, radix, depth),
        )
        for radix in _RADICES
        for depth in range(1, window.bit_length())
        if radix**depth <= window <= radix ** (depth + 2)
    ]
    return min([(Stage(window, (), window),), *trees], key=cost)


def roundings(window: int, stride: int) -> int:
    """The most additions that lie between a cell and its window's sum."""
    return sum(stage.reads - 1 for stage in stages(window, stride))


def _stage(length: int, radix: int, depth: int) -> Stage:
    runs, tap = [], 0
    for level in range(depth, 0, -1):
        while length - tap >= radix**level:
            runs.append((level - 1, tap))
            tap += radix**level
    return Stage(length, tuple(runs), length - tap)
