"""The arithmetic of equal blocks laid over a variable."""

from math import prod

from xpool.graph.expr import Expr, Region, Sizes


def count_blocks(expr: Expr, block: Sizes) -> int:
    return prod(-(-size // block[dim]) for dim, size in expr.sizes.items())


def numbered(expr: Expr, block: Sizes, number: int) -> Region:
    """Blocks are numbered in row-major order."""
    region = {}
    for dim, size in reversed(list(expr.sizes.items())):
        number, place = divmod(number, -(-size // block[dim]))
        region[dim] = range(size)[place * block[dim] :][: block[dim]]
    return dict(reversed(region.items()))


def middle(expr: Expr, block: Sizes) -> Region:
    """A full block that is as far from the edges as any."""
    starts = {dim: size // block[dim] // 2 * block[dim] for dim, size in expr.sizes.items()}
    return {dim: range(start, start + block[dim]) for dim, start in starts.items()}


def coarser_block(block: Sizes, windows: Sizes) -> Sizes:
    return {dim: -(-size // windows.get(dim, 1)) for dim, size in block.items()}


def coarser_region(expr: Expr, region: Region, windows: Sizes) -> Region:
    """Of an expression that may lack some of the region's dimensions."""
    return {
        dim: range(cells.start // windows.get(dim, 1), -(-cells.stop // windows.get(dim, 1)))
        for dim, cells in region.items()
        if dim in expr.sizes
    }
