"""NumPy's .npy files."""

import ast
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.contiguous import Contiguous, c_strides
from xpool.formats.variables import UNNAMED, default_dims
from xpool.graph.derived import on_demand
from xpool.storage.files import COPY_AGAIN, File
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import DType

_DAMAGED = f"it is truncated or damaged. {COPY_AGAIN}"
_LONGEST_HEADER = 10_000  # NumPy's own limit.


def read(file: File, group: str | None) -> xr.Dataset:
    if (group or "").strip("/"):
        raise PoolingError("it has no groups. Leave group out.")
    with file.open() as stream:
        try:
            shape, is_fortran, dtype = _header(stream)
        except (ValueError, EOFError, SyntaxError) as error:
            raise PoolingError(_DAMAGED) from error
        offset = stream.tell()
    if dtype.hasobject:
        raise PoolingError("it holds pickled Python objects. Save an array of numbers.")
    if min(shape, default=0) < 0 or file.size < offset + prod(shape) * dtype.itemsize:
        raise PoolingError(_DAMAGED)
    dims = default_dims(len(shape))
    step = -1 if is_fortran else 1
    reader = Contiguous(file, offset, c_strides(shape[::step], dtype)[::step], dtype)
    variable = on_demand(reader, dims, shape, dtype, {})
    variable.encoding["unnamed_dims"] = True
    if is_fortran:
        variable.encoding["stored_order"] = dims[::-1]
    return xr.Dataset({UNNAMED: variable})


def _header(stream: Any) -> tuple[tuple[int, ...], bool, DType]:
    version, _ = np.lib.format.read_magic(stream)
    if version == 1:
        return np.lib.format.read_array_header_1_0(stream)
    # NumPy has no public reader for version 3, which differs from 2 only in being UTF-8.
    length = min(int.from_bytes(stream.read(4), "little"), _LONGEST_HEADER)
    header = ast.literal_eval(stream.read(length).decode("latin1" if version == 2 else "utf8"))
    return header["shape"], header["fortran_order"], np.lib.format.descr_to_dtype(header["descr"])
