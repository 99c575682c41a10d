"""What a job needs of a format, to write a result in it."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, cast

import numpy as np
import xarray as xr

from xpool.graph.expr import Sizes
from xpool.labels.attributes import Attributes
from xpool.labels.dims import RasterDims
from xpool.schema.request import Codec
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array

_Path = TypeVar("_Path", bound=StoragePath)
ChunkSizes: TypeAlias = Mapping[Hashable, Sizes]
"""By the name of the variable."""
Encoder: TypeAlias = Callable[[Array], bytes]
"""From the cells of one chunk, which at an edge are fewer, to what is stored."""

_NO_CELLS = np.zeros(16, np.uint8)


def sidecar_of(file: _Path) -> _Path:
    """Where a writer puts what its file cannot hold. It is published with the file."""
    return cast(_Path, file.with_name(f"{file.name}.aux.xml"))


@dataclass(frozen=True)
class Writer:
    """One result, as a format holds it."""

    levels: Sequence[xr.Dataset]
    """Finest first, with placeholders for what the tasks compute. A plain result has one."""
    raster: RasterDims | None
    """None if the result has only series."""
    reductions: Mapping[Hashable, str] = field(default_factory=dict)
    """Of the pooled variables."""
    windows: Sequence[Sizes] = ()
    """Of each level of a pyramid."""
    codec: Codec | None = None
    zarr_format: Literal[2, 3] = 3
    target: str | None = None
    shards: Sizes = field(default_factory=dict)
    chunks: Sizes = field(default_factory=dict)
    """The user's wishes. With shards, what the planner calls a chunk is one of those."""
    source: Mapping[Any, Any] = field(default_factory=dict)
    """The encoding of the source, where its reader notes what attributes cannot hold."""

    @property
    def plane(self) -> RasterDims:
        """For a format that holds nothing else."""
        if self.raster is None:
            raise PoolingError(
                "The result has no rows and columns. Write it as Zarr or NetCDF.", option="format"
            )
        return self.raster

    def window(self, level: int) -> tuple[int, int]:
        """Along the rows and the columns."""
        return self.windows[level][self.plane.y], self.windows[level][self.plane.x]

    def holds(self, name: Hashable) -> bool:
        return True

    def order(self, dims: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """In which an array with these dimensions is stored."""
        return dims

    def tile(self) -> Sizes:
        """What every chunk must be a multiple of, unless it spans the dimension."""
        return {}

    def check(self) -> list[str]:
        """Refuses what the format cannot hold, before any work. Returns warnings."""
        return []


class StoreWriter(Writer):
    """For a Zarr store, whose chunks the tasks write in place."""

    nests_chunks = False
    """Zarr 2's chunks get a folder for each axis, as Zarr 3's have."""

    def create(self, place: StoragePath, chunks: Sequence[ChunkSizes]) -> None:
        """Writes all but the chunks of these variables, which are given for each level."""
        raise NotImplementedError

    def link(self, place: StoragePath, groups: Mapping[str, Attributes]) -> None:
        """Last, for the whole store, with the groups that lie between its datasets."""

    def key(self, level: int, name: Hashable) -> str:
        """Of a variable's array."""
        raise NotImplementedError


class Staged(Protocol):
    """An array whose chunks the tasks have encoded."""

    @property
    def chunks(self) -> tuple[int, ...]: ...

    def stored(self, indices: Iterable[tuple[int, ...]]) -> Iterator[bytes]: ...


class FileWriter(Writer):
    """For one file. The tasks compress its chunks, and one last task puts them in their places."""

    def encoder(self, name: Hashable, chunk: tuple[int, ...]) -> Encoder:
        raise NotImplementedError

    def write(self, path: Path, staged: Sequence[Mapping[Hashable, Staged]]) -> None:
        """``staged`` has the computed variables of each level."""
        raise NotImplementedError


def write_outline(
    dataset: xr.Dataset, store: Any, empty: Collection[Hashable], **options: Any
) -> None:
    """Has xarray define every variable in one of its stores, and fill all but the ``empty``."""
    dataset = dataset.copy()
    for variable in (dataset.variables[name] for name in empty):
        variable.data = np.ndarray(
            variable.shape, variable.dtype, _NO_CELLS, 0, [0] * variable.ndim
        )
    dataset.dump_to_store(store, writer=_OutlineWriter(), **options)


class _OutlineWriter:
    """Stands in for xarray's writer of arrays."""

    def add(self, source: Any, target: Any, region: object = None) -> None:
        if source.size and not np.may_share_memory(source, _NO_CELLS):
            target[...] = source
