"""The one way into ecCodes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import eccodes

from xpool.formats.grib.messages import damaged
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

# It would print each error as well as return it. The file must stay open as long as it may write.
_LOG = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", closefd=False)
eccodes.codes_context_set_logging(_LOG)


class Handle:
    """The keys of one message. Only one thread may use it."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __contains__(self, key: str) -> bool:
        return bool(eccodes.codes_is_defined(self._number, key))

    def __getitem__(self, key: str) -> Any:
        return eccodes.codes_get(self._number, key)

    def __setitem__(self, key: str, value: float | str) -> None:
        eccodes.codes_set(self._number, key, value)

    def integer(self, key: str) -> int:
        return int(eccodes.codes_get_long(self._number, key))

    def real(self, key: str) -> float:
        return float(eccodes.codes_get_double(self._number, key))

    def found(self, keys: Iterable[str]) -> dict[str, Any]:
        """Those of the keys that have a value."""
        return {key: self[key] for key in keys if key in self and not self._is_missing(key)}

    def value_count(self) -> int:
        return int(eccodes.codes_get_size(self._number, "values"))

    def values(self, dtype: type) -> Array:
        values: Array = eccodes.codes_get_array(self._number, "values", dtype)
        return values

    def _is_missing(self, key: str) -> bool:
        return bool(eccodes.codes_is_missing(self._number, key))


@contextmanager
def opened(message: bytes) -> Iterator[Handle]:
    number = eccodes.codes_new_from_message(message)
    try:
        yield Handle(number)
    finally:
        eccodes.codes_release(number)


@contextmanager
def blaming(offset: int) -> Iterator[None]:
    """Takes whatever makes no sense for damage to the message there."""
    try:
        yield
    except PoolingError:
        raise
    except (eccodes.CodesInternalError, ValueError, IndexError) as error:
        raise damaged(offset) from error


def gaussian_latitudes(rows_in_hemisphere: int) -> list[float]:
    return list(eccodes.codes_get_gaussian_latitudes(rows_in_hemisphere))
