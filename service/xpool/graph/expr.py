"""Expressions: how to work out any region of a variable from the regions that it needs.

In memory, in a Dask graph and in a job the same expressions run; only the regions differ.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar, TypeAlias

import numpy as np
import xarray as xr

from xpool.errors import VariableError, in_brackets
from xpool.storage.faults import storage_faults
from xpool_kernels import PoolingError
from xpool_kernels.blocks import Ranges
from xpool_kernels.dtypes import Array, DType
from xpool_kernels.packed import Unpacking
from xpool_kernels.stopping import cell_by_cell

Sizes: TypeAlias = Mapping[Hashable, int]
Region: TypeAlias = Mapping[Hashable, range]
Footprint: TypeAlias = Mapping[Hashable, Ranges]

# A contiguous file is no quicker to read in runs shorter than this.
_CONTIGUOUS_RUN = 2**18
# What a reader may hold beside its values and three decoded chunks.
_READER_BUFFERS = 32 * 2**20
# NumPy cannot be interrupted, so more than this is done in steps. Only ``chunks`` asks for as much.
_MOST_MAPPED_CELLS = 2**25


@dataclass(frozen=True, kw_only=True, eq=False)
class Expr:
    """A variable whose regions are computed on demand, from regions of its inputs."""

    sizes: Mapping[Hashable, int]
    dtype: DType
    inputs: tuple["Expr", ...] = ()
    strides: Mapping[Hashable, int] = field(default_factory=dict)
    """Source cells per cell of this variable, where that is not 1."""
    is_shared: bool = False
    """Several expressions read the same regions of it, so its values are kept for them."""
    checks_for_stop: ClassVar[bool] = False
    """Whether ``compute`` does. If not, a huge region is worked out in parts."""
    may_be_staged: ClassVar[bool] = False
    """Whether a job should weigh storing it, for later tasks to read."""

    def needs(self, region: Region) -> Sequence[Footprint | None]:
        """For each input, the dimensions along which it needs other cells than the region's.

        None stands for an input that is not read.
        """
        return [{}] * len(self.inputs)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        """The region's values, from an ``xarray.Variable`` for each input that is read.

        It must not use ``inputs``: a Dask task gets the expression without them.
        """
        raise NotImplementedError

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        """The most that ``compute`` holds beside its inputs, given its sizes and theirs.

        This default allows for a dozen temporary arrays of float64.
        """
        return 12 * 8 * max(prod(sizes.values()) for sizes in (own, *inputs))

    def widest(self, region: Region, read: Sizes) -> Sizes:
        """Given what a region reads of an input, the most that any of its size does."""
        return read

    def seconds(self, own: Sizes) -> float:
        """Roughly how long ``compute`` takes, where that can be far longer than reading."""
        return sum(one.seconds(own) for one in self.inputs if one.sizes == self.sizes)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    @property
    def whole(self) -> Region:
        return {dim: range(size) for dim, size in self.sizes.items()}

    def reads(self, region: Region) -> Iterator[tuple["Expr", Footprint | None]]:
        """Each input, and the cells needed along every one of its dimensions."""
        for source, needed in zip(self.inputs, self.needs(region), strict=True):
            same = {dim: (region.get(dim, whole),) for dim, whole in source.whole.items()}
            yield source, None if needed is None else {d: needed.get(d, same[d]) for d in same}

    @property
    def is_lazy(self) -> bool:
        """Whether any input is backed by Dask, so that nothing may be computed yet."""
        return any(leaf.variable.chunks is not None for leaf in self.leaves())

    @property
    def source_cells(self) -> int:
        """Of the largest variable that it reads. A few of its own cells may need them all."""
        return max(leaf.variable.size for leaf in self.leaves())

    def leaves(self) -> Iterator["Stored"]:
        for source in self.inputs:
            yield from source.leaves()


@dataclass(frozen=True, kw_only=True, eq=False)
class Stored(Expr):
    """A variable as it is in memory or in a file."""

    name: Hashable
    variable: xr.Variable
    checks_for_stop = True

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        try:
            with storage_faults():
                return self.variable[tuple(as_slices(region))].to_numpy()
        except (PoolingError, MemoryError):
            raise
        except Exception as error:  # Each codec has exceptions of its own.
            raise VariableError(
                f"Variable {str(self.name)!r} cannot be read{in_brackets(error)}. "
                "Its file may be damaged or gone: copy or download it again."
            ) from error

    def leaves(self) -> Iterator["Stored"]:
        yield self

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        values = prod(own.values()) * self.dtype.itemsize
        return values + 3 * self.unit_bytes + min(_READER_BUFFERS, 2 * values)

    @cached_property
    def read_unit(self) -> Sizes:
        """The cells that are decoded together: a chunk, a tile, a strip or a run of bytes."""
        encoding, sizes = self.variable.encoding, self.sizes
        if chunks := encoding.get("preferred_chunks"):
            return {dim: max(min(chunks.get(dim, 1), size), 1) for dim, size in sizes.items()}
        unit, room = dict.fromkeys(sizes, 1), _CONTIGUOUS_RUN // max(self.dtype.itemsize, 1)
        for dim in reversed([d for d in encoding.get("stored_order", sizes) if d in sizes]):
            unit[dim] = max(min(sizes[dim], room), 1)
            room //= unit[dim]
        return unit

    @property
    def unit_bytes(self) -> int:
        """A chunk is decoded whole, even where it reaches past the array's edge."""
        chunks = self.variable.encoding.get("preferred_chunks") or self.read_unit
        return prod(chunks.values()) * self.dtype.itemsize


