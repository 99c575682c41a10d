"""Reading TIFF, GeoTIFF and COG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from xpool.boxes import MIB, Box, shape_of, slabs, within
from xpool.errors import listed
from xpool.formats.placing import Placement, georeferenced
from xpool.formats.tiff.attributes import attributes, nodata_values
from xpool.formats.tiff.blocks import block_shape, decode_blocks, is_plain, stored_blocks
from xpool.formats.tiff.directories import DirectoryReader, Tag
from xpool.formats.tiff.gdal_files import IMAGE, TiffFiles, page_of, reading
from xpool.formats.tiff.sidecars import placement, with_sidecars
from xpool.formats.variables import UNNAMED, unindexed
from xpool.graph.derived import Reader, on_demand
from xpool.labels import fills
from xpool.schema.formats import load
from xpool.storage.files import File
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType, as_cell, mean_type

_ASSOCIATED_ALPHA = 1
# None, LZW, deflate under both of its numbers, PackBits and zstd.
_LOSSLESS = (1, 5, 8, 32946, 32773, 50000)


@dataclass(frozen=True)
class _PixelReader:
    """A reader of boxes from one level of a TIFF."""

    files: TiffFiles
    level: int
    pages: Sequence[int | None]
    absent: int | None
    """The axis, of pages or of bands, that the variable lacks."""
    dtype: DType
    has_mask: bool
    nodata: Sequence[Any] | None
    """For each band, if missing cells are to be read as NaN."""

    def __call__(self, box: Box) -> Array:
        files, absent = self.files, self.absent
        full = box if absent is None else (*box[:absent], slice(0, 1), *box[absent:])
        stack = np.empty(shape_of(full), self.dtype)
        with files[IMAGE].cached() as image, reading({**files, IMAGE: image}, self.level) as raster:
            for offset, values in zip(self.pages[full[0]], stack, strict=True):
                with page_of(raster, offset) as page:
                    image.expect(stored_blocks(page, full[1:]))
                    if self.nodata:
                        self._read_masked(page, full[1:], self.nodata, values)
                    elif not decode_blocks(image, page, full[1:], values):
                        window = Window.from_slices(*full[2:])
                        page.read(page.indexes[full[1]], window=window, out=values)
        return stack if absent is None else stack.squeeze(absent)

    def _read_masked(self, raster: Any, box: Box, by_band: Sequence[Any], values: Array) -> None:
        for part in slabs(box, block_shape(raster), MIB):
            bands, window = part[0], Window.from_slices(*part[1:])
            stored = raster.read(raster.indexes[bands], window=window)
            cells = values[within(part, box)]
            cells[...] = stored
            if self.has_mask:
                cells[:, raster.read_masks(1, window=window) == 0] = np.nan
            for plane, raw, nodata in zip(cells, stored, by_band[bands], strict=True):
                if (fill := as_cell(nodata, raw.dtype)) is not None:
                    plane[fills.matches(raw, fill, like_gdal=True)] = np.nan


def read(file: File, group: str | None) -> xr.Dataset:
    directories, is_premultiplied = find_directories(file)
    files = with_sidecars(file)
    level = _level(files, (group or "").strip("/") or "0")
    with reading(files, level) as raster:
        pages, total = _pages(raster, directories)
        with page_of(raster, pages[-1]) as last:
            file.check_size(end_of_pixels(last))
        attrs = attributes(raster, files, is_premultiplied=is_premultiplied)
        history = {"history": attrs.pop("history")} if "history" in attrs else {}
        pixels = _pixels(raster, files, level, pages, attrs)
        bands = xr.Variable("band", np.arange(1, pixels.sizes["band"] + 1))
        dataset = unindexed({UNNAMED: pixels, "band": bands}, (), history)
        # Results of the first release have the source's on the bands, which hides the file's own.
        dataset.encoding["history"] = "\n".join(raster.tags(n).get("history", "") for n in (0, 1))
        dataset.encoding["read_sidecars"] = len(files) > 1
        if others := total - len(pages):
            warning = f"Left out {others} of {total} pages (not of the first one's size)."
            dataset.encoding["warnings"] = [warning]
        place = _overview_placement(files, raster) if level else placement(raster, files)
        return georeferenced(dataset, [UNNAMED], "y", "x", place)


def _overview_placement(files: TiffFiles, overview: Any) -> Placement:
    """Sidecars count in cells of the full resolution."""
    own = placement(overview, {})
    with reading(files) as image:
        whole = placement(image, files)
        scale = Affine.scale(image.width / overview.width, image.height / overview.height)
    if whole.transform.is_identity:
        return own
    return own._replace(crs=whole.crs, transform=whole.transform * scale)


def _level(files: TiffFiles, group: str) -> int:
    """A pyramid's levels are its groups, in this format as in the others."""
    if group == "0":
        return 0
    with reading(files) as raster:
        count = 0 if raster.subdatasets else len(raster.overviews(1))
    if group not in (levels := [str(level) for level in range(count + 1)]):
        raise PoolingError(
            f"it has no group {group!r}. A TIFF's groups are its levels: {listed(levels)}.",
            option="group",
        )
    return int(group)


