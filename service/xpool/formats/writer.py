"""What a job needs of a format, to write a result in it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar, cast

import xarray as xr

from xpool.graph.expr import Sizes
from xpool.labels.dims import RasterDims
from xpool.schema.request import Codec
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

_Path = TypeVar("_Path", bound=StoragePath)
ChunkSizes: TypeAlias = Mapping[Hashable, Sizes]
"""By the name of the variable."""


def sidecar_of(file: _Path) -> _Path:
    """Where a writer puts what its file cannot hold. It is published with the file."""
    return cast(_Path, file.with_name(f"{file.name}.aux.xml"))


@dataclass(frozen=True)
class Writer:
    """One result, as a format holds it."""

    levels: Sequence[xr.Dataset]
    """Finest first, with Dask arrays for what the tasks compute. A plain result has one."""
    raster: RasterDims | None
    """None if the result has only series."""
    reductions: Mapping[Hashable, str] = field(default_factory=dict)
    """Of the pooled variables."""
    factor: int = 1
    """How many times coarser each level is than the one before."""
    codec: Codec | None = None
    zarr_format: Literal[2, 3] = 3
    target: str | None = None
    source: Mapping[Any, Any] = field(default_factory=dict)
    """The encoding of the source, where its reader notes what attributes cannot hold."""

    @property
    def plane(self) -> RasterDims:
        """For a format that holds nothing else."""
        if self.raster is None:
            raise PoolingError("The result has no rows and columns. Write it as Zarr or NetCDF.")
        return self.raster

    def holds(self, name: Hashable) -> bool:
        return True

    def check(self) -> list[str]:
        """Refuses what the format cannot hold, before any work. Returns warnings."""
        return []


class StoreWriter(Writer):
    """For a Zarr store, whose chunks the tasks write in place."""

    def create(self, place: StoragePath, chunks: Sequence[ChunkSizes]) -> None:
        """Writes all but the chunks of these variables, which are given for each level."""
        raise NotImplementedError

    def key(self, level: int, name: Hashable) -> str:
        """Of a variable's array."""
        raise NotImplementedError

    def order(self, dims: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """In which an array with these dimensions is stored."""
        return dims


class FileWriter(Writer):
    """For one file, which one last task writes from the blocks that the others have staged."""

    def write(self, path: Path, threads: int) -> None:
        raise NotImplementedError
