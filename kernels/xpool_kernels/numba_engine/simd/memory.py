"""Reading and writing memory, a cell or a vector at a time. Nothing checks the bounds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from xpool_kernels.allocation import CACHE_LINE, LANES
from xpool_kernels.dtypes import INT64, DType
from xpool_kernels.numba_engine.simd.control import loop, when
from xpool_kernels.numba_engine.simd.values import (
    BUILDER,
    Value,
    call,
    constant,
    lane_numbers,
    llvm_type,
    shuffle,
    type_name,
)

_INT32 = ir.IntType(32)


class Pointer:
    """An address in a kernel. ``pointer + n`` is n cells on, and ``pointer[n]`` is that cell."""

    def __init__(self, code: Any, dtype: DType) -> None:
        self._code, self.dtype = BUILDER.get().bitcast(code, llvm_type(dtype).as_pointer()), dtype

    @classmethod
    def at(cls, address: Value, dtype: DType) -> "Pointer":
        return cls(BUILDER.get().inttoptr(address.code, llvm_type(dtype).as_pointer()), dtype)

    @property
    def address(self) -> Value:
        return Value(BUILDER.get().ptrtoint(self._code, llvm_type(INT64)), INT64)

    def view(self, dtype: DType) -> "Pointer":
        return Pointer(self._code, dtype)

    def __add__(self, cells: Any) -> "Pointer":
        return Pointer(BUILDER.get().gep(self._code, [constant(cells).code]), self.dtype)

    def __getitem__(self, index: Any) -> Value:
        return Value(BUILDER.get().load((self + index)._code), self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        BUILDER.get().store(constant(value, self.dtype).code, (self + index)._code)

    def poll(self) -> Value:
        """The first cell, which another thread may write."""
        code = BUILDER.get().load_atomic(self._code, "monotonic", self.dtype.itemsize)
        return Value(code, self.dtype)

    def load(self, mask: Value | None = None, other: Any = 0, lanes: int = LANES) -> Value:
        """Lanes outside the mask are not read, and get ``other``."""
        if mask is None:
            return Value(BUILDER.get().load(self._wide(lanes), align=1), self.dtype)
        rest = constant(other, self.dtype).vector(lanes).code
        name = f"llvm.masked.load.{type_name(self.dtype, lanes)}.p0"
        return Value(
            call(name, rest.type, self._wide(lanes), _INT32(1), mask.code, rest), self.dtype
        )

    def store(self, value: Any, mask: Value | None = None, lanes: int = LANES) -> None:
        """A scalar fills so many lanes."""
        vector = constant(value, self.dtype).vector(lanes).code
        target = self._wide(vector.type.count)
        if mask is None:
            BUILDER.get().store(vector, target, align=1)
        else:
            name = f"llvm.masked.store.{type_name(self.dtype, vector.type.count)}.p0"
            call(name, ir.VoidType(), vector, target, _INT32(1), mask.code)

    def stream(self, value: Value) -> None:
        """Store an aligned vector past the cache, which saves reading what it overwrites."""
        builder, lanes = BUILDER.get(), value.code.type.count
        align = min(lanes * self.dtype.itemsize, CACHE_LINE)
        store = builder.store(value.code, self._wide(lanes), align=align)
        store.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))

    def load_every(self, step: int | Value) -> Value:
        """Every so many cells. A step known at compile time reads the cells between, too."""
        if isinstance(step, int):
            return self.load(lanes=LANES * step).take(range(0, LANES * step, step))
        vector = ir.Constant(llvm_type(self.dtype, LANES), ir.Undefined)
        for lane in range(LANES):
            vector = BUILDER.get().insert_element(vector, self[step * lane].code, _INT32(lane))
        return Value(vector, self.dtype)

    def store_every(self, step: int | Value, value: Value, between: Any) -> None:
        """The cells in between must hold ``between`` already, and may be written again."""
        builder, vector = BUILDER.get(), value.vector(LANES).code
        lanes = vector.type.count
        if isinstance(step, int):
            order = [lanes if cell % step else cell // step for cell in range(lanes * step)]
            wide = shuffle(vector, constant(between, self.dtype).vector(lanes).code, order)
            builder.store(wide, self._wide(lanes * step), align=1)
            return
        for lane in range(lanes):
            self[step * lane] = Value(builder.extract_element(vector, _INT32(lane)), self.dtype)

    def prefetch(self) -> None:
        """Start fetching into the cache. Any address is harmless."""
        code = self.view(np.dtype("uint8"))._code
        call("llvm.prefetch.p0", ir.VoidType(), code, _INT32(0), _INT32(3), _INT32(1))

    def _wide(self, lanes: int) -> Any:
        return BUILDER.get().bitcast(self._code, llvm_type(self.dtype, lanes).as_pointer())


class Strip(NamedTuple):
    """One vector's worth of a line."""

    start: Value
    mask: Value | None
    """The lanes that lie within the line; None if all do."""
    kept: Value | None
    """Those and the extra ones."""
    lanes: int = LANES

    def load(self, line: Pointer, other: Any = 0) -> Value:
        return (line + self.start).load(self.mask, other, self.lanes)

    def store(self, line: Pointer, value: Any) -> None:
        (line + self.start).store(value, self.kept, self.lanes)

    def prefetch(self, line: Pointer) -> None:
        for cell in range(0, self.lanes, CACHE_LINE // line.dtype.itemsize):
            (line + self.start + cell).prefetch()

    def any(self, condition: Value) -> Value:
        return (condition if self.mask is None else condition & self.mask).any()


def strips(length: Value, extra: Any = 0) -> Iterator[Strip]:
    """For use in ``for``, whose body runs twice: for the whole vectors, and for the rest.

    ``extra`` is 1 for a cell past the end that is stored, but never loaded.
    """
    rest = length % LANES
    for start in loop(length - rest, step=LANES):
        yield Strip(start, None, None)
    with when(rest + extra > 0):
        lanes = lane_numbers("int32")
        mask, kept = (lanes < n.astype("int32") for n in (rest, rest + extra))
        yield Strip(length - rest, mask, kept)