def _pages(raster: Any, directories: Sequence[int]) -> tuple[Sequence[int | None], int]:
    """Where a stack's like-sized images start, and the number of all. GDAL shows only the first."""
    listing = raster.tags(ns="SUBDATASETS")
    names = [name for key, name in listing.items() if key.endswith("_NAME")]
    shapes = [text.partition("(")[2] for key, text in listing.items() if key.endswith("_DESC")]
    pages = [directories[int(name.split(":")[1]) - 1] for name in names]
    pages = [page for page, shape in zip(pages, shapes, strict=True) if shape == shapes[0]]
    return pages if len(pages) > 1 else [None], max(len(shapes), 1)


def find_directories(source: File) -> tuple[list[int], bool]:
    """Where each page starts, and whether its colours are premultiplied."""
    with source.open() as stream:
        starts = (reader := DirectoryReader(stream)).starts()
        return starts, reader.numbers(starts[0]).get(Tag.EXTRA_SAMPLES) == _ASSOCIATED_ALPHA


def _is_plain(file: File, dtype: DType) -> bool:
    with file.open() as stream:
        return is_plain(
            (reader := DirectoryReader(stream)).numbers(reader.first()), dtype, _LOSSLESS
        )


def end_of_pixels(raster: Any) -> int:
    last = tuple(slice(length - 1, length) for length in (raster.count, *raster.shape))
    return sum(next(stored_blocks(raster, last)))


def _pixels(
    raster: Any, files: TiffFiles, level: int, pages: Sequence[int | None], attrs: dict[str, Any]
) -> xr.Variable:
    dtype = np.dtype("complex64" if raster.dtypes[0] == "complex_int16" else raster.dtypes[0])
    flags, nodata = raster.mask_flag_enums[0], nodata_values(raster)
    has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
    encoding: dict[str, Any] = {"rasterio_dtype": dtype.name}
    is_shared = len({str(one) for one in nodata}) == 1
    if is_shared and nodata[0] is not None:
        attrs["_FillValue"] = nodata[0]
    # Attributes can express neither a mask nor a nodata for each band, so these become NaN.
    masked = nodata if has_mask or not is_shared else None
    if masked and dtype.kind in "iu":
        encoding |= {"masked_type": dtype.name, "has_one_mask": is_shared and len(pages) == 1}
        dtype = mean_type(dtype)

    dims, chunks = ["page", "band", "y", "x"], [1, *block_shape(raster)]
    shape = [len(pages), raster.count, *raster.shape]
    # An ordinary file has one page, and in a stack of grey pages each is a band.
    absent = 0 if len(pages) == 1 else 1 if raster.count == 1 else None
    if absent is not None:
        del dims[0], shape[absent], chunks[absent]
    reader: Reader = _PixelReader(files, level, pages, absent, dtype, has_mask, masked)
    if len(pages) > 1 and not masked and nodata[0] is None and _is_plain(files[IMAGE], dtype):
        # GDAL walks past all earlier pages whenever it opens one.
        page_shape = raster.count, *raster.shape
        reader = load("tiff.stacks:page_reader")(files[IMAGE], pages, page_shape, dtype)
    variable = on_demand(reader, dims, shape, dtype, attrs, chunks)
    variable.encoding |= encoding
    return variable
