"""Stacks of TIFF pages along time, channel and z, whose pixels tifffile decodes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from xpool.boxes import Box, chunk_counts, grid, overlap, shape_of, spanned
from xpool.formats.contiguous import Contiguous, c_strides
from xpool.formats.refusals import in_member
from xpool.formats.zarr import ome
from xpool.graph.derived import Reader, on_demand
from xpool.labels.units import spelled_out
from xpool.storage.files import File
from xpool.storage.paths import DataRoots, StoragePath
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType, limits

PLANE = np.dtype([("file", "i4"), ("directory", "i8"), ("skipped", "i8")])
"""Where a plane is. Directory 0 is the file's first, and ImageJ may store many planes after it."""
ABSENT = -1
Spacing: TypeAlias = Mapping[str, tuple[float, str]]
"""With its unit, for the axes that have one."""
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_PRIMARIES = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class Channel(NamedTuple):
    label: str | None = None
    colour: str = "FFFFFF"
    shown: Sequence[float] | None = None
    """The values that a viewer shows as black and as the full colour."""


class Stack(NamedTuple):
    """What a file says of its pages."""

    paths: Sequence[StoragePath]
    planes: Array
    """Of `PLANE`, along time, channel and z."""
    spacing: Spacing
    channels: Sequence[Channel] = ()
    name: str | None = None


@contextmanager
def opened(file: File) -> Iterator[Any]:
    """As a plain TIFF: otherwise tifffile would itself open the files that this one names."""
    with (
        file.open() as stream,
        TiffFile(stream, name="image", size=file.size, is_ome=False) as tiff,
    ):
        yield tiff


@contextmanager
def member(paths: Sequence[StoragePath], number: int, roots: DataRoots | None) -> Iterator[File]:
    """One of a stack's files. If there are several, a refusal says which."""
    naming = in_member(paths[number]) if len(paths) > 1 else nullcontext()
    with naming, File.at(paths[number], roots).cached() as file:
        yield file


def count_levels(file: File, plane: Any) -> int:
    with opened(file) as tiff:
        return 1 + len(_page(tiff, plane["directory"], 0).subifds or ())


def as_dataset(stack: Stack, roots: DataRoots | None, level: int = 0) -> xr.Dataset:
    """Axes of one cell are left out. The samples of a pixel, such as its colours, are channels."""
    first = stack.planes[stack.planes["file"] != ABSENT][0]
    with member(stack.paths, first["file"], roots) as file, opened(file) as tiff:
        full, page = (_page(tiff, first["directory"], one) for one in (0, level))
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        file.check_size(max(ends) + int(stack.planes["skipped"].max()))
        (samples, *plane), block, dtype = _shape(page), _block(page), np.dtype(page.dtype)
        windows = dict(zip("yx", map(_window, _shape(full)[1:], plane), strict=True))
        attrs = _palette(page)
        chunks = None if page.is_final else (1, block[0], 1, *block[1:])
    times, channels, depth = stack.planes.shape
    sizes = dict(zip(_TYPES, (times, channels * samples, depth, *plane), strict=True))
    kept = [dim in "yx" or size > 1 for dim, size in sizes.items()]
    dims = [dim for dim, is_kept in zip(sizes, kept, strict=True) if is_kept]
    reader = _StackReader(stack.paths, roots, stack.planes, level, (samples, *plane), dtype, kept)
    chunks = chunks and tuple(np.compress(kept, chunks).tolist())
    pixels = on_demand(reader, dims, [sizes[dim] for dim in dims], dtype, attrs, chunks)
    described = {"multiscales": [_image(stack, dims, windows)]}
    shown = {"omero": {"channels": _channels(stack, sizes["c"], samples, dtype)}}
    dataset = ome.labelled(pixels, described | shown, "0", False)
    dataset.encoding |= {"files": stack.paths, "spacing": stack.spacing}
    if absent := int((stack.planes["file"] == ABSENT).sum()):
        warning = f"{absent} of {stack.planes.size} planes were never stored, and read as 0."
        dataset.encoding["warnings"] = [warning]
    return dataset


def page_reader(
    file: File, directories: Sequence[Any], shape: Sequence[int], dtype: DType
) -> Reader:
    """For pages of this shape. It has no axis for their samples if they have only one."""
    planes = np.zeros((len(directories), 1, 1), PLANE)
    planes["directory"][:, 0, 0] = directories
    kept = [True, shape[0] > 1, False, True, True]
    return _StackReader([file.store.path], file.store.roots, planes, 0, (*shape,), dtype, kept)


def _palette(page: Any) -> dict[str, Any]:
    """It marks the cells as classes, as in a GeoTIFF."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return {}
    opaque = np.vstack([page.colormap >> 8, np.full(page.colormap.shape[1], 255)])
    return {"palette": opaque.T.astype(np.uint8).ravel()}


def _window(full: int, size: int) -> float:
    """Of a level of a file's own pyramid, which rounds its size up or down."""
    whole = 2 ** round(np.log2(full / size))
    return next((n for n in (whole, round(full / size)) if abs(full / n - size) < 1), full / size)


