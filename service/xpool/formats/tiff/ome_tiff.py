"""OME-TIFF, whose XML says which page of which file each plane is."""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.formats.refusals import in_member
from xpool.formats.tiff import stacks
from xpool.formats.tiff.directories import DirectoryReader
from xpool.formats.tiff.stacks import ABSENT, PLANE, Channel, Stack
from xpool.formats.variables import check_declared
from xpool.storage import open_store
from xpool.storage.files import File
from xpool.storage.paths import StoragePath, locate_beside
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_WHITE = -1


def read(file: File, group: str | None) -> xr.Dataset | None:
    """None if the XML is not about this file, as when a converter has copied it."""
    with stacks.opened(file) as tiff:
        page = tiff.pages.first
        root, shape = _parsed(page.description), (page.imagelength, page.imagewidth)
    own, others = root.get("UUID"), []
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        others = [_beside(file, pointer.attrib["MetadataFile"])]
        with in_member(others[0]):
            root = _parsed(_metadata(File.at(others[0], file.store.roots)))
    images = [one for one in root.iterfind("{*}Image") if one.find("{*}Pixels") is not None]
    if shape not in {(_size(one, "Y"), _size(one, "X")) for one in images}:
        return None
    series, level = _chosen(images, group)
    stack = _stack(file, own, images[series], _pages_before(images[:series]))
    first = stack.planes[stack.planes["file"] != ABSENT][0]
    count = stacks.count_levels(File.at(stack.paths[first["file"]], file.store.roots), first)
    if level not in (levels := [*map(str, range(count))]):
        raise PoolingError(
            f"it has no level {level!r}. Its levels are {listed(levels)}.", option="group"
        )
    dataset = stacks.as_dataset(stack, file.store.roots, int(level))
    dataset.encoding["files"] = [*stack.paths, *others]
    return dataset


def _parsed(text: str | bytes) -> Element:
    return ElementTree.fromstring(text.strip())


def _metadata(file: File) -> str | bytes:
    if file.store.path.suffix.lower() in (".ome", ".xml"):
        check_declared(8 * file.size, "metadata, once parsed,", "Split the dataset.")
        with file.open() as stream:
            return bytes(stream.read())
    with stacks.opened(file) as tiff:
        return str(tiff.pages.first.description)


def _beside(file: File, name: str) -> StoragePath:
    path = locate_beside(file.store.path, name)
    if file.store.roots:
        file.store.roots.check(path, name)
    if not open_store(path).exists():
        raise PoolingError(f"it is one of a set, and {name!r} is missing. Put that file beside it.")
    return path


def _chosen(images: Sequence[Element], group: str | None) -> tuple[int, str]:
    """The series and its level. A lone series is not named."""
    parts = [part for part in (group or "").split("/") if part]
    if len(images) == 1:
        return 0, "/".join(parts) or "0"
    if not parts or parts[0] not in map(str, range(len(images))):
        names = (f"{n}: {one.get('Name', 'unnamed')}" for n, one in enumerate(images))
        raise PoolingError(
            f"it has several series ({listed(names)}). Set group to one's number.", option="group"
        )
    return int(parts[0]), "/".join(parts[1:]) or "0"


def _pixels(image: Element) -> Any:
    return image.find("{*}Pixels")


def _size(image: Element, axis: str) -> int:
    return int(_pixels(image).attrib[f"Size{axis}"])


def _planes_along(image: Element) -> dict[str, int]:
    """The samples of a pixel count as channels, but share a page."""
    channel = _pixels(image).find("{*}Channel")
    samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    return {
        "T": _size(image, "T"),
        "C": max(_size(image, "C") // samples, 1),
        "Z": _size(image, "Z"),
    }


def _pages_before(images: Sequence[Element]) -> int:
    return sum(prod(_planes_along(one).values()) for one in images)


def _stack(file: File, own: str | None, image: Element, first_page: int) -> Stack:
    pixels, sizes = _pixels(image), _planes_along(image)
    check_declared(PLANE.itemsize * prod(sizes.values()), "a table of planes", "Split it.")
    runs = pixels.findall("{*}TiffData") or [
        Element("TiffData", IFD=str(first_page), PlaneCount="0")
    ]
    homes = [run.find("{*}UUID") for run in runs]
    # A file that was renamed still has its UUID.
    names = [None if one is None or one.text == own else one.get("FileName") for one in homes]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    paths = [_beside(file, name) if name else file.store.path for name in numbers]

    @cache
    def starts(number: int) -> list[int]:
        with stacks.member(paths, number, file.store.roots) as one, one.open() as stream:
            return DirectoryReader(stream).starts()

    order = pixels.get("DimensionOrder", "XYZCT")[:1:-1]
    planes = np.full([sizes[axis] for axis in order], np.array((ABSENT, 0, 0), PLANE))
    for run, name in zip(runs, names, strict=True):
        _place(run, order, planes, numbers[name], starts)
    if (planes["file"] == ABSENT).all():
        raise PoolingError("it has none of the pages that its metadata lists. Copy it again.")
    planes = planes.transpose([order.index(axis) for axis in sizes])
    channels = [*map(_channel, pixels.iterfind("{*}Channel"))]
    return Stack(paths, planes, _spacing(pixels), channels, image.get("Name"))


def _place(
    run: Element, order: str, planes: Array, number: int, starts: Callable[[int], list[int]]
) -> None:
    """A run of planes in consecutive pages. Without IFD and PlaneCount, it takes all pages."""
    corner = [int(run.get(f"First{axis}", 0)) for axis in order]
    rest = planes.reshape(-1)[np.ravel_multi_index(corner, planes.shape) :]
    count = int(run.get("PlaneCount", run.get("NumPlanes", "IFD" in run.attrib))) or len(rest)
    first = int(run.get("IFD", 0))
    pages = starts(number)[first : first + min(count, len(rest))]
    rest["file"][: len(pages)], rest["directory"][: len(pages)] = number, pages


def _spacing(pixels: Element) -> dict[str, tuple[float, str]]:
    names = {dim: (f"PhysicalSize{dim.upper()}", "\u00b5m") for dim in "zyx"}
    return {
        dim: (float(pixels.attrib[name]), pixels.get(f"{name}Unit", unit))
        for dim, (name, unit) in (names | {"t": ("TimeIncrement", "s")}).items()
        if float(pixels.get(name, 0)) > 0
    }


def _channel(channel: Element) -> Channel:
    """Its colour is a signed number whose bytes are red, green, blue and alpha."""
    colour = int(channel.get("Color", _WHITE)) % 2**32 >> 8
    return Channel(channel.get("Name") or channel.get("Fluor"), f"{colour:06X}")
