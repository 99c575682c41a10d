"""A pyramid as a Cloud Optimized GeoTIFF, whose overviews are its levels."""

from collections.abc import Hashable
from math import prod
from operator import eq

from xpool.boxes import MIB, chunk_counts
from xpool.errors import listed
from xpool.formats.tiff.writer import GeoTiffWriter
from xpool.graph.expr import Sizes
from xpool.labels.bands import has_alpha
from xpool_kernels import PoolingError

# Viewers fetch a tile of all bands at once, but one of very many bands would fill the memory.
_MOST_INTERLEAVED = 16


class CogWriter(GeoTiffWriter):
    """Writes a pyramid as one Cloud Optimized GeoTIFF."""

    side = 512
    is_cog = True

    def holds(self, name: Hashable) -> bool:
        return name in self.reductions

    def tile(self) -> Sizes:
        """Two side by side halve the files that are staged, unless masks or blanks lie between."""
        tile, sides = dict(super().tile()), (self.side, self.side)
        own = ([level.sizes[dim] for dim in self.plane] for level in self.levels)
        counts = ([chunk_counts(one, sides) for one in shapes] for shapes in (own, self._shapes))
        is_small = prod(tile.values()) * self._band_type[0].itemsize <= MIB
        if is_small and eq(*counts) and not self._has_mask:
            tile[self.plane.x] *= 2
        return tile

    def check(self) -> list[str]:
        warnings = super().check()
        if others := [
            dim for dim, n in self.windows[-1].items() if n > 1 and dim not in self.plane
        ]:
            raise PoolingError(
                f"A GeoTIFF's overviews have all of its bands, so {listed(others)} cannot shrink. "
                "Use another factor, or format zarr or ome-zarr.",
                option="factor",
            )
        sizes, (down, across) = self.levels[0].sizes, self.window(-1)
        top = down if down == across else f"{down}x{across}"
        overhangs = {str(dim): -sizes[dim] % self.windows[-1][dim] for dim in self.plane}
        if not (added := [f"{cells} along {dim!r}" for dim, cells in overhangs.items() if cells]):
            return warnings
        return [
            *warnings,
            f"A GeoTIFF's overviews share its extent, so it is filled up to a multiple of "
            f"{top} with missing cells: {' and '.join(added)}.",
        ]

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        full = {dim: self.levels[-1].sizes[dim] * self.windows[-1][dim] for dim in self.plane}
        return [tuple(size // one[dim] for dim, size in full.items()) for one in self.windows]

    @property
    def _has_mask(self) -> bool:
        first = self._layers[0]
        is_marked = first.dtype.kind == "f" or "_FillValue" in first.attrs or has_alpha(first.attrs)
        return super()._has_mask or (self._shapes[0] != first.shape[-2:] and not is_marked)

    @property
    def _is_interleaved(self) -> bool:
        """Each variable's tiles are made by tasks of its own."""
        return len(self._layers) == 1 and prod(self._layers[0].shape[:-2]) <= _MOST_INTERLEAVED
