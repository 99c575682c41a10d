"""A pyramid as a Cloud Optimized GeoTIFF, whose overviews are its levels."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.session import DummySession

from xpool.errors import explain
from xpool.formats.raster_grid import find_grid
from xpool.formats.tiff.gdal_files import stored_block
from xpool.formats.tiff.tags import colour_options
from xpool.formats.tiff.writer import GeoTiffWriter, find_layers, tile_options, write_layers
from xpool.formats.writer import sidecar_of
from xpool.labels.bands import has_alpha
from xpool.schema.request import Codec
from xpool_kernels import PoolingError
from xpool_kernels.stopping import current_stop

_TILE = 512
# Viewers fetch a tile of all bands at once, but one of very many bands would fill the memory.
_MOST_INTERLEAVED = 16
_SETTINGS = {
    "GDAL_TIFF_OVR_BLOCKSIZE": _TILE,
    "GDAL_CACHEMAX": 64 * 2**20,
    "GDAL_TIFF_INTERNAL_MASK": True,
}


class CogWriter(GeoTiffWriter):
    """Writes a pyramid as one Cloud Optimized GeoTIFF."""

    def holds(self, name: Hashable) -> bool:
        return name in self.reductions

    def check(self) -> list[str]:
        super().check()
        sizes, top = self.levels[0].sizes, self.factor ** (len(self.levels) - 1)
        overhangs = {str(dim): -sizes[dim] % top for dim in self.plane}
        if not (added := [f"{cells} along {dim!r}" for dim, cells in overhangs.items() if cells]):
            return []
        return [
            f"A GeoTIFF's overviews share its extent, so it is filled up to a multiple of "
            f"{top} with missing cells: {' and '.join(added)}."
        ]

    def write(self, path: Path, threads: int) -> None:
        """Each level becomes a plain file beside ``path``, and GDAL copies them tile by tile."""
        levels = self.levels
        parts = [path.with_name(f"level-{number}.tif") for number in range(len(levels))]
        layers = [find_layers(level, self.plane) for level in levels]
        first = layers[0][0]
        top = layers[-1][0].shape[-2:]
        shapes = [
            tuple(size * self.factor**n for size in top) for n in reversed(range(len(levels)))
        ]
        is_marked = first.dtype.kind == "f" or "_FillValue" in first.attrs
        masks = shapes[0] != first.shape[-2:] and not (is_marked or has_alpha(first.attrs))
        for number, level in enumerate(levels):
            # An overview has no place of its own, and the labels of a single cell would be no grid.
            grid = {} if number else find_grid(level, first)
            write_layers(
                level, layers[number], grid, parts[number], "none", shapes[number], masks=masks
            )
        try:
            with rasterio.Env(session=DummySession(), **_SETTINGS):
                joined = path.with_name("levels.vrt")
                _join(parts, joined)
                options = _options(parts[0], self.codec or "deflate", threads)
                if "palette" not in first.attrs:
                    options |= colour_options(layers[0])
                with _emptied_on_stop(parts):
                    rasterio.shutil.copy(joined, path, "GTiff", copy_src_overviews=True, **options)
                if not all(_has_all_tiles(path, level) for level in range(len(levels))):
                    raise PoolingError("some tiles are missing")
        except Exception as error:  # GDAL's errors have no public base class.
            current_stop().check()
            raise PoolingError(
                f"The GeoTIFF could not be written whole ({explain(error)}). The disk may be full: "
                "it needs room for the file, and for all levels uncompressed."
            ) from error
        if sidecar_of(parts[0]).exists():
            sidecar_of(parts[0]).replace(sidecar_of(path))


@contextmanager
def _emptied_on_stop(parts: Sequence[Path]) -> Iterator[None]:
    """rasterio cannot interrupt a copy, but GDAL gives up when its sources end early."""
    with ExitStack() as stack:
        for part in parts:
            # Opened now, since a stop also removes its name.
            file = stack.enter_context(part.open("r+b"))
            stack.enter_context(current_stop().interrupting(partial(file.truncate, 0)))
        yield


def _has_all_tiles(path: Path, level: int) -> bool:
    """GDAL does not report a write that fails in its threads, or as it closes the file."""
    with rasterio.open(path, overview_level=level - 1) as image:
        bands = image.indexes if image.count > _MOST_INTERLEAVED else [1]
        # After a tile of all bands, GDAL repeats its last four bytes.
        end = path.stat().st_size - (4 if len(bands) == 1 else 0)
        for band, ((row, column), _) in product(bands, image.block_windows(1)):
            offset, size = stored_block(image, band, row, column)
            if not size or offset + size > end:
                return False
    return True


def _join(parts: Sequence[Path], path: Path) -> None:
    """A virtual raster of the first part, with the others for its overviews."""
    rasterio.shutil.copy(parts[0], path, driver="VRT")
    document = ElementTree.parse(path)
    for band in document.findall("VRTRasterBand"):
        for part in parts[1:]:
            overview = ElementTree.SubElement(band, "Overview")
            ElementTree.SubElement(overview, "SourceFilename", relativeToVRT="1").text = part.name
            ElementTree.SubElement(overview, "SourceBand").text = band.get("band")
    document.write(path, encoding="utf-8")


def _options(first: Path, codec: Codec, threads: int) -> dict[str, Any]:
    with rasterio.open(first) as image:
        bands, dtype = image.count, np.dtype(image.dtypes[0])
    return {
        **tile_options(_TILE, codec, dtype),
        "interleave": "pixel" if bands <= _MOST_INTERLEAVED else "band",
        # The job's other threads are idle by now.
        "num_threads": min(max(threads, 1), os.cpu_count() or 1),
    }
