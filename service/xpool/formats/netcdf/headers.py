"""The headers of an HDF5 file as plain bytes, for comparing files. h5py takes ten times as long.

It knows only the structures that the netCDF library writes, and raises ValueError at any other.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO

DATASPACE, DATATYPE, FILL, LINK, LAYOUT, FILTERS, ATTRIBUTE = 1, 3, 5, 6, 8, 11, 12
NOWHERE = 2**64 - 1
_CONTINUATION, _SHARED = 16, 2
# The messages that point at a heap of links or of attributes, and the width of a count in each.
_HEAPS = {2: (LINK, 8), 21: (ATTRIBUTE, 2)}
_LONGEST_READ, _MOST_BLOCKS, _NODE_BYTES = 2**20, 256, 512


class Headers:
    """A reader of one file's object headers."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream = stream
        head = self.read(0, 72)
        widths, places = (
            (head[13:15], "<24xQ8xQ16xQ") if head[8] == 0 else (head[9:11], "<12xQ8xQQ")
        )
        base, end, self.root = struct.unpack_from(places, head)
        require(head[8] != 1 and widths == b"\x08\x08" and base == 0 and end <= size)

    def read(self, address: int, length: int, signature: bytes = b"") -> bytes:
        require(length <= _LONGEST_READ)
        self._stream.seek(address)
        require((data := self._stream.read(length)).startswith(signature))
        return data

    def messages(self, address: int) -> Iterator[tuple[int, bytes]]:
        """An object's, each with its type. An attribute of over 4 KiB is given as empty."""
        head = self.read(address, 34, b"OHDR\x02")
        flags = head[5]
        start = (width_at := 6 + 16 * bool(flags & 32) + 4 * bool(flags & 16)) + (1 << (flags & 3))
        blocks, prefix = (
            [self.read(address + start, _number(head[width_at:start]))],
            6 if flags & 4 else 4,
        )
        for block in blocks:
            at = 0
            while at + prefix <= len(block):
                kind, length, own_flags = struct.unpack_from("<BHB", block, at)
                data = block[at + prefix : (at := at + prefix + length)]
                require(not own_flags & _SHARED and len(blocks) < _MOST_BLOCKS)
                if kind == _CONTINUATION:
                    where, size = struct.unpack_from("<QQ", data)
                    blocks.append(self.read(where, size, b"OCHK")[4:-4])
                elif kind in _HEAPS:
                    held, width = _HEAPS[kind]
                    heap, tree = struct.unpack_from("<QQ", data, 2 + width * (data[1] & 1))
                    if heap != NOWHERE:
                        yield from ((held, one) for one in self._in_heap(heap, tree, held))
                elif kind:
                    yield kind, data

    def variable_length(self, cells: bytes) -> Iterator[bytes]:
        """The contents of cells that lie in a global heap."""
        for count, address, index in struct.iter_unpack("<IQI", cells[: len(cells) // 16 * 16]):
            heap, at = self.read(address, _number(self.read(address, 16, b"GCOL")[8:])), 16
            while (entry := struct.unpack_from("<H6xQ", heap, at))[0] != index:
                at += 16 + -(-entry[1] // 8) * 8
            yield heap[at + 16 : at + 16 + entry[1]] if count else b""

    def chunks(self, address: int, ndim: int) -> Iterator[tuple[tuple[int, ...], bytes]]:
        """Each one's first cell and its bytes, if one node lists them all."""
        entry = struct.Struct(f"<I4x{ndim}Q8xQ")
        count = _number(self.read(address, 8, b"TREE\x01\x00")[6:])
        for size, *corner, start in entry.iter_unpack(self.read(address + 24, count * entry.size)):
            yield tuple(corner), self.read(start, size)

    def _in_heap(self, heap: int, tree: int, kind: int) -> Iterator[bytes]:
        head = self.read(heap, 142, b"FRHP")
        columns, size, largest, bits, root, rows = struct.unpack_from("<HQQH2xQH", head, 110)
        require(not _number(head[7:9]))  # It has no filters.
        width, addresses = bits // 8, [root]
        if rows:
            table = self.read(root, 13 + width + 8 * rows * columns, b"FHIB")
            addresses = [*struct.unpack_from(f"<{rows * columns}Q", table, 13 + width)]
        for record in self._records(tree):
            name = record[4:] if kind == LINK else record[:8]
            if name[0]:
                yield b""
                continue
            offset, block = _number(name[1 : 1 + width]), 0
            # The blocks of the first two rows are of one size, and then each row's double.
            while offset >= (length := size << max(block // columns - 1, 0)):
                offset, block = offset - length, block + 1
            require(length <= largest)
            yield self.read(addresses[block] + offset, _number(name[1 + width :]))

    def _records(self, tree: int) -> Iterator[bytes]:
        head = self.read(tree, 26, b"BTHD")
        node_bytes, size, depth, root, count = struct.unpack_from("<IHH2xQH", head, 6)
        require(node_bytes == _NODE_BYTES and depth < 2)
        nodes = [(self.read(root, node_bytes, b"BT"), count)]
        if depth:
            children = struct.iter_unpack("<QB", nodes[0][0][6 + count * size :][: 9 * (count + 1)])
            nodes += [(self.read(at, node_bytes, b"BTLF"), held) for at, held in children]
        for node, held in nodes:
            yield from (node[at : at + size] for at in range(6, 6 + held * size, size))


def link(message: bytes) -> tuple[str, int]:
    """The name and the address of a hard link."""
    flags = message[1]
    require(not flags & 8)
    start = (at := 2 + 8 * bool(flags & 4) + bool(flags & 16)) + (1 << (flags & 3))
    end = start + _number(message[at:start])
    return message[start:end].decode(), _number(message[end : end + 8])


def attribute(message: bytes) -> tuple[str, bytes, bytes, bytes]:
    """Its name, its type, its shape and its value."""
    version, flags, *sizes = struct.unpack_from("<BBHHH", message)
    require(not flags)
    at, parts = 8 + (version == 3), []
    for size in sizes:
        parts.append(message[at : at + size])
        at += size + (-size % 8 if version == 1 else 0)
    return parts[0][:-1].decode(), parts[1], parts[2], message[at:]


def require(is_usual: bool) -> None:
    if not is_usual:
        raise ValueError("a structure that is left to HDF5")


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
