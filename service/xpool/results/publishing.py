"""Moving a whole result to its target. It can be cut off at any point, and run again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from xpool.formats.writer import sidecar_of
from xpool.formats.zarr.marker import MARKER, marking
from xpool.results.targets import INCOMPLETE, found_sidecars
from xpool.schema.formats import Format
from xpool.storage import open_store
from xpool.storage.durability import sync
from xpool.storage.paths import StoragePath
from xpool.storage.stores import METADATA, is_metadata

if TYPE_CHECKING:
    from xpool.storage.objects import ObjectStore

# Beside the result: the root metadata that it lacks so far, and the store that it replaces.
HELD, _REPLACED = "metadata", "replaced"


def hold_back_metadata(result: StoragePath) -> None:
    """A half-written store would open like a whole one."""
    store, held = open_store(result), open_store(result.with_name(HELD))
    held.make_folder()
    (held / MARKER).write(marking(store))
    for name in METADATA:
        if (data := (store / name).read()) is not None:
            (held / name).write(data)
            (store / name).delete()


def publish(
    result: StoragePath,
    target: StoragePath,
    format: Format,
    between: Callable[[], None] = lambda: None,
) -> None:
    """``result`` has a folder to itself. ``between`` is called now and then, and raises to stop."""
    if format.sidecars and open_store(result).is_file():
        _replace_sidecars(result, target, format)
    staged, final = (cast("ObjectStore", open_store(one)) for one in (result, target))
    if final.is_remote:
        _copy(staged, final, between)
    else:
        _rename(Path(str(result)), Path(str(target)))


def restore_replaced(result: StoragePath, target: StoragePath) -> None:
    """Undo a publication that was cut off between its two renames."""
    if (replaced := result.with_name(_REPLACED)).exists() and not target.exists():
        replaced.rename(str(target))


def _replace_sidecars(result: StoragePath, target: StoragePath, format: Format) -> None:
    """GDAL would show the old GeoTIFF's overviews and statistics with the new one."""
    for sidecar in found_sidecars(target, format):
        sidecar.delete()
    if (own := open_store(sidecar_of(result)).read()) is not None:
        # A copy is moved, so that the next try finds the original.
        copy = open_store(result.with_name("sidecar"))
        copy.write(own, durably=True)
        copy.put_at(sidecar_of(target))


def _rename(result: Path, target: Path) -> None:
    if result.is_dir():
        held = result.with_name(HELD)
        for name in open_store(held).names():
            (held / name).replace(result / name)
        sync(result)
        if target.is_dir():
            target.rename(result.with_name(_REPLACED))
    if result.exists():
        result.replace(target)
    sync(target.parent)


def _copy(result: "ObjectStore", target: "ObjectStore", between: Callable[[], None]) -> None:
    try:
        if result.is_file():
            result.put_at(target.path)
        else:
            _copy_store(result, target, between)
    except BaseException:
        with suppress(Exception):  # The next try does it again.
            target.abort_uploads()
        raise


def _copy_store(result: "ObjectStore", target: "ObjectStore", between: Callable[[], None]) -> None:
    """The target has no metadata from the first change to the last."""
    # This file names the workspace and counts the copied pages, so that a next try goes on.
    progress, workspace = target / INCOMPLETE, result.path.parent.name
    name, _, copied = (progress.read() or b"").decode().partition(" ")
    if name != workspace:
        progress.write(b"")
        target.remove_folder(keep=INCOMPLETE, between=between)
        copied = "0"
    metadata: list[str] = []
    for number, page in enumerate(result.pages()):
        between()
        metadata += filter(is_metadata, page)
        if number >= int(copied):
            progress.write(f"{workspace} {number}".encode())
            result.copy(target, (key for key in page if not is_metadata(key)))
    # Deepest first, so that a group appears after its members.
    for depth in sorted({key.count("/") for key in metadata}, reverse=True):
        result.copy(target, (key for key in metadata if key.count("/") == depth))
    held = replace(result, path=result.path.with_name(HELD))
    held.copy(target, held.files())
    progress.delete()
