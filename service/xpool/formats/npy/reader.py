"""Reading .npy files."""

import ast
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from xpool.formats.contiguous import Contiguous, Ranged, c_strides
from xpool.formats.variables import UNNAMED, default_dims
from xpool.graph.derived import on_demand
from xpool.storage.files import COPY_AGAIN, File
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import DType

_DAMAGED = f"it is truncated or damaged. {COPY_AGAIN}"
LONGEST_HEADER = 10_000  # NumPy's own limit.


class Header(NamedTuple):
    """What the start of a .npy file says."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: DType
    offset: int

    @classmethod
    def read(cls, stream: Any, size: int) -> Self:
        try:
            shape, is_fortran, dtype = _header(stream)
        except (ValueError, EOFError, SyntaxError) as error:
            raise PoolingError(_DAMAGED) from error
        needed = stream.tell() + prod(shape) * dtype.itemsize
        if min(shape, default=0) < 0 or (size < needed and not dtype.hasobject):
            raise PoolingError(_DAMAGED)
        return cls(shape, is_fortran, dtype, stream.tell())

    def variable(
        self, file: Ranged, dims: Sequence[str], chunks: Sequence[int] | None = None
    ) -> xr.Variable:
        step = -1 if self.is_fortran else 1
        strides = c_strides(self.shape[::step], self.dtype)[::step]
        reader = Contiguous(file, self.offset, strides, self.dtype)
        variable = on_demand(reader, dims, self.shape, self.dtype, {}, chunks)
        variable.encoding["unnamed_dims"] = True
        if self.is_fortran:
            variable.encoding["stored_order"] = tuple(dims[::-1])
        return variable


def read(file: File, group: str | None) -> xr.Dataset:
    check_no_group(group)
    with file.open() as stream:
        header = Header.read(stream, file.size)
    if header.dtype.hasobject:
        raise PoolingError("it holds pickled Python objects. Save an array of numbers.")
    return xr.Dataset({UNNAMED: header.variable(file, default_dims(len(header.shape)))})


def check_no_group(group: str | None) -> None:
    if (group or "").strip("/"):
        raise PoolingError("it has no groups. Leave group out.", option="group")


def _header(stream: Any) -> tuple[tuple[int, ...], bool, DType]:
    version, _ = np.lib.format.read_magic(stream)
    if version == 1:
        return np.lib.format.read_array_header_1_0(stream)
    # NumPy has no public reader for version 3, which differs from 2 only in being UTF-8.
    length = min(int.from_bytes(stream.read(4), "little"), LONGEST_HEADER)
    header = ast.literal_eval(stream.read(length).decode("latin1" if version == 2 else "utf8"))
    return header["shape"], header["fortran_order"], np.lib.format.descr_to_dtype(header["descr"])
