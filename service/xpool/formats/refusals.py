"""Saying which file could not be read, and why, whatever its library raised."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from xpool.errors import UnavailableError, in_brackets
from xpool.formats.variables import lacks_codec
from xpool.storage.faults import storage_faults
from xpool.storage.files import COPY_AGAIN
from xpool.storage.paths import DataRoots, StoragePath
from xpool_kernels import PoolingError


@contextmanager
def opening(path: StoragePath, shown_as: str, roots: DataRoots | None) -> Iterator[None]:
    """For a file that the user has named."""
    if roots:
        roots.check(path, shown_as)
    try:
        with _in_words(path, shown_as):
            yield
    except PoolingError as error:
        raise error.reworded(f"Cannot read {shown_as!r}: {error}") from error
    except MemoryError as error:
        raise UnavailableError(
            f"Cannot read {shown_as!r}: there is not enough memory. Free some, and try again."
        ) from error


@contextmanager
def in_member(path: StoragePath) -> Iterator[None]:
    """For one of the many files that make up a source."""
    with in_file(path.name), _in_words(path, path.name):
        yield


@contextmanager
def in_file(name: str) -> Iterator[None]:
    """Name the file in any refusal."""
    try:
        yield
    except PoolingError as error:
        raise error.reworded(f"In {name!r}: {error}") from error


@contextmanager
def _in_words(path: StoragePath, shown_as: str) -> Iterator[None]:
    try:
        with storage_faults():
            yield
    except (PoolingError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise PoolingError("it, or a file that it needs, is not there. Check the path.") from error
    except PermissionError as error:
        raise PoolingError("permission denied. Grant it.") from error
    except Exception as error:  # Each library has exceptions of its own.
        if codec := re.search(r"missing codec (.*?)\.?$", str(error)):  # GDAL has only this for it.
            raise lacks_codec(codec[1]) from error
        cause = in_brackets(error).replace(str(path), shown_as)
        raise PoolingError(f"it is truncated or damaged{cause}. {COPY_AGAIN}") from error
