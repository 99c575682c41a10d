"""Putting a whole result in its place. Each way can be cut off at any point, and run again."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from upath import UPath

from xpool.formats.outputs import sidecar_of
from xpool.formats.zarr.marker import MARKER, marking
from xpool.results.targets import INCOMPLETE, SIDECARS
from xpool.storage import disk, objects, places
from xpool.storage.paths import StoragePath
from xpool.storage.stores import METADATA


def hold_back_metadata(result: StoragePath) -> None:
    """A half-written store would open like a whole one."""
    places.make_folder(_held(result))
    places.write(_held(result) / MARKER, marking(result))
    for name in METADATA:
        if (data := places.read(result / name)) is not None:
            places.write(_held(result) / name, data)
            places.delete(result / name)


def publish(result: StoragePath, target: StoragePath, between: Callable[[], None]) -> None:
    """``between`` is called now and then, and raises to stop."""
    if isinstance(result, Path) and isinstance(target, Path):
        _rename(result, target)
        return
    assert isinstance(result, UPath)
    assert isinstance(target, UPath)
    try:
        if places.is_file(result):
            result.fs.cp_file(result.path, target.path)
        else:
            _copy_store(result, target, between)
    except BaseException:
        with suppress(Exception):  # The next try does it again.
            objects.abort_uploads(target)
        raise


def replace_sidecars(result: StoragePath, target: StoragePath) -> None:
    """GDAL would show the old GeoTIFF's overviews and statistics with the new one."""
    if not places.is_file(result):
        return
    for ending in SIDECARS:
        if places.is_file(sidecar := target.with_name(target.name + ending)):
            places.delete(sidecar)
    if (own := places.read(sidecar_of(result))) is None:
        return
    if isinstance(result, Path):
        # A copy is moved, so that the next try finds the original.
        disk.replace(copy := result.with_name("sidecar"), own, durably=True)
        copy.replace(str(sidecar_of(target)))
    else:
        places.write(sidecar_of(target), own)


def restore_replaced(result: StoragePath, target: StoragePath) -> None:
    """Undo a publication that was cut off between its two renames."""
    if isinstance(result, Path) and _replaced(result).exists() and not target.exists():
        _replaced(result).rename(str(target))


def _rename(result: Path, target: Path) -> None:
    if result.is_dir():
        for name in places.names(_held(result)):
            Path(str(_held(result)), name).replace(result / name)
        disk.sync(result)
        if target.is_dir():
            target.rename(_replaced(result))
    if result.exists():
        result.replace(target)
    disk.sync(target.parent)


def _copy_store(result: UPath, target: UPath, between: Callable[[], None]) -> None:
    """There is no rename. The target has no metadata from the first change to the last."""
    # It names the workspace and counts the pages that are copied, so that a next try goes on.
    name, _, copied = (places.read(target / INCOMPLETE) or b"").decode().partition(" ")
    if name != result.parent.name:
        places.write(target / INCOMPLETE, b"")
        objects.remove(target, keep=INCOMPLETE, between=between)
        copied = "0"
    described: list[str] = []
    for number, page in enumerate(objects.pages(result)):
        between()
        described += filter(objects.is_metadata, page)
        if number >= int(copied):
            places.write(target / INCOMPLETE, f"{result.parent.name} {number}".encode())
            objects.copy(result, target, (key for key in page if not objects.is_metadata(key)))
    # Deepest first, so that a group appears after its members.
    for depth in sorted({key.count("/") for key in described}, reverse=True):
        objects.copy(result, target, (key for key in described if key.count("/") == depth))
    held = _held(result)
    assert isinstance(held, UPath)
    objects.copy(held, target, objects.files(held))
    places.delete(target / INCOMPLETE)


def _held(result: StoragePath) -> StoragePath:
    return result.with_name("metadata")


def _replaced(result: Path) -> Path:
    return result.with_name("replaced")
