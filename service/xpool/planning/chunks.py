"""The size of a result's chunks. A block is whole chunks, so no two tasks write to one."""

from collections.abc import Collection, Hashable, Iterator
from itertools import product
from math import lcm, prod

from xpool.graph.expr import Expr, Sizes

_LARGE_CHUNK = 4 * 2**20
_TOO_SMALL = 64
# Viewers fetch tiles of about this side. Those of bytes are larger, or files would cost the most.
_SIDE, _SIDE_FOR_BYTES = 512, 1024
_DEPTH = 64
# For sources that are stored in long strips or columns.
_SMALL_SIDES = (128, 32)
# In cells. Planes whose tiles are smaller share a chunk.
_LARGE_TILE = 2**15


def split_block(expr: Expr, plane: Collection[Hashable], block: Sizes, wished: Sizes) -> Sizes:
    """Split the block until its chunks are quick to read one at a time: by planes, then rows."""
    chunk = {**block, **wished}
    while prod(chunk.values()) * expr.dtype.itemsize > _LARGE_CHUNK:
        splits = {}
        for dim in (dim for dim in expr.dims if dim not in wished and chunk[dim] > 1):
            parts = next((n for n in range(2, _TOO_SMALL) if chunk[dim] % n == 0), None)
            if block[dim] == expr.sizes[dim]:
                splits[dim] = -(-chunk[dim] // 2)
            elif parts or dim not in plane:
                splits[dim] = chunk[dim] // parts if parts else 1
        if not splits:
            break
        dim = max(splits, key=lambda dim: (dim not in plane, splits[dim]))
        chunk[dim] = splits[dim]
    return chunk


def split_into_tiles(expr: Expr, plane: Collection[Hashable], block: Sizes, tile: Sizes) -> Sizes:
    """A pyramid's chunk, given its size along the plane and any wishes."""
    if prod(tile[dim] for dim in plane) >= _LARGE_TILE:
        tile = dict.fromkeys(block, 1) | dict(tile)
    return split_block(expr, plane, block, tile)


def pyramid_tiles(
    level: Expr, plane: Collection[Hashable], windows: Sizes, blocks: Sizes, wished: Sizes
) -> Iterator[tuple[Sizes, Sizes]]:
    """A pyramid's possible tiles, best first, each with what its blocks are multiples of.

    Those that cut no stored chunk come first. Blocks always hold whole windows of ``windows``.
    """
    usual = _usual_sides(level, plane)
    unit = next(level.leaves()).read_unit
    uncut = {dim: unit.get(dim, 1) for dim in level.dims if dim not in blocks}

    def side_along(dim: Hashable, side: int, stored: int) -> int:
        """Near ``side``, and such that a few tiles end where windows and stored chunks end."""
        size, common = level.sizes[dim], lcm(stored, windows[dim])
        if stored >= size:
            side, common = usual[dim], windows[dim]
        side = min(side, blocks.get(dim, side))
        if size <= side or (size <= common and dim not in blocks):
            return min(side, size)
        if common <= side:
            return min(round(side / common) * common, size)
        divisors = [one for one in range(-(-side // 2), 4 * side) if common % one == 0]
        return min(min(divisors, key=lambda one: max(one / side, side / one), default=side), size)

    def tile_near(most: int, stored: Sizes) -> Sizes:
        sides = {dim: side_along(dim, min(usual[dim], most), stored.get(dim, 1)) for dim in plane}
        return sides | dict(wished)

    for stored, side in product([uncut, {}], [_SIDE_FOR_BYTES, *_SMALL_SIDES]):
        tile = tile_near(side, stored)
        yield tile, common_multiples(windows, tile, stored)
    # With blocks that cut the result's chunks, even level 0 has to be staged.
    yield tile_near(_SIDE_FOR_BYTES, {}), {**wished, **windows}


def _usual_sides(level: Expr, plane: Collection[Hashable]) -> Sizes:
    """The deeper a volume's tile, the smaller its rows and columns."""
    side, depths = _SIDE_FOR_BYTES if level.dtype.itemsize == 1 else _SIDE, [*plane][:-2]
    planes = prod(min(level.sizes[dim], _DEPTH) for dim in depths)
    while planes > 4 and side > _DEPTH:
        planes, side = -(-planes // 4), side // 2
    return dict.fromkeys(plane, side) | dict.fromkeys(depths, _DEPTH)


def common_multiples(*sizes: Sizes) -> Sizes:
    return {dim: lcm(*(one.get(dim, 1) for one in sizes)) for each in sizes for dim in each}
