"""Folders in an object store, a page of keys at a time.

fsspec's own bulk calls hold every key in memory, and take '*' and '[' in a key for patterns.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from upath import UPath

from xpool.storage.faults import answer_of
from xpool.storage.stores import METADATA

_T = TypeVar("_T")
_AT_ONCE = 16
_PAGE = 1000
_HELD_BYTES = 8 * 2**20


def pages(folder: UPath) -> Iterator[list[str]]:
    """The keys below the folder, relative to it."""
    return map(list, described_pages(folder))


def described_pages(folder: UPath) -> Iterator[dict[str, Any]]:
    """The same, each with what the store says about it."""
    prefix = f"{folder.path.rstrip('/')}/"
    if folder.protocol != "s3":
        found = folder.fs.find(prefix, detail=True)
        yield {key.removeprefix(prefix): info for key, info in found.items()}
        return
    bucket, _, prefix = prefix.partition("/")
    query = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": _PAGE}
    while True:
        answer = folder.fs.call_s3("list_objects_v2", **query)
        found = {one["Key"].removeprefix(prefix): one for one in answer.get("Contents", [])}
        # Some tools mark a folder with an empty object.
        yield {key: info for key, info in found.items() if key and not key.endswith("/")}
        if not answer.get("IsTruncated"):
            return
        query["ContinuationToken"] = answer["NextContinuationToken"]


def files(folder: UPath) -> Iterator[str]:
    for page in pages(folder):
        yield from page


def stamp(info: Mapping[str, Any]) -> str:
    return " ".join(str(info.get(key)) for key in ("size", "ETag", "etag", "LastModified"))


def is_metadata(key: str) -> bool:
    return key.rpartition("/")[2] in METADATA


def put(files: Iterable[tuple[Any, bytes]]) -> int:
    """Small ones go several at once. Returns how many there were."""

    def send(file: tuple[UPath, bytes]) -> None:
        file[0].fs.pipe_file(file[0].path, file[1])

    waiting, size, count = [], 0, 0
    for file in files:
        waiting.append(file)
        size, count = size + len(file[1]), count + 1
        if size >= _HELD_BYTES:
            _each(send, waiting)
            waiting, size = [], 0
    _each(send, waiting)
    return count


def copy(source: UPath, destination: UPath, keys: Iterable[str]) -> None:
    """The store copies them itself: no data passes through this process."""
    _each(lambda key: source.fs.cp_file(f"{source.path}/{key}", f"{destination.path}/{key}"), keys)


def delete(folder: UPath, keys: Iterable[str]) -> None:
    def one(key: str) -> None:
        with suppress(FileNotFoundError):
            folder.fs.rm_file(f"{folder.path}/{key}")

    _each(one, keys)


def remove(folder: UPath, keep: str = "", between: Callable[[], None] = lambda: None) -> None:
    """Metadata goes first: a Zarr store without some chunks would still open."""
    delete(folder, METADATA)
    for wanted in (is_metadata, lambda key: key != keep):
        for page in pages(folder):
            between()
            delete(folder, filter(wanted, page))


def abort_uploads(
    place: UPath, is_abandoned: Callable[[str, datetime | None], bool] = lambda *_: True
) -> None:
    """Multipart uploads to a key or below it. ``is_abandoned`` gets that part, and their start."""
    if place.protocol != "s3":
        return
    bucket, _, key = place.path.rstrip("/").partition("/")
    try:
        for upload in _uploads(place, bucket, key):
            inside = upload["Key"].removeprefix(key)
            if inside[:1] in ("", "/") and is_abandoned(inside[1:], upload.get("Initiated")):
                with suppress(FileNotFoundError):
                    place.fs.abort_mpu(bucket, upload["Key"], upload["UploadId"])
    except OSError as error:
        # These are rights of their own, which a job does not need.
        if answer_of(error)[0] not in (403, 404, 405, 501):
            raise


def _uploads(place: UPath, bucket: str, prefix: str) -> Iterator[dict[str, Any]]:
    query = {"Bucket": bucket, "Prefix": prefix}
    while True:
        answer = place.fs.call_s3("list_multipart_uploads", **query)
        yield from answer.get("Uploads", [])
        if not answer.get("IsTruncated") or "NextUploadIdMarker" not in answer:
            return
        query["KeyMarker"] = answer.get("NextKeyMarker", "")
        query["UploadIdMarker"] = answer["NextUploadIdMarker"]


def _each(action: Callable[[_T], object], items: Iterable[_T]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(action, items))
