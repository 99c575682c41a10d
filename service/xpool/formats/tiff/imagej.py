"""ImageJ's stacks and hyperstacks, and a folder with a TIFF for each slice."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.tiff import stacks
from xpool.formats.tiff.directories import DirectoryReader
from xpool.formats.tiff.stacks import PLANE, Channel, Spacing, Stack
from xpool.formats.variables import UNNAMED, check_declared
from xpool.labels.units import in_metres
from xpool.storage.files import COPY_AGAIN, File
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

_CENTIMETRE = 3
_ONE_STACK = "Give each stack a folder of its own."


def read(file: File) -> xr.Dataset:
    with file.open() as stream:
        starts = DirectoryReader(stream).starts()
    with stacks.opened(file) as tiff:
        said, page = tiff.imagej_metadata, tiff.pages.first
        spacing, size, is_plain = _spacing(tiff), page.nbytes, page.is_final
    count = said["images"]
    shape = [said.get(name, 1) for name in ("frames", "slices", "channels")]
    shape = shape if prod(shape) == count else [1, count, 1]
    check_declared(PLANE.itemsize * count, "a table of planes", "Split it.")
    planes = np.zeros(count, PLANE)
    if len(starts) >= count:
        planes["directory"] = starts[:count]
    elif is_plain:  # Past 4 GiB, ImageJ lists only the first.
        planes["skipped"] = size * np.arange(count)
    else:
        raise PoolingError(f"it has {len(starts)} of its {count} images. {COPY_AGAIN}")
    planes = planes.reshape(shape).swapaxes(1, 2)
    stack = Stack([file.store.path], planes, spacing, _channels(said, shape[2]))
    dataset = stacks.as_dataset(stack, file.store.roots)
    dataset.variables[UNNAMED].attrs |= _calibration(said) | _pixel_size(said, spacing)
    return dataset


def _calibration(said: Mapping[str, Any]) -> dict[str, Any]:
    """Its function 0 is a straight line, by which ImageJ stores signed numbers too."""
    if said.get("cf") != 0:
        return {}
    return {"scale_factor": float(said.get("c1", 1)), "add_offset": float(said.get("c0", 0))}


def _pixel_size(said: Mapping[str, Any], spacing: Spacing) -> dict[str, str]:
    """So that ImageJ finds it in a result that is a TIFF."""
    if "x" not in spacing:
        return {}
    unit = said.get("unit", spacing["x"][1])
    ratio = (in_metres(spacing["y"][1]) or 1) / (in_metres(spacing["x"][1]) or 1)
    return {
        "TIFFTAG_XRESOLUTION": str(1 / spacing["x"][0]),
        "TIFFTAG_YRESOLUTION": str(1 / (spacing["y"][0] * ratio)),
        "TIFFTAG_RESOLUTIONUNIT": "1 (unitless)",
        "TIFFTAG_IMAGEDESCRIPTION": f"ImageJ={said['ImageJ']}\nunit={unit}\n",
    }


def read_slices(first: File, paths: Sequence[StoragePath], spacing: Spacing | None) -> xr.Dataset:
    """``paths`` are in counting order. ``spacing`` is what the first one's OME metadata says."""
    _check_numbers([path.name for path in paths])
    with stacks.opened(first) as tiff:
        if tiff.pages.is_multipage:
            raise PoolingError(
                f"{paths[0].name!r} has several pages, so it is no slice. Give one file, or a glob."
            )
        spacing, said = spacing or _spacing(tiff), tiff.imagej_metadata or {}
    planes = np.zeros((1, 1, len(paths)), PLANE)
    planes["file"] = np.arange(len(paths))
    dataset = stacks.as_dataset(Stack(paths, planes, spacing), first.store.roots)
    dataset.variables[UNNAMED].attrs |= _calibration(said)
    return dataset


def _check_numbers(names: Sequence[str]) -> None:
    """One number must count the slices, without a gap."""
    parts = [re.split(r"(\d+)", name.lower()) for name in names]
    for name, own in zip(names, parts, strict=True):
        if own[::2] != parts[0][::2]:
            raise PoolingError(f"{names[0]!r} and {name!r} are not numbered alike. {_ONE_STACK}")
    counters = [[*map(int, one)] for one in [*zip(*parts, strict=True)][1::2] if len({*one}) > 1]
    if counters[1:]:
        raise PoolingError(
            f"its files, from {names[0]!r} to {names[-1]!r}, differ in more than one number, so "
            f"they are not one stack. {_ONE_STACK}"
        )
    steps = [later - earlier for earlier, later in pairwise(*counters or [[]])]
    if len({*steps}) > 1:
        place = next(n for n, step in enumerate(steps) if step != min(steps))
        raise PoolingError(
            f"a slice is missing between {names[place]!r} and {names[place + 1]!r}. Add it."
        )


def _spacing(tiff: Any) -> dict[str, tuple[float, str]]:
    """Dots per inch are for printers, and say nothing of the specimen."""
    said, page = tiff.imagej_metadata or {}, tiff.pages.first
    unit = said.get("unit", "cm" if page.resolutionunit == _CENTIMETRE else "")
    found = {"t": (said["finterval"], said.get("tunit", "s"))} if "finterval" in said else {}
    if unit and unit not in ("pixel", "pixels") and all(page.resolution):
        across, down = page.resolution
        found |= {"x": (1 / across, unit), "y": (1 / down, said.get("yunit", unit))}
        if "spacing" in said or said.get("images", 1) > 1:
            found["z"] = abs(said.get("spacing", 1)), said.get("zunit", unit)
    return {dim: (float(step), _unescaped(own)) for dim, (step, own) in found.items() if step}


def _unescaped(unit: Any) -> str:
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(unit))


def _channels(said: Mapping[str, Any], count: int) -> list[Channel]:
    brightest = np.reshape(said.get("LUTs", []), (-1, 3, 256))[..., -1].astype(np.uint8)
    colours = [bytes(one).hex().upper() for one in brightest] + [Channel().colour] * count
    ends = said.get("Ranges") or [said[key] for key in ("min", "max") if {"min", "max"} <= {*said}]
    ranges = np.reshape(ends, (-1, 2)).tolist() + [None] * count
    labels = np.ravel(said.get("Labels", [])).tolist()
    # Each plane has a label, and it is a channel's name only if it stays along z and time.
    if not labels or labels != labels[:count] * (said["images"] // count):
        labels = [None] * count
    return [*map(Channel, labels[:count], colours, ranges)]
