"""A kernel's arguments, which it gets as one block of eight bytes for each number or address."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xpool_kernels.dtypes import INT64, DType
from xpool_kernels.numba_engine.simd.memory import Pointer
from xpool_kernels.numba_engine.simd.values import BOOL, constant

WORD = 8


class Fixed(NamedTuple):
    """An argument whose whole numbers are compiled in."""

    argument: Any


class Packed(NamedTuple):
    """An argument that is packed once, for many calls."""

    kinds: Any
    words: bytes
    argument: Any
    """Keeps its arrays alive."""

    @classmethod
    def of(cls, argument: Any, *, fixes: bool) -> "Packed":
        words: list[bytes] = []
        return cls(pack(argument, words, fixes), b"".join(words), argument)


def pack(argument: Any, words: list[bytes], fixes: bool = False) -> Any:
    """Adds its words, and gives all that the kernel must know of it in advance."""
    kind = type(argument)
    if argument is None or (fixes and kind is int):
        return argument
    if kind is int:
        words.append(argument.to_bytes(WORD, sys.byteorder, signed=True))
        return INT64.char
    if kind is Packed:
        words.append(argument.words)
        return argument.kinds
    if kind is Fixed:
        return pack(argument.argument, words, True)
    if isinstance(argument, tuple):
        return kind, *[pack(one, words, fixes) for one in argument]
    if isinstance(argument, np.ndarray):
        words.append(argument.ctypes.data.to_bytes(WORD, sys.byteorder))
        return f"*{argument.dtype.char}"
    number = np.asarray(argument)
    words.append(number.tobytes().ljust(WORD, b"\0"))
    return number.dtype.char


def unpack(kinds: Any, words: Iterator[Pointer]) -> Any:
    """In a kernel: the argument, with a `Value` for each number and a `Pointer` for each array."""
    if isinstance(kinds, tuple):
        parts = [unpack(one, words) for one in kinds[1:]]
        return parts if kinds[0] is tuple else kinds[0](*parts)
    if not isinstance(kinds, str):
        return None if kinds is None else constant(kinds)
    dtype: DType = np.dtype(np.dtype(kinds[-1]).name)
    if kinds.startswith("*"):
        return Pointer.at(next(words)[0], dtype)
    if dtype == BOOL:
        return next(words).view(np.dtype("uint8"))[0] != 0
    return next(words).view(dtype)[0]
