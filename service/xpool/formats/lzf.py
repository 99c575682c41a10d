"""LZF, h5py's own compression. Its filter enlarges its buffer until any chunk fits."""

import numba

from xpool_kernels.dtypes import Array


@numba.njit(nogil=True, boundscheck=True)  # type: ignore[untyped-decorator]
def inflate(data: Array, out: Array) -> int:
    """Returns the number of bytes made. If ``out`` is too short, that is more than it holds."""
    read = made = 0
    while read < len(data):
        control = data[read] + 0
        read += 1
        length, back = control + 1, 0
        if control >= 32:
            length = (control >> 5) + 2
            if length == 9:
                length += data[read]
                read += 1
            back = (control % 32 << 8) + data[read] + 1
            read += 1
        if back > made:
            raise ValueError("a chunk refers to bytes before its start")
        if made + length > len(out):
            return int(made + length)
        for at in range(length):
            out[made + at] = out[made + at - back] if back else data[read + at]
        made += length
        read += 0 if back else length
    return made
