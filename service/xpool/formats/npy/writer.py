"""Writing one variable as a .npy file."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from math import prod
from pathlib import Path

import numpy as np

from xpool.boxes import chunk_counts, grid, overlap, shape_of, whole
from xpool.errors import listed
from xpool.formats.contiguous import c_strides
from xpool.formats.writer import Encoder, FileWriter, Staged
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array


class NpyWriter(FileWriter):
    """Writes a result's one pooled variable, without its labels."""

    def holds(self, name: Hashable) -> bool:
        return name == self._name

    def check(self) -> list[str]:
        if self.codec not in (None, "none"):
            raise PoolingError(
                "A .npy file is not compressed. Leave codec out, or use format zarr.",
                option="codec",
            )
        marker = self.levels[0].variables[self._name].attrs.get("_FillValue", np.nan)
        return [f"A .npy file cannot say that {marker} marks missing cells."] * bool(
            marker == marker
        )

    def encoder(self, name: Hashable, chunk: tuple[int, ...]) -> Encoder:
        return _as_bytes

    def write(self, path: Path, staged: Sequence[Mapping[Hashable, Staged]]) -> None:
        variable, array = self.levels[0].variables[self._name], staged[0][self._name]
        shape, dtype = variable.shape, variable.dtype.newbyteorder("=")
        numbers = [*map(range, chunk_counts(shape, array.chunks))]
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "shape": shape}
        # A memory map would count against a worker's limit, and crash it on a full disk.
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
            start, strides = file.tell(), c_strides(shape, dtype)
            for index, data in zip(grid(numbers), array.stored(grid(numbers)), strict=True):
                box = overlap(whole(shape), array.chunks, index)[0]
                # From the last axis that the chunk cuts, its cells lie in a row in the file.
                cut = max((n for n, size in enumerate(shape_of(box)) if size < shape[n]), default=0)
                starts = [range(part.start, part.stop) for part in box[:cut]]
                starts += [range(part.start, part.start + 1) for part in box[cut:]]
                runs = np.frombuffer(data, np.uint8).reshape(prod(map(len, starts)), -1)
                for corner, run in zip(grid(starts), runs, strict=True):
                    file.seek(
                        start + sum(n * step for n, step in zip(corner, strides, strict=True))
                    )
                    file.write(run.data)

    @cached_property
    def _name(self) -> Hashable:
        if len(self.reductions) != 1:
            raise PoolingError(
                f"A .npy file holds one array, and the result has {listed(self.reductions)}. "
                "Choose one with variables and one reduction, or use format zarr or netcdf."
            )
        return next(iter(self.reductions))


def _as_bytes(cells: Array) -> bytes:
    return cells.astype(cells.dtype.newbyteorder("="), copy=False).tobytes()
