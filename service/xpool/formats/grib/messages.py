"""Finding a file's messages and their sections, without reading their data."""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import BinaryIO, NamedTuple, TypeAlias

from xpool.storage.files import COPY_AGAIN, File
from xpool_kernels import PoolingError

Sections: TypeAlias = dict[int, range]
"""The bytes of one field's sections, by their numbers."""

_START = re.compile(rb"GRIB(...[\x01\x02]|.{0,3}\Z)", re.DOTALL)
_END = b"7777"
_PADDING = b"\0\r\n\x03"
_SEARCHED, _PAGE, _MOST_GUESSES = 1024, 2**16, 64
_LAST_OF_HEADER = {1: 2, 2: 4}
_SHORTEST = {1: 21, 2: 5, 3: 14, 4: 9, 5: 11, 6: 6, 7: 5}
_HAS_GRID, _HAS_BITMAP, _EARLIER_BITMAP = 128, 64, 254
# The sections after a header, for simple packing in zero bits.
_NO_VALUES = {
    1: b"\0\0\x0c" + bytes(9),
    2: b"\0\0\0\x15\5" + bytes(16) + b"\0\0\0\6\6\xff" + b"\0\0\0\5\7",
}


class Address(NamedTuple):
    """Where a field is. A message of GRIB 2 may hold several."""

    offset: int
    length: int
    part: int


class Message(NamedTuple):
    """The layout of one message."""

    edition: int
    length: int
    fields: list[Sections]


def damaged(offset: int) -> PoolingError:
    return PoolingError(f"its GRIB message at byte {offset} is truncated or damaged. {COPY_AGAIN}")


def scan(file: File) -> Iterator[tuple[Address, int, dict[int, bytes]]]:
    """Each field's address, its edition, and the sections that describe it."""
    with file.open() as stream:
        end = previous = stride = 0
        while (offset := _find_start(stream, end)) is not None:
            if offset - previous == stride > _PAGE:
                # Messages of one size let an object store send many headers at once.
                starts = range(offset, file.size, stride)[1:_MOST_GUESSES]
                file.expect((start - _SEARCHED, 2 * _SEARCHED) for start in starts)
            edition, length, fields = _layout(stream, offset, file.size)
            for part, sections in enumerate(fields):
                header = {
                    number: _read(stream, span.start, len(span))
                    for number, span in sections.items()
                    if 0 < number <= _LAST_OF_HEADER[edition]
                }
                header[0] = _read(stream, offset, len(sections[0]))
                yield Address(offset, length, part), edition, header
            if _read(stream, offset + length - len(_END), len(_END)) != _END:
                raise damaged(offset)
            end, previous, stride = offset + length, offset, offset - previous


def single_field(message: bytes, part: int) -> bytes:
    """One of a message's fields, as a message of its own."""
    try:
        fields = _layout(BytesIO(message), 0, len(message)).fields
    except PoolingError as error:
        raise ValueError("the message has changed since it was found") from error
    if len(fields) == 1:
        return message
    spans = [span for number, span in sorted(fields[part].items()) if number]
    return _message_2(message, (message[span.start : span.stop] for span in spans))


def without_values(start: bytes, *sections: bytes | bytearray) -> bytes:
    """A whole message from the sections that `scan` gives. Its field is all zeros."""
    if start[7] == 1:
        definition, *grid = sections
        flags = bytes([definition[7] & ~_HAS_BITMAP])
        body = b"".join([definition[:7], flags, definition[8:], *grid, _NO_VALUES[1], _END])
        return b"GRIB" + (8 + len(body)).to_bytes(3) + b"\1" + body
    return _message_2(start, [*sections, _NO_VALUES[2]])


def _message_2(start: bytes, sections: Iterable[bytes | bytearray]) -> bytes:
    body = b"".join([*sections, _END])
    return start[:8] + (16 + len(body)).to_bytes(8) + body


def _find_start(stream: BinaryIO, position: int) -> int | None:
    """Past any padding, and any header of a WMO bulletin."""
    first, size = position, 8
    while True:
        data = _read(stream, position, size)
        found, is_last = _START.search(data), len(data) < size
        if (found and len(found[0]) == 8) or is_last:
            skipped = data[: found.start()] if found else data
            if skipped.rstrip(_PADDING).endswith(_END):  # Of a message that has lost its start.
                raise damaged(first)
            return position + found.start() if found else None
        position, size = position + max(size - _SEARCHED // 2, 0), min(16 * size, _PAGE)


def _layout(stream: BinaryIO, offset: int, file_size: int) -> Message:
    start = _read(stream, offset, 16)
    if len(start) < 16:
        raise damaged(offset)
    if start[7] == 1:
        return _layout_1(stream, offset, int.from_bytes(start[4:7]), file_size)
    if offset + (length := int.from_bytes(start[8:])) > file_size:
        raise damaged(offset)
    return _layout_2(stream, offset, length)


def _layout_1(stream: BinaryIO, offset: int, length: int, file_size: int) -> Message:
    flags = int.from_bytes(_read(stream, offset + 15, 1))
    sections, position = {0: range(offset, offset + 8)}, offset + 8
    for number, is_there in enumerate([True, flags & _HAS_GRID, flags & _HAS_BITMAP, True], 1):
        if is_there:
            size = int.from_bytes(_read(stream, position, 3))
            sections[number] = range(position, position := position + size)
    if length >= 2**23 and size < 120:
        # A large message counts in units of 120 bytes, and its data section holds the excess.
        length = (length - 2**23) * 120 - size + len(_END)
    if len(sections[1]) < 28 or not position <= offset + length <= file_size:
        raise damaged(offset)
    return Message(1, length, [sections])


def _layout_2(stream: BinaryIO, offset: int, length: int) -> Message:
    """A later field repeats only the sections in which it differs."""
    sections, fields = {0: range(offset, offset + 16)}, []
    position, end, number, bitmap = offset + 16, offset + length - len(_END), 0, None
    while position < end:
        start = _read(stream, position, 6).ljust(6)
        size, number = int.from_bytes(start[:4]), start[4]
        if size < _SHORTEST.get(number, length):
            raise damaged(offset)
        sections[number] = range(position, position := position + size)
        if number == 6 and start[5] == 0:
            bitmap = sections[6]
        elif number == 6 and start[5] == _EARLIER_BITMAP and bitmap:
            sections[6] = bitmap
        elif number == 7:
            fields.append(dict(sections))
    if position != end or number != 7 or len(fields[0].keys() | {2}) < 8:
        raise damaged(offset)
    return Message(2, length, fields)


def _read(stream: BinaryIO, position: int, size: int) -> bytes:
    stream.seek(position)
    return stream.read(size)
