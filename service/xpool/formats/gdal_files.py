"""The only files that GDAL gets to see: a TIFF, and the sidecars that were found beside it.

GDAL reads them through Python, so it follows no link unchecked and makes no request of its own.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import rasterio
from rasterio.abc import FileContainer
from rasterio.env import set_gdal_config

from xpool.formats.boxes import MIB
from xpool.formats.files import POINTS_ELSEWHERE, File, size_of
from xpool.formats.variables import check_declared
from xpool.formats.watching import Watch, Watched
from xpool_kernels import PoolingError

Files: TypeAlias = Mapping[str, File]
"""By the names under which GDAL sees them."""

TIFF_SIGNATURES = (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
IMAGE = "image.tif"

_FOLDER = "source"
_MASK = f"{IMAGE}.msk"
# rasterio adds and removes a handler for each file, in a table that GDAL searches without a lock.
_HANDLERS = threading.RLock()
_OPTIONS = {
    "GDAL_NUM_THREADS": "1",
    "GDAL_DISABLE_READDIR_ON_OPEN": "NO",
    # Otherwise GDAL calls each row of one large strip a block, though it cannot decode one alone.
    "GDAL_ENABLE_TIFF_SPLIT": "NO",
}
_BLOCK_CACHE = 4 * MIB


def with_sidecars(file: File) -> Files:
    files = {IMAGE: file}
    for name, seen_as in _sidecars(file).items():
        place = file.place.with_name(name)
        if file.bounds:
            file.bounds.check(place, name)
        if size := size_of(place):
            files[seen_as] = File(place, size, file.bounds)
        if size and seen_as != _MASK:
            check_declared(8 * size, f"{name!r}, once parsed,", "Remove that file.")
    if _MASK in files:
        _check_mask(files[_MASK])
    return files


def _sidecars(file: File) -> dict[str, str]:
    """Their names, and those under which GDAL looks for them. External overviews are not read."""
    place, suffix = file.place, file.place.suffix
    worlds = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w"] if suffix else []
    endings = dict.fromkeys([*worlds, ".wld"], "image.wld")
    endings |= {ending: f"image{ending}" for ending in (".tab", ".rpb", "_rpc.txt")}
    endings |= {suffix + ending: IMAGE + ending for ending in (".aux.xml", ".msk")}
    wanted = {
        place.stem + spelling: seen_as
        for ending, seen_as in reversed(endings.items())
        for spelling in (ending.upper(), ending.lower(), ending)
    }
    if isinstance(place, Path):
        # Listing the folder for each file of a series would take quadratic time.
        there = {name for name in wanted if os.path.lexists(place.with_name(name))}
    else:
        found = place.fs.find(place.parent.path, maxdepth=1, prefix=place.stem)
        there = {path.rpartition("/")[2] for path in found}
    return {name: seen_as for name, seen_as in wanted.items() if name in there - {place.name}}


def _check_mask(mask: File) -> None:
    """GDAL would open it with any driver."""
    with mask.open() as stream:
        if not stream.read(4).startswith(TIFF_SIGNATURES):
            raise PoolingError(f"its mask {mask.place.name!r} is not a TIFF. Remove that file.")
    with reading({IMAGE: mask}):
        pass


class _Folder(FileContainer):  # type: ignore[misc]
    def __init__(
        self, sizes: dict[str, int], opener: Callable[[str, str], Any], watch: Watch
    ) -> None:
        self._sizes, self._opener, self._watch = sizes, opener, watch

    def open(self, path: str, mode: str = "rb", **_: Any) -> Watched:
        if "w" in mode:
            self._sizes[Path(path).name] = 0
        stream = self.isfile(path) and self._watch.attempt(self._opener, Path(path).name, mode)
        if not stream:
            raise FileNotFoundError(path)
        return Watched(stream, self._watch)

    def isfile(self, path: str) -> bool:
        return Path(path).name in self._sizes

    def isdir(self, path: str) -> bool:
        return path == _FOLDER

    def ls(self, path: str) -> list[str]:
        return list(self._sizes)

    def size(self, path: str) -> int:
        return self._sizes.get(Path(path).name, 0)

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


@contextmanager
def reading(files: Files, level: int = 0) -> Iterator[Any]:
    """Level 0 is the full resolution, and the others are the file's own overviews."""
    options = {"overview_level": level - 1} if level else {}
    sizes = {name: file.size for name, file in files.items()}
    with Watch() as watch, rasterio.Env(**_OPTIONS):
        folder = _Folder(sizes, lambda name, _: files[name].open(), watch)
        with _opened(f"{_FOLDER}/{IMAGE}", opener=folder, **options) as raster:
            yield raster


@contextmanager
def page_of(raster: Any, offset: int | None) -> Iterator[Any]:
    """Given a page's number, GDAL would walk past all earlier pages each time that it opens one."""
    if offset is None:
        yield raster
        return
    with _opened(f"GTIFF_DIR:off:{offset}:{raster.name}") as page:
        yield page


@contextmanager
def writing(path: Path, **profile: Any) -> Iterator[tuple[Any, Watch]]:
    """A GeoTIFF whose failed writes raise their OSError. GDAL only logs some of them."""

    def opener(name: str, mode: str) -> Any:
        # What a TIFF cannot hold, such as a rotated pole's CRS, GDAL puts in a sidecar.
        target = path.with_name(path.name + name.removeprefix(IMAGE))
        return target.open(mode.replace("t", "").replace("b", "") + "b")

    with Watch() as watch:
        folder = _Folder({}, opener, watch)
        with _opened(f"{_FOLDER}/{IMAGE}", mode="w", opener=folder, **profile) as raster:
            yield raster, watch


@contextmanager
def _opened(name: str, **options: Any) -> Iterator[Any]:
    # The cache belongs to the process, and by default grows to 5% of the machine's memory.
    set_gdal_config("GDAL_CACHEMAX", _BLOCK_CACHE)
    with ExitStack() as stack:
        with _HANDLERS:
            # Naming the driver keeps GDAL from following a file that only points at others.
            raster = rasterio.open(name, driver="GTiff", **options).__enter__()
            stack.callback(_close, raster)
            if raster.mode == "r":
                _load_sidecars(raster)
        yield raster


def _close(raster: Any) -> None:
    with _HANDLERS:
        raster.__exit__(None, None, None)


def _load_sidecars(raster: Any) -> None:
    # GDAL opens this file, wherever it is, as soon as it is asked about a mask.
    if any(key.upper().startswith("OVERVIEW_FILE") for key in raster.tags(ns="OVERVIEWS")):
        raise PoolingError(f"its metadata names another file, for overviews. {POINTS_ELSEWHERE}")
    _ = raster.mask_flag_enums
