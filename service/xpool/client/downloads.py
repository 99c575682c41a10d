"""Saving a result, so that it appears whole or not at all."""

import os
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from xpool.client.connection import Connection
from xpool.formats.zarr.completeness import check_complete
from xpool.results.publishing import publish, restore_replaced
from xpool.results.targets import check_target
from xpool.schema.formats import FORMATS, Format, choose_format
from xpool.storage.durability import sync
from xpool.storage.files import File
from xpool.storage.paths import is_url
from xpool.storage.zipped import ZipStore
from xpool_kernels import PoolingError

_ZIP = Format("zarr", "Zipped Zarr", suffixes=(".zip",))


def save(
    connection: Connection, link: str, suffix: str, path: str | os.PathLike[str], overwrite: bool
) -> Path:
    """``suffix`` tells the result's format. A Zarr store arrives as a zip file."""
    target = local_path(path).resolve()
    format = check_download(target, suffix, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".xpool-", dir=target.parent) as scratch:
        result = Path(scratch, "download")
        with result.open("wb") as file:
            connection.receive_file(link, file)
        sync(result)
        if suffix == ".zarr":
            result = _checked_store(result, unpack=format is not _ZIP)
        # Something may have appeared there meanwhile.
        check_target(target, format, overwrite=overwrite, new=result)
        try:
            publish(result, target, format)
        finally:
            restore_replaced(result, target)
    return target


def check_download(target: Path, suffix: str, overwrite: bool) -> Format:
    """Refuses a target as for a job, or gives the form in which the result is saved there."""
    format, named = choose_format(None, f"result{suffix}"), target.suffix.lower()
    if suffix == ".zarr" and named == ".zip":
        format = _ZIP
    is_a_format = any(named in one.suffixes for one in (*FORMATS.values(), _ZIP))
    if is_a_format and named not in format.suffixes:
        raise PoolingError(
            f"The result is {suffix}, not {target.suffix}. End the path in {suffix}, "
            "or submit the job with another format."
        )
    check_target(target, format, overwrite=overwrite)
    return format


def local_path(path: str | os.PathLike[str]) -> Path:
    if is_url(os.fspath(path)):
        raise PoolingError("Give a path on this machine. A URL can be a job's source or target.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (it keeps '~sst.nc' a name)


def _checked_store(archive: Path, *, unpack: bool) -> Path:
    folder = archive.with_name("store")
    try:
        store = ZipStore.of(File.at(archive))
        check_complete(store, store.files())
        if unpack:
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
    except zipfile.BadZipFile as error:
        raise PoolingError(f"The download is damaged ({error}). Try again.") from error
    return folder if unpack else archive
