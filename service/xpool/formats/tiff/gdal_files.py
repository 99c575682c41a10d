"""The only files that GDAL gets to see: a TIFF, and the sidecars that were found beside it.

GDAL reads them through Python, so it follows no link unchecked and makes no request of its own.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import rasterio
from rasterio.abc import FileContainer
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.session import DummySession

from xpool.boxes import MIB
from xpool.formats.deferred_errors import DeferredIOError, DeferringFile
from xpool.storage.files import POINTS_ELSEWHERE, File
from xpool_kernels import PoolingError

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

TiffFiles: TypeAlias = Mapping[str, File]
"""A TIFF and its sidecars, by the names under which GDAL sees them."""

IMAGE = "image.tif"

_FOLDER = "source"
# rasterio adds and removes a handler for each file, in a table that GDAL searches without a lock.
HANDLERS = threading.RLock()
_OPTIONS = {
    "GDAL_NUM_THREADS": "1",
    "GDAL_DISABLE_READDIR_ON_OPEN": "NO",
    # Otherwise GDAL calls each row of one large strip a block, though it cannot decode one alone.
    "GDAL_ENABLE_TIFF_SPLIT": "NO",
}
_BLOCK_CACHE = 4 * MIB


class GdalFolder(FileContainer):  # type: ignore[misc]
    """A virtual folder for rasterio's ``opener``, whose files Python opens."""

    image = f"{_FOLDER}/{IMAGE}"

    def __init__(
        self, sizes: dict[str, int], opener: Callable[[str, str], Any], errors: DeferredIOError
    ) -> None:
        self._sizes, self._opener, self._errors = sizes, opener, errors

    def open(self, path: str, mode: str = "rb", **_: Any) -> DeferringFile:
        if "w" in mode:
            self._sizes[Path(path).name] = 0
        stream = self.isfile(path) and self._errors.attempt(self._opener, Path(path).name, mode)
        if not stream:
            raise FileNotFoundError(path)
        return DeferringFile(stream, self._errors)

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
def reading(files: TiffFiles, level: int = 0) -> Iterator[Any]:
    """Level 0 is the full resolution, and the others are the file's own overviews."""
    options = {"overview_level": level - 1} if level else {}
    sizes = {name: file.size for name, file in files.items()}
    with DeferredIOError() as errors, rasterio.Env(session=DummySession(), **_OPTIONS):
        folder = GdalFolder(sizes, lambda name, _: files[name].open(), errors)
        with _opened(folder.image, opener=folder, **options) as raster:
            yield raster


@contextmanager
def page_of(raster: Any, offset: int | None) -> Iterator[Any]:
    """By its offset, which is quicker than by its number."""
    if offset is None:
        yield raster
        return
    with _opened(f"GTIFF_DIR:off:{offset}:{raster.name}") as page:
        yield page


@contextmanager
def writing(path: Path, **profile: Any) -> Iterator[Any]:
    """A GeoTIFF whose failed writes raise their OSError. GDAL only logs some of them."""

    def opener(name: str, mode: str) -> Any:
        # What a TIFF cannot hold, such as a rotated pole's CRS, GDAL puts in a sidecar.
        target = path.with_name(path.name + name.removeprefix(IMAGE))
        return target.open(mode.replace("t", "").replace("b", "") + "b")

    with DeferredIOError() as errors:
        folder = GdalFolder({}, opener, errors)
        with _opened(folder.image, mode="w", opener=folder, **profile) as raster:
            yield raster


@contextmanager
def _opened(name: str, **options: Any) -> Iterator[Any]:
    # The cache belongs to the process, and by default grows to 5% of the machine's memory.
    set_gdal_config("GDAL_CACHEMAX", _BLOCK_CACHE)
    with ExitStack() as stack:
        with HANDLERS:
            # Naming the driver keeps GDAL from following a file that only points at others.
            raster = rasterio.open(name, driver="GTiff", **options).__enter__()
            stack.callback(_close, raster)
            if raster.mode == "r":
                _load_sidecars(raster)
        yield raster


def _close(raster: Any) -> None:
    with HANDLERS:
        raster.__exit__(None, None, None)


def _load_sidecars(raster: Any) -> None:
    # GDAL opens this file, wherever it is, as soon as it is asked about a mask.
    if any(key.upper().startswith("OVERVIEW_FILE") for key in raster.tags(ns="OVERVIEWS")):
        raise PoolingError(f"its metadata names another file, for overviews. {POINTS_ELSEWHERE}")
    _ = raster.mask_flag_enums