@dataclass(frozen=True, kw_only=True, eq=False)
class Mapped(Expr):
    """A function of each cell of its inputs, which broadcast against each other."""

    function: Callable[..., Array]
    temporary: int
    """The bytes per cell that the function holds beside its argument and its result."""
    unpacking: Unpacking | None = None
    """The function, if it is no more than that."""
    checks_for_stop = True

    def working_bytes(self, own: Sizes, inputs: Sequence[Sizes]) -> int:
        return prod(own.values()) * (self.dtype.itemsize + self.temporary)

    def compute(self, region: Region, cells: Sequence[Any]) -> Array:
        others = (one.set_dims(self.dims).data for one in cells[1:])
        first = cells[0].set_dims(region_sizes(region)).data
        return cell_by_cell(self.function, first, *others, cells=_MOST_MAPPED_CELLS)


def stored(name: Hashable, variable: xr.Variable) -> Expr:
    expr: Expr | None = variable.encoding.get("expr")
    # A part or a transpose of a derived variable still has its encoding.
    if expr and (expr.dims, expr.shape) == (variable.dims, variable.shape):
        return expr
    variable = variable.to_base_variable()
    if not isinstance(variable.dtype, np.dtype):  # A type of pandas, such as intervals.
        variable = xr.Variable(variable.dims, np.asarray(variable.data, object), variable.attrs)
    return Stored(sizes=dict(variable.sizes), dtype=variable.dtype, name=name, variable=variable)


def mapped(
    function: Callable[..., Array],
    source: Expr,
    dtype: DType,
    temporary: int = 3,
    others: Sequence[Expr] = (),
) -> Mapped:
    """By default, the function may hold three masks."""
    return Mapped(
        sizes={dim: size for one in (source, *others) for dim, size in one.sizes.items()},
        dtype=dtype,
        inputs=(source, *others),
        strides=source.strides,
        function=function,
        temporary=temporary,
    )


def shared(expr: Expr) -> Expr:
    return expr if expr.is_shared else replace(expr, is_shared=True)


def by_origin(exprs: Mapping[Hashable, Expr]) -> Iterable[list[Hashable]]:
    """The names, in groups that come from the same shared values."""
    groups: dict[Hashable, list[Hashable]] = {}
    for name, expr in exprs.items():
        groups.setdefault(_shared_origin(expr) or name, []).append(name)
    return groups.values()


def _shared_origin(expr: Expr) -> Expr | None:
    """The earliest shared expression that its values come from."""
    earlier = _shared_origin(expr.inputs[0]) if expr.inputs else None
    return earlier or (expr if expr.is_shared else None)


def sizes_of(footprint: Footprint | None) -> Sizes:
    return {dim: sum(map(len, ranges)) for dim, ranges in (footprint or {}).items()}


def region_sizes(region: Region) -> Sizes:
    return {dim: len(cells) for dim, cells in region.items()}


def as_slices(region: Region) -> tuple[slice, ...]:
    return tuple(slice(part.start, part.stop) for part in region.values())


def join(pieces: Sequence[Array], counts: Sequence[int]) -> Array:
    """Join a grid of pieces, given in row-major order with their number along each axis."""
    for axis in reversed(range(len(counts))):
        if (count := counts[axis]) > 1:
            pieces = [
                np.concatenate(pieces[i : i + count], axis) for i in range(0, len(pieces), count)
            ]
    return pieces[0]
