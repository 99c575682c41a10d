"""Reading TIFF, GeoTIFF and COG."""

import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (adds the rio accessor)
import xarray as xr
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from xpool.errors import listed
from xpool.formats.boxes import MIB, Box, grid, shape_of, slabs, spanned, within
from xpool.formats.files import File
from xpool.formats.gdal_files import IMAGE, Files, page_of, reading
from xpool.formats.sidecars import Placement, placement, with_sidecars
from xpool.formats.variables import UNNAMED, check_labels, on_demand
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import FLOAT64, Array, DType, mean_type

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

# Tags that describe the file or name variables that are not here.
_NOT_ATTRIBUTES = re.compile(
    r"TIFFTAG_(.?RESOLUTION|M..SAMPLE).*|NETCDF_.*|.*#.*|coordinates|grid_mapping"
)


def read(file: File, group: str | None) -> xr.Dataset:
    directories, files = _directories(file), with_sidecars(file)
    level = _level(files, (group or "").strip("/") or "0")
    with reading(files, level) as raster:
        pages, total = _pages(raster, directories)
        with page_of(raster, pages[-1]) as last:
            _check_complete(last, file.size)
        dataset = xr.Dataset({UNNAMED: _pixels(raster, files, level, pages)})
        dataset.coords["band"] = np.arange(1, dataset.sizes["band"] + 1)
        if others := total - len(pages):
            warning = f"Left out {others} of {total} pages (not of the first one's size)."
            dataset.encoding["warnings"] = [warning]
        # Sidecars count in cells of the full resolution.
        return _georeferenced(dataset, placement(raster, {} if level else files))


def _level(files: Files, group: str) -> int:
    """A pyramid's levels are its groups, in this format as in the others."""
    if group == "0":
        return 0
    with reading(files) as raster:
        count = 0 if raster.subdatasets else len(raster.overviews(1))
    if group not in (levels := [str(level) for level in range(count + 1)]):
        raise PoolingError(
            f"it has no group {group!r}. A TIFF's groups are its levels: {listed(levels)}."
        )
    return int(group)


