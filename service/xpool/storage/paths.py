"""Paths on this machine and URLs, and the roots that confine them."""

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from xpool.errors import NotAllowedError, listed
from xpool.storage.faults import PASSING_STATUSES, answer_of
from xpool.storage.urls import WebPath
from xpool_kernels import PoolingError

if TYPE_CHECKING:
    from upath import UPath

    StoragePath: TypeAlias = Path | UPath | WebPath
else:  # fsspec is slow to load, and a job on a disk does without it.
    StoragePath = Any

_Path = TypeVar("_Path", bound=StoragePath)
# s3fs tries each call five times itself, so botocore must not multiply that.
_S3 = {
    "connect_timeout": 5,
    "read_timeout": 30,
    "retries": {"total_max_attempts": 1},
    "max_pool_connections": 32,
}
_SCHEMES = ("s3", "gs", "az")
_ALIASES = {"s3a": "s3", "gcs": "gs", "abfs": "az"}
_EXTRAS = {"gs": "gcs", "az": "azure"}


def is_url(name: str) -> bool:
    return "://" in name


def locate(name: str) -> StoragePath:
    """The absolute path, with no symbolic link or '..' left in it."""
    if name.lower().startswith(("http://", "https://")):
        return WebPath.parse(name)
    if is_url(name):
        return _in_object_store(name)
    try:
        # Unlike Path.expanduser, it keeps '~sst.nc' a name.
        return Path(os.path.expanduser(name)).resolve()  # noqa: PTH111
    except (OSError, RuntimeError, ValueError) as error:
        raise PoolingError(f"{name!r} is not a usable path: {error}") from error


def locate_beside(file: StoragePath, name: str) -> StoragePath:
    """For a relative name that a file holds."""
    name = name.replace("\\", "/")
    if isinstance(file, WebPath):
        return file.parent / name
    scheme, mark, folder = str(file.parent).rpartition("://")
    return locate(scheme + mark + posixpath.normpath(f"{folder}/{name}"))


def shown(name: str, path: StoragePath) -> str:
    """The name that gave this path, without a URL's secrets."""
    return str(path) if isinstance(path, WebPath) else name


def writable(path: StoragePath) -> StoragePath:
    if isinstance(path, WebPath):
        raise read_only(path)
    return path


def read_only(path: WebPath) -> PoolingError:
    return PoolingError(
        f"Cannot write {path}: a web server is only read. Give a path on a disk, or a URL that "
        "begins with s3://, gs:// or az://."
    )


def real_path(path: StoragePath) -> StoragePath:
    return Path(os.path.realpath(path)) if isinstance(path, Path) else path


def is_inside(path: StoragePath, folder: StoragePath) -> bool:
    """The folder counts as inside itself."""
    return f"{str(path).rstrip(os.sep)}{os.sep}".startswith(f"{str(folder).rstrip(os.sep)}{os.sep}")


def counting_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts frame2 before frame10."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


@dataclass(frozen=True)
class DataRoots:
    """The folders where the files of a source may lie, once its links are followed."""

    roots: tuple[StoragePath, ...]
    private: tuple[StoragePath, ...] = ()

    def check(self, path: StoragePath, shown_as: str) -> None:
        real = real_path(path)
        if not is_in_any(real, self.roots) or (isinstance(path, WebPath) and path.hides_step_up):
            raise NotAllowedError(
                f"{shown(shown_as, path)!r} is outside the data roots ({listed(self.roots)}). "
                "Upload the file, or start the service with --data for its folder."
            )
        if is_in_any(real, self.private):
            raise NotAllowedError(
                f"{shown_as!r} is the service's own. Use 'upload:ID' or 'job:ID'."
            )


def confined(path: _Path, roots: DataRoots | None) -> _Path:
    """A web path then keeps its redirects in the roots, and has its root's secrets by default."""
    if not (roots and isinstance(path, WebPath)):
        return path
    above = [one for one in roots.roots if isinstance(one, WebPath) and is_inside(path, one)]
    root = max(above, key=lambda one: len(one.parts), default=path)
    query, login = path.query or root.query, path.login or root.login
    return replace(path, query=query, login=login, guard=roots.check)


def is_in_any(path: StoragePath, folders: Iterable[StoragePath]) -> bool:
    return any(is_inside(path, folder) for folder in folders)


class _S3Config(dict[str, Any]):
    """botocore's settings. Unpickling them sets s3fs up in a worker's process too."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _s3_config, ()


@cache
def _s3_config() -> _S3Config:
    """By itself s3fs repeats a request that is throttled, but not one that gets a 500."""
    # Imported on demand: it takes long to load.
    import s3fs

    def may_pass(error: Exception) -> bool:
        status, code = answer_of(error)
        return status in PASSING_STATUSES or code == "RequestTimeout" or bool(earlier(error))

    earlier = s3fs.core.CUSTOM_ERROR_HANDLER
    s3fs.set_custom_error_handler(may_pass)
    return _S3Config(_S3)


def _in_object_store(url: str) -> "UPath":
    from upath import UPath

    scheme, _, rest = url.partition("://")
    scheme = _ALIASES.get(scheme.lower(), scheme.lower())
    bucket, *names = rest.split("/")
    # No message here repeats the URL, which may hold a secret.
    if scheme not in _SCHEMES:
        raise PoolingError(
            "A URL must begin with s3://, gs://, az://, http:// or https://. "
            "Give the path of a local copy."
        )
    if {"@", ":"} & {*bucket} or "=" in url.partition("?")[2]:
        raise PoolingError(
            "A URL cannot carry credentials or options. Set them in the environment of the "
            "service and its workers, such as AWS_ACCESS_KEY_ID."
        )
    if not bucket or ".." in names or "::" in rest:
        raise PoolingError("A URL needs a bucket, and cannot have '..' or '::' in it.")
    key = "/".join(name for name in names if name not in ("", "."))
    options: dict[str, Any] = {"config_kwargs": _s3_config()} if scheme == "s3" else {}
    # Other processes change what a folder holds, so no listing is remembered.
    path: UPath = UPath(f"{scheme}://{bucket}/{key}", use_listings_cache=False, **options)
    try:
        _ = path.fs
    except ImportError as error:
        raise PoolingError(
            f"{scheme}:// needs xpool's extra {_EXTRAS.get(scheme)!r}. Install it everywhere."
        ) from error
    return path
