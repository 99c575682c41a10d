"""The search for a block size. It starts from the whole variable, and makes the cheapest cuts."""

from collections.abc import Collection, Hashable, Iterator
from itertools import count, takewhile
from math import log

from xpool.graph.expr import Sizes
from xpool.planning.blocks import count_blocks
from xpool.planning.costs import Costs
from xpool.schema.capacity import Capacity

_MIB = 2**20
# In bytes read and written. Below the first, a block costs more to schedule than to run.
_SMALL_BLOCK, _USUAL_BLOCK = 8 * _MIB, 64 * _MIB
# A scheduler passes only some hundred tasks a second, however many workers wait for them.
_BLOCK_PER_THREAD = 3 * _MIB
# In memory. Larger blocks are no faster, and make progress coarse.
LARGE_BLOCK = 256 * _MIB
# In seconds of arithmetic: progress moves this often, and less is not worth sharing out.
_LONG_BLOCK, _SHORT_BLOCK = 2, 0.5
DECODED_PER_SECOND = 400 * _MIB
# A far longer edge is cut to this at once: a task's tables of taps grow with it.
_LONGEST_EDGE = 16384
# A tile that is a multiple of this can be split into equal chunks.
_ROUND = 64


class Search:
    """Finds the block of one sweep, for any process."""

    def __init__(
        self,
        costs: Costs,
        capacity: Capacity,
        plane: Collection[Hashable],
        fixed: Sizes,
        multiples: Sizes,
        factors: Sizes | None = None,
    ) -> None:
        """A block keeps its ``fixed`` sizes, and is made of whole ``multiples``.

        A pyramid's ``factors`` make its sides powers of those times the multiples, and nearly
        square, so that it holds whole chunks of as many levels as it can.
        """
        self._costs, self._memory, self._capacity = costs, costs.memory, capacity
        self._expr, self._factors = costs.grid, factors
        expr = costs.grid
        self._multiples, self._plane = multiples, [dim for dim in expr.dims if dim in plane]
        self._free = [dim for dim in expr.dims if dim not in fixed]
        self._block = {d: self._allowed(d, fixed.get(d, size)) for d, size in expr.sizes.items()}

    def run(self, *, is_roomy: bool) -> Sizes:
        """Roomy blocks are as large as is still quick."""
        capacity, least = self._capacity, self._costs.decoded(self._block)
        total = least + self._expr.nbytes
        most = max(_USUAL_BLOCK, capacity.threads * _BLOCK_PER_THREAD)
        usual = min(max(total // (8 * capacity.threads or 1), _SMALL_BLOCK), most)
        # A pyramid's larger blocks finish more levels at once.
        usual, large = (2 * usual, 2 * LARGE_BLOCK) if self._factors else (usual, LARGE_BLOCK)
        usual = large if is_roomy else usual
        without_halo = [dim for dim in self._free if self._factors or dim not in self._plane]

        while total / self._count() > usual and self._cut(without_halo, 1.1 * least):
            pass
        # Memory that the system hands out afresh is slow, so a large plane is cut where it is free.
        while total / self._count() > max(usual, most) and self._cut(self._free, 1.01 * least):
            pass
        while self._memory(self._block) > capacity.memory and self._cut(self._free, None):
            pass
        while self._memory(self._block) > large and self._cut(self._free, 1.2 * least):
            pass
        # Idle threads may as well decode some chunks twice.
        while self._count() < capacity.threads and total / self._count() > 2 * _SMALL_BLOCK:
            if not self._cut(self._free, 1.5 * self._costs.decoded(self._block)):
                break
        most_seconds = 1.5 * self._total_seconds(self._block)
        while self._is_slow() and self._share_out(most_seconds):
            pass
        return self._block

    def _is_slow(self) -> bool:
        has_idle_threads = self._count() < self._capacity.threads
        return self._costs.seconds(self._block) > (
            _SHORT_BLOCK if has_idle_threads else _LONG_BLOCK
        )

    def _total_seconds(self, block: Sizes) -> float:
        computing = count_blocks(self._expr, block) * self._costs.seconds(block)
        return computing + self._costs.decoded(block) / DECODED_PER_SECOND

    def _share_out(self, most_seconds: float) -> bool:
        """Make the cut that adds least to the time of all blocks together, if there is one."""
        seconds, total = self._costs.seconds(self._block), self._total_seconds(self._block)
        ranked = []
        for dim in self._free:
            for preference, size in enumerate(self._smaller(dim, gentle=False)):
                block = self._block | {dim: size}
                more = self._total_seconds(block)
                if self._costs.seconds(block) < 0.9 * seconds and more <= most_seconds:
                    price = max(round(more / total, 1), 1)
                    # Batch and channel first. Then the longer side, for the least halo.
                    order = (True, -self._block[dim]) if dim in self._plane else self._order(dim)
                    ranked.append(((price, order, preference), block))
        if ranked:
            self._block = min(ranked, key=lambda one: one[0])[1]
        return bool(ranked)

    def _count(self) -> int:
        return count_blocks(self._expr, self._block)

    def _cut(self, dims: Collection[Hashable], most_decoded: float | None) -> bool:
        """Make the cut that decodes least for the memory that it saves, if there is one."""
        memory, decoded = self._memory(self._block), self._costs.decoded(self._block)
        # The last cuts are small ones, so that a block uses the memory that there is.
        gentle = most_decoded is None and memory < 4 * self._capacity.memory
        ranked = []
        for dim in dims:
            for preference, size in enumerate(self._smaller(dim, gentle)):
                block = self._block | {dim: size}
                saving, more = memory / self._memory(block), self._costs.decoded(block)
                if saving > 1.02 and (most_decoded is None or more <= most_decoded):
                    price = round(log(max(more, 1) / max(decoded, 1)) / log(saving), 2)
                    ranked.append(((max(price, 0), self._order(dim), preference), block))
        if ranked:
            self._block = min(ranked, key=lambda one: one[0])[1]
        return bool(ranked)

    def _order(self, dim: Hashable) -> tuple[bool, float]:
        """Batch and channel first. Then rows, which files store together, until a tile is flat."""
        if dim not in self._plane:
            return False, self._expr.dims.index(dim)
        return True, -self._block[dim] / (1 if self._factors else 16) ** self._plane.index(dim)

    def _smaller(self, dim: Hashable, gentle: bool) -> Iterator[int]:
        """A boundary between stored chunks is free without a halo. With a halo on both sides it
        shares two chunks, and a boundary inside a chunk only one."""
        size, now = self._expr.sizes[dim], self._block[dim]
        if self._factors and dim in self._plane:
            sides = (self._multiples[dim] * self._factors[dim] ** power for power in count())
            # Two of them, since the first saves nothing on a side such as 16385.
            yield from list(takewhile(lambda side: side < now, sides))[:-3:-1]
            return
        parts = -(-size // now)
        for more in (parts + 1 + parts // 8, 2 * parts) if gentle else (2 * parts,):
            even = -(-size // more)
            stride = self._expr.strides.get(dim, 1)
            if dim in self._plane and even * stride > 4 * _LONGEST_EDGE:
                even = max(_LONGEST_EDGE // stride, 1)
            unit = self._costs.aligned(dim)
            options = [_round_up(even, unit), even // unit * unit]
            if dim in self._plane and even > 4 * _ROUND:
                options += [_round_up(even, _ROUND), _round_up(even, _ROUND) + _ROUND]
            else:
                options.append(even)
            allowed = (self._allowed(dim, one) for one in options if one)
            yield from (one for one in dict.fromkeys(allowed) if one < now)

    def _allowed(self, dim: Hashable, size: int) -> int:
        return min(_round_up(size, self._multiples.get(dim, 1)), self._expr.sizes[dim])


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