def _pages(raster: Any, directories: Sequence[int]) -> tuple[Sequence[int | None], int]:
    """Where a stack's like-sized images start, and the number of all. GDAL shows only the first."""
    names = [name for key, name in raster.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    pages = [directories[int(name.split(":")[1]) - 1] for name in names]
    shapes = [text for key, text in raster.tags(ns="SUBDATASETS").items() if key.endswith("_DESC")]
    shapes = [text.partition("(")[2] for text in shapes]
    pages = [page for page, shape in zip(pages, shapes, strict=True) if shape == shapes[0]]
    promised = re.search(
        r"(?s)^ImageJ=.*\bimages=(\d+)", raster.tags().get("TIFFTAG_IMAGEDESCRIPTION", "")
    )
    if promised and int(promised[1]) > max(len(pages), 1) * raster.count:
        raise PoolingError(
            f"it lists {max(len(pages), 1)} of the {promised[1]} images of an ImageJ stack. "
            "Save it as OME-Zarr or BigTIFF."
        )
    return pages if len(pages) > 1 else [None], max(len(shapes), 1)


def _directories(source: File) -> list[int]:
    """Where each page starts. It points at the next; GDAL takes a broken chain for a short one."""
    with source.open() as file:
        order: Any = "little" if file.read(2) == b"II" else "big"

        def number(size: int) -> int:
            if len(data := file.read(size)) < size:
                raise PoolingError("it is truncated. Copy or download it again.")
            return int.from_bytes(data, order)

        # The bytes of a count of entries, of an entry and of an offset: TIFF's, or BigTIFF's.
        count, entry, offset = (2, 12, 4) if number(2) == 42 else (8, 20, 8)
        file.seek(offset)
        seen: dict[int, None] = {}
        while (directory := number(offset)) and directory not in seen:
            seen[directory] = None
            file.seek(directory)
            file.seek(entry * number(count), 1)
    return list(seen)


def _check_complete(raster: Any, size: int) -> None:
    last = tuple(slice(length - 1, length) for length in (raster.count, *raster.shape))
    end = sum(next(_stored_blocks(raster, last)))
    if end > size:
        raise PoolingError(
            f"it is truncated, with {size} of at least {end} bytes. Copy or download it again."
        )


def _pixels(raster: Any, files: Files, level: int, pages: Sequence[int | None]) -> xr.Variable:
    dtype = np.dtype("complex64" if raster.dtypes[0] == "complex_int16" else raster.dtypes[0])
    attrs = _attributes(raster, dtype)
    flags = raster.mask_flag_enums[0]
    has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
    packings = set(zip(raster.scales, raster.offsets, strict=True))
    # Attributes can express neither a mask nor a scale per band, so these are applied here.
    decoded = has_mask or len(packings) > 1
    if decoded:
        dtype = mean_type(dtype) if packings == {(1, 0)} else np.result_type(dtype, FLOAT64)
        attrs = without(attrs, *ATTRIBUTES)
    elif packings != {(1, 0)}:
        attrs["scale_factor"], attrs["add_offset"] = packings.pop()

    dims, chunks = ["page", "band", "y", "x"], [1, *_block(raster)]
    shape = [len(pages), raster.count, *raster.shape]
    # An ordinary file has one page, and in a stack of grey pages each is a band.
    absent = 0 if len(pages) == 1 else 1 if raster.count == 1 else None
    if absent is not None:
        del dims[0], shape[absent], chunks[absent]
    reader = partial(_read, files, level, pages, absent, dtype, decoded)
    return on_demand(reader, dims, shape, dtype, attrs, chunks)


def _attributes(raster: Any, dtype: DType) -> dict[str, Any]:
    bands = [raster.tags(index) for index in raster.indexes]
    shared = {
        key: text for key, text in bands[0].items() if all(one.get(key) == text for one in bands)
    }
    attrs = {k: v for k, v in (raster.tags() | shared).items() if not _NOT_ATTRIBUTES.fullmatch(k)}
    if raster.nodata is not None:
        attrs["_FillValue"] = raster.nodata
    if len(set(raster.units)) == 1 and raster.units[0]:
        attrs["units"] = raster.units[0]
    if all(raster.descriptions):
        attrs["band_names"] = list(raster.descriptions)
    if raster.colorinterp[0] == ColorInterp.palette:
        colours = raster.colormap(1)
        attrs["palette"] = np.array([colours[index] for index in sorted(colours)], np.uint8).ravel()
    elif set(raster.colorinterp) - {ColorInterp.gray, ColorInterp.undefined}:
        attrs["color_interpretation"] = " ".join(one.name for one in raster.colorinterp)
    return attrs


def _georeferenced(dataset: xr.Dataset, place: Placement) -> xr.Dataset:
    crs, transform, (points, points_crs), rpcs = place
    height, width = dataset.sizes["y"], dataset.sizes["x"]
    if crs:
        dataset.rio.write_crs(crs, inplace=True)
    if not transform.is_identity:
        dataset.rio.write_transform(transform, inplace=True)
        if transform.b == transform.d == 0:
            check_labels(8 * (height + width))
            dataset.coords["y"] = transform.f + transform.e * (np.arange(height) + 0.5)
            dataset.coords["x"] = transform.c + transform.a * (np.arange(width) + 0.5)
            dataset.rio.write_coordinate_system(inplace=True)
    elif points:
        dataset.rio.write_gcps(points, points_crs, inplace=True)
    if rpcs:
        mapping = dataset.coords.get("spatial_ref", xr.DataArray(0))
        dataset.coords["spatial_ref"] = mapping.assign_attrs(rpcs=json.dumps(rpcs.to_dict()))
    if "spatial_ref" in dataset.coords:
        dataset[UNNAMED].encoding.pop("grid_mapping", None)
        dataset[UNNAMED].attrs["grid_mapping"] = "spatial_ref"
    return dataset


def _read(
    files: Files,
    level: int,
    pages: Sequence[int | None],
    absent: int | None,
    dtype: DType,
    decoded: bool,
    box: Box,
) -> Array:
    full = box if absent is None else (*box[:absent], slice(0, 1), *box[absent:])
    stack = np.empty(shape_of(full), dtype)
    with (
        replace(files[IMAGE]).remembered() as image,
        reading({**files, IMAGE: image}, level) as raster,
    ):
        for offset, values in zip(pages[full[0]], stack, strict=True):
            with page_of(raster, offset) as page:
                image.expect(_stored_blocks(page, full[1:]))
                (_read_decoded if decoded else _read_stored)(page, full[1:], values)
    return stack if absent is None else stack.squeeze(absent)


def _read_stored(raster: Any, box: Box, values: Array) -> None:
    raster.read(raster.indexes[box[0]], window=Window.from_slices(*box[1:]), out=values)


def _read_decoded(raster: Any, box: Box, values: Array) -> None:
    for part in slabs(box, _block(raster), MIB):
        bands, window = part[0], Window.from_slices(*part[1:])
        stored = raster.read(raster.indexes[bands], window=window, masked=True)
        cells = values[within(part, box)]
        cells[...] = stored.data
        np.copyto(cells, np.nan, where=stored.mask)
        cells *= np.array(raster.scales[bands])[:, None, None]
        cells += np.array(raster.offsets[bands])[:, None, None]


def _stored_blocks(raster: Any, box: Box) -> Iterator[tuple[int, int]]:
    """The offset and the length of each tile or strip that the box touches."""
    for band, row, column in grid(spanned(box, _block(raster))):
        offset, size = (
            int(raster.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", bidx=band + 1) or 0)
            for key in ("OFFSET", "SIZE")
        )
        yield offset, size


def _block(raster: Any) -> tuple[int, ...]:
    """The bands, rows and columns that are decoded together."""
    bands = raster.count if raster.interleaving == Interleaving.pixel else 1
    return bands, *raster.block_shapes[0]
