"""The sweeps for a format whose chunks must be whole tiles, such as GeoTIFF."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from xpool.errors import about
from xpool.graph.expr import Expr, Sizes
from xpool.planning.planner import Planner
from xpool.planning.sweeps import Sweep
from xpool.planning.together import sweeps_together


def sweeps_in_tiles(
    planner: Planner, level: int, exprs: Mapping[Hashable, Expr], tile: Sizes
) -> Iterator[tuple[int, Sweep]]:
    """Each with its stage. Blocks are rounded to tiles, unless they are smaller or were chosen."""
    sweeps = list(sweeps_together(planner, level, exprs))
    finals = [(one, sweep.tiling) for _, sweep in sweeps for one in sweep.outputs if one.is_final]
    if all(replace(tiling, block=one.chunk).fills(tile) for one, tiling in finals):
        yield from sweeps
    elif all(
        tiling.block[dim] >= min(side, one.expr.sizes[dim]) and dim not in planner.blocks
        for one, tiling in finals
        for dim, side in tile.items()
    ):
        first = finals[0][0]
        rounded = {dim: max(first.chunk[dim] // side, 1) * side for dim, side in tile.items()}
        rounded |= {dim: n for dim in tile if (n := first.expr.sizes[dim]) == first.chunk[dim]}
        planner = replace(planner, chunks={**planner.chunks, **rounded})
        yield from sweeps_together(planner, level, exprs)
    else:
        joiner = replace(planner, blocks={}, chunks=tile)
        for stage, sweep in sweeps:
            yield from _joined_afterwards(joiner, stage, sweep)


def _joined_afterwards(planner: Planner, stage: int, sweep: Sweep) -> Iterator[tuple[int, Sweep]]:
    pieces = {one: replace(one, is_final=False) for one in sweep.outputs if one.is_final}
    outputs = {pieces.get(one, one): windows for one, windows in sweep.outputs.items()}
    yield stage, replace(sweep, outputs=outputs)
    for final, staged in pieces.items():
        with about(final.name):
            planner.check_fit(tiling := planner.tile(final.expr, {final.expr: staged}))
        yield stage + 1, Sweep(tiling, {replace(final, chunk=tiling.chunk): {}}, staged=[staged])
