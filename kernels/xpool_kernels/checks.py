"""Checks of single option values, so that every option is refused in the same words."""

import operator
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from xpool_kernels.errors import PoolingError

# Sums and products of sizes must still fit the kernels' 64-bit indices.
_LARGEST = 2**31 - 1


def as_keyword(value: Any) -> Any:
    """Text in lower case, without the spaces around it. Anything else stays as it is."""
    return value.strip().lower() if isinstance(value, str) else value


def as_type_name(value: Any) -> Any:
    """Likewise, except that the case of NumPy's codes has a meaning: 'B' is not 'b'."""
    if not isinstance(value, str):
        return value
    is_word = re.fullmatch(
        r"same|bool|half|single|double|(u?int|float|complex)\d*", as_keyword(value)
    )
    return as_keyword(value) if is_word else value.strip()


def as_whole(value: Any) -> Any:
    """A float such as 2.0 as an integer. Anything else stays as it is."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return int(value) if is_whole and abs(float(value)) <= 2**53 else value


def whole_number(name: str, value: Any, least: int) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(as_whole(value))
    except TypeError:
        number = None
    if number is None or number < least:
        raise PoolingError(
            f"{name} must be a whole number of at least {least}, not {value!r}.", option=name
        )
    if number > _LARGEST:
        raise PoolingError(f"{name} must be at most {_LARGEST}, not {number}.", option=name)
    return number


def as_sequence(value: Any) -> Sequence[Any] | None:
    value = np.asarray(value).tolist() if getattr(value, "ndim", 0) else value
    return value if isinstance(value, Sequence) and not isinstance(value, str) else None


def each(name: str, value: Any, count: int, meaning: str = "(rows, columns)") -> Sequence[Any]:
    """So many values; one stands for them all. ``meaning`` is that of a pair."""
    if (values := as_sequence(value)) is None:
        return [value] * count
    if len(values) != count:
        expected = f"a pair {meaning}" if count == 2 else f"a list of {count}, as the window is"
        raise PoolingError(f"{name} must be one value or {expected}, not {value!r}.", option=name)
    return values


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or as_keyword(value) not in choices:
        raise PoolingError(
            f"Unknown {name} {value!r}. Choose one of: {', '.join(choices)}.", option=name
        )
    return str(as_keyword(value))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise PoolingError(f"{name} must be true or false, not {value!r}.", option=name)
    return bool(value)


def number(name: str, value: Any, expected: str = "a number") -> complex:
    """The value as a Python number, which keeps integers exact at any size."""
    if isinstance(value, np.generic | np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, int | float | complex):
        raise PoolingError(f"{name} must be {expected}, not {value!r}.", option=name)
    return value
