"""Saving a result, so that it appears whole or not at all."""

import os
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from xpool.client.connection import Connection
from xpool.formats.outputs import Output, choose_output
from xpool.formats.zarr.completeness import check_complete
from xpool.storage.files import File
from xpool.storage.zipped import Zipped
from xpool_kernels import PoolingError

_KINDS = {".zarr": (".zarr", ".zip"), ".nc": (".nc", ".nc4", ".cdf"), ".tif": (".tif", ".tiff")}
_ZIP = Output("zarr", (".zip",), "application/zip")
_STORE_MARKS = ("zarr.json", ".zgroup", ".zarray")


def save(
    connection: Connection, link: str, suffix: str, path: str | os.PathLike[str], overwrite: bool
) -> Path:
    target = check_path(path, suffix, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".xpool-", dir=target.parent) as scratch:
        staged = Path(scratch, "download")
        with staged.open("wb") as file:
            connection.receive_file(link, file)
            file.flush()
            os.fsync(file.fileno())
        if suffix == ".zarr":
            staged = _checked_store(staged, unpack=_becomes_folder(target, suffix))
        # Something may have appeared there meanwhile.
        check_path(target, suffix, overwrite, staged)
        if suffix == ".tif":
            from xpool.results.publishing import replace_sidecars

            replace_sidecars(staged, target)
        _move(staged, target, overwrite)
    return target


def check_path(
    path: str | os.PathLike[str], suffix: str, overwrite: bool, new: Path | None = None
) -> Path:
    """The absolute path, if a result may go there. ``suffix`` tells the result's format."""
    # Imported on demand: a client that saves nothing needs none of the pipeline.
    from xpool.results.targets import check_target

    target = local_path(path).resolve()
    _check_suffix(target, suffix)
    is_zip = suffix == ".zarr" and not _becomes_folder(target, suffix)
    output = _ZIP if is_zip else choose_output(None, f"result{suffix}")
    check_target(target, output, overwrite=overwrite, new=new)
    return target


def local_path(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise PoolingError("Give a path on this machine. A URL can be a job's source or target.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (it keeps '~sst.nc' a name)


def is_zarr_store(path: Path) -> bool:
    return any((path / name).is_file() for name in _STORE_MARKS)


def _becomes_folder(target: Path, suffix: str) -> bool:
    return suffix == ".zarr" and target.suffix.lower() != ".zip"


def _check_suffix(target: Path, suffix: str) -> None:
    others = {one for kind, suffixes in _KINDS.items() if kind != suffix for one in suffixes}
    if target.suffix.lower() in others:
        raise PoolingError(
            f"The result is {suffix}, not {target.suffix}. End the path in {suffix}, "
            "or submit the job with another format."
        )


def _checked_store(archive: Path, *, unpack: bool) -> Path:
    folder = archive.with_name("store")
    try:
        with zipfile.ZipFile(archive) as zipped:
            store = Zipped.of(File(archive, archive.stat().st_size, None))
            check_complete(store, zipped.namelist())
            if unpack:
                zipped.extractall(folder)
    except zipfile.BadZipFile as error:
        raise PoolingError(f"The download is damaged ({error}). Try again.") from error
    return folder if unpack else archive


def _move(staged: Path, target: Path, overwrite: bool) -> None:
    """A replaced store ends up beside ``staged``, to be removed with it."""
    replaced = staged.with_name("replaced")
    try:
        if overwrite and target.is_dir():
            target.rename(replaced)
        staged.replace(target)
    finally:
        if replaced.exists() and not target.exists():
            replaced.rename(target)
