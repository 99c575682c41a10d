"""The length that a NetCDF3 header promises. The library reads past the end without an error."""

from math import prod
from pathlib import Path
from typing import BinaryIO

from xpool_kernels import PoolingError

_TYPE_BYTES = dict(enumerate([1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8], start=1))


def check_complete(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        magic = file.read(4)
        if not magic.startswith(b"CDF"):
            return
        try:
            needed = _Header(file, version=magic[-1]).data_end()
        except (EOFError, LookupError, OverflowError):
            raise PoolingError(
                "its header is truncated or damaged. Copy or download it again."
            ) from None
    if size < needed:
        raise PoolingError(
            f"it is truncated, with {size} of its {needed} bytes. Copy or download it again."
        )


class _Header:
    def __init__(self, file: BinaryIO, version: int) -> None:
        self._file = file
        self._count_bytes = 8 if version == 5 else 4
        self._offset_bytes = 4 if version == 1 else 8

    def data_end(self) -> int:
        records = self._count()
        if records == 256**self._count_bytes - 1:  # Written as a stream: the length decides.
            records = 0
        lengths = []
        for _ in self._entries():
            self._skip(self._count())
            lengths.append(self._count())
        self._skip_attributes()
        variables = [self._variable(lengths) for _ in self._entries()]

        per_record = [size for _, size, repeats in variables if repeats]
        record = sum(map(_aligned, per_record)) if len(per_record) > 1 else sum(per_record)
        ends = [
            start + size + (records - 1) * record * repeats
            for start, size, repeats in variables
            if records or not repeats
        ]
        return max(ends, default=0)

    def _variable(self, lengths: list[int]) -> tuple[int, int, bool]:
        """Its offset, its bytes (in one record), and whether it is in every record."""
        self._skip(self._count())
        shape = [lengths[self._count()] for _ in range(self._count())]
        self._skip_attributes()
        size = _TYPE_BYTES[self._number(4)] * prod(filter(None, shape))
        self._count()
        return self._number(self._offset_bytes), size, 0 in shape

    def _skip_attributes(self) -> None:
        for _ in self._entries():
            self._skip(self._count())
            self._skip(_TYPE_BYTES[self._number(4)] * self._count())

    def _entries(self) -> range:
        self._number(4)
        return range(self._count())

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _number(self, size: int) -> int:
        data = self._file.read(size)
        if len(data) < size:
            raise EOFError
        return int.from_bytes(data, "big")

    def _skip(self, size: int) -> None:
        self._file.seek(_aligned(size), 1)


def _aligned(size: int) -> int:
    return size + -size % 4