def _image(stack: Stack, dims: Sequence[str], windows: Mapping[str, float]) -> dict[str, Any]:
    """In OME-Zarr's terms."""
    axes, scale, translation = [], [], []
    for dim in dims:
        (step, unit), window = stack.spacing.get(dim, (1.0, "")), windows.get(dim, 1)
        axes.append(
            {"name": dim, "type": _TYPES[dim]} | ({"unit": spelled_out(unit)} if unit else {})
        )
        scale.append(step * window)
        translation.append(step * (window - 1) / 2)
    return {"name": stack.name, "axes": axes, "datasets": [ome.level("0", scale, translation)]}


def _channels(stack: Stack, count: int, samples: int, dtype: DType) -> list[dict[str, Any]]:
    channels = stack.channels if len(stack.channels) == count else [Channel()] * count
    if count == samples == len(_PRIMARIES) and not channels[-1].label:
        channels = [Channel(*one) for one in _PRIMARIES.items()]
    least, most = map(float, limits(dtype) if dtype.kind in "biu" else (0, 1))
    found = []
    for label, colour, shown in channels:
        start, end = shown or (least, most)
        window = {"min": min(least, start), "max": max(most, end), "start": start, "end": end}
        named = {"label": label} if label else {}
        found.append(named | {"color": colour, "active": True, "window": window})
    return found


@dataclass(frozen=True)
class _StackReader:
    """A reader of boxes from a stack."""

    paths: Sequence[StoragePath]
    roots: DataRoots | None
    planes: Array
    level: int
    page_shape: tuple[int, ...]
    dtype: DType
    kept: Sequence[bool]
    """Which of the five axes the variable has."""

    def __call__(self, box: Box) -> Array:
        given = iter(box)
        t, c, z, y, x = full = tuple(next(given) if one else slice(0, 1) for one in self.kept)
        values, samples = np.zeros(shape_of(full), self.dtype), self.page_shape[:1]
        (channels,) = spanned((c,), samples)
        planes = self.planes[t, channels.start : channels.stop, z]
        for number in np.unique(planes["file"][planes["file"] != ABSENT]):
            with member(self.paths, number, self.roots) as file, opened(file) as tiff:
                for time, channel, depth in np.argwhere(planes["file"] == number):
                    (in_box,), (own,) = overlap((c,), samples, (channels[channel],))
                    plane, target = planes[time, channel, depth], values[time, in_box, depth]
                    self._read(file, tiff, plane, (own, y, x), target)
        return values.reshape(shape_of(box))

    def _read(self, file: File, tiff: Any, plane: Any, box: Box, values: Array) -> None:
        page = _page(tiff, plane["directory"], self.level)
        if (_shape(page), page.dtype) != (self.page_shape, self.dtype):
            raise PoolingError(
                "A page differs from the stack's first in size or type. "
                "Leave it out, or save it like the others."
            )
        if not page.is_final:
            _decode(file, page, box, values)
            return
        dtype, (_, _, height, width, interleaved) = (
            self.dtype.newbyteorder(tiff.byteorder),
            page.shaped,
        )
        plane_step, row, pixel, sample = c_strides((1, height, width, interleaved), dtype)
        strides = sample if interleaved > 1 else plane_step, row, pixel
        start = page.dataoffsets[0] + int(plane["skipped"])
        values[...] = Contiguous(file, start, strides, dtype)(box)


def _decode(file: File, page: Any, box: Box, values: Array) -> None:
    block, stream = _block(page), page.parent.filehandle
    indices = list(grid(spanned(box, block)))
    numbers = np.ravel_multi_index(np.transpose(indices), chunk_counts(_shape(page), block))
    stored = [(page.dataoffsets[n], page.databytecounts[n]) for n in numbers]
    file.expect(stored)
    for index, number, (offset, size) in zip(indices, numbers.tolist(), stored, strict=True):
        if size:
            file.check_size(offset + size)
            stream.seek(offset)
            cells, *_ = page.decode(stream.read(size), number, jpegtables=page.jpegtables)
            in_box, in_block = overlap(box, block, index)
            values[in_box] = cells[0].transpose(2, 0, 1)[in_block]


def _page(tiff: Any, directory: int, level: int) -> Any:
    page = tiff.pages.first if not directory else _page_at(tiff, directory)
    return _page_at(tiff, page.subifds[level - 1]) if level else page


def _page_at(tiff: Any, offset: int) -> Any:
    tiff.filehandle.seek(int(offset))
    return TiffPage(tiff, index=1)


def _shape(page: Any) -> tuple[int, ...]:
    """Samples, rows and columns."""
    return page.samplesperpixel, page.imagelength, page.imagewidth


def _block(page: Any) -> tuple[int, ...]:
    """What is decoded together."""
    sides = page.tile[-2:] if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    return page.shaped[-1], *sides
