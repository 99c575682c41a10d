"""Numbers and vectors of numbers, typed as in NumPy but never converted implicitly."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir

from xpool_kernels.allocation import LANES
from xpool_kernels.dtypes import INT64, DType

BOOL: DType = np.dtype(bool)
BUILDER: ContextVar[Any] = ContextVar("builder")


def _arithmetic(floats: str, integers: str) -> Callable[..., "Value"]:
    def operate(self: "Value", other: Any) -> "Value":
        name = floats if self.dtype.kind == "f" else integers
        left, right = _alike(self, other)
        return Value(getattr(BUILDER.get(), name)(left.code, right.code), self.dtype)

    return operate


def _comparison(operator: str) -> Callable[..., "Value"]:
    def compare(self: "Value", other: Any) -> "Value":
        floats = "fcmp_unordered" if operator == "!=" else "fcmp_ordered"
        name = {"f": floats, "i": "icmp_signed"}.get(self.dtype.kind, "icmp_unsigned")
        left, right = _alike(self, other)
        return Value(getattr(BUILDER.get(), name)(operator, left.code, right.code), BOOL)

    return compare


class Value:
    """A scalar or a vector in a kernel. A scalar that meets a vector is repeated."""

    def __init__(self, code: Any, dtype: DType) -> None:
        self.code, self.dtype = code, dtype

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __truediv__ = _arithmetic("fdiv", "")
    # Only for numbers that are not negative.
    __floordiv__ = _arithmetic("", "udiv")
    __mod__ = _arithmetic("", "urem")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "lshr")
    __and__ = __rand__ = _arithmetic("", "and_")
    __or__ = __ror__ = _arithmetic("", "or_")
    __xor__ = _arithmetic("", "xor")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__: Callable[..., "Value"] = _comparison("==")  # type: ignore[assignment]
    __ne__: Callable[..., "Value"] = _comparison("!=")  # type: ignore[assignment]

    def __invert__(self) -> "Value":
        return Value(BUILDER.get().not_(self.code), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("A kernel's values are not known at compile time. Use when() or where().")

    @property
    def lanes(self) -> int | None:
        """None for a scalar."""
        return self.code.type.count if isinstance(self.code.type, ir.VectorType) else None

    def vector(self, lanes: int | None) -> "Value":
        """A scalar, repeated. A vector stays as it is."""
        if self.lanes or not lanes:
            return self
        blank = ir.Constant(llvm_type(self.dtype, lanes), ir.Undefined)
        first = BUILDER.get().insert_element(blank, self.code, ir.IntType(32)(0))
        return Value(shuffle(first, blank, [0] * lanes), self.dtype)

    def take(self, lanes: Sequence[int]) -> "Value":
        """A vector of these lanes. A scalar stays as it is."""
        return Value(shuffle(self.code, self.code, lanes), self.dtype) if self.lanes else self

    def astype(self, dtype: Any) -> "Value":
        source, target = self.dtype, np.dtype(dtype)
        wider = target.itemsize > source.itemsize or source == BOOL
        if source == target:
            return self
        if source.kind == "f":
            to_float = "fpext" if wider else "fptrunc"
            name = {"f": to_float, "i": "fptosi", "u": "fptoui"}[target.kind]
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = "trunc" if not wider else "sext" if source.kind == "i" else "zext"
        result = llvm_type(target, self.lanes)
        return Value(getattr(BUILDER.get(), name)(self.code, result), target)

    def view(self, dtype: Any) -> "Value":
        """The same bits, as a type of the same size."""
        dtype = np.dtype(dtype)
        return Value(BUILDER.get().bitcast(self.code, llvm_type(dtype, self.lanes)), dtype)

    def any(self) -> "Value":
        bits = self._bits()
        return Value(BUILDER.get().icmp_unsigned("!=", bits, bits.type(0)), BOOL)

    def count(self) -> "Value":
        """Of the lanes that are true."""
        builder, bits = BUILDER.get(), self._bits()
        ones = call(f"llvm.ctpop.{bits.type}", bits.type, bits)
        resize = builder.trunc if bits.type.width > 64 else builder.zext
        return Value(resize(ones, llvm_type(INT64)), INT64)

    def sqrt(self) -> "Value":
        return self._function("sqrt")

    def rint(self) -> "Value":
        """The nearest whole number, ties to even."""
        return self._function("rint")

    def is_nan(self) -> "Value":
        unordered: Value = self != self
        return unordered

    def is_finite(self) -> "Value":
        return abs(self) < np.inf

    def __abs__(self) -> "Value":
        return self._function("fabs")

    def _bits(self) -> Any:
        return BUILDER.get().bitcast(self.code, ir.IntType(self.lanes or 1))

    def _function(self, name: str) -> "Value":
        suffix = type_name(self.dtype, self.lanes)
        return Value(call(f"llvm.{name}.{suffix}", self.code.type, self.code), self.dtype)


def constant(number: Any, dtype: Any = INT64) -> Value:
    """A Python number as a Value. A NumPy scalar keeps its own type, and a Value stays itself."""
    if isinstance(number, Value):
        return number
    scalar = number if isinstance(number, np.generic) else np.dtype(dtype).type(number)
    return Value(llvm_type(scalar.dtype)(scalar.item()), scalar.dtype)


def lane_numbers(dtype: Any, lanes: int = LANES) -> Value:
    dtype = np.dtype(dtype)
    return Value(ir.Constant(llvm_type(dtype, lanes), list(range(lanes))), dtype)


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    if isinstance(chosen, Value | np.generic):
        first, second = _alike(constant(chosen), otherwise)
    else:
        second, first = _alike(constant(otherwise), chosen)
    first, second = first.vector(condition.lanes), second.vector(condition.lanes)
    return Value(BUILDER.get().select(condition.code, first.code, second.code), first.dtype)


def maximum(kept: Value, other: Any) -> Value:
    """``kept`` wins a tie, and against NaN."""
    return where(kept < other, other, kept)


def minimum(kept: Value, other: Any) -> Value:
    return where(kept > other, other, kept)


def llvm_type(dtype: DType, lanes: int | None = None) -> Any:
    floats = {"f": ir.FloatType(), "d": ir.DoubleType()}
    element = floats.get(dtype.char) or ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if lanes is None else ir.VectorType(element, lanes)


def type_name(dtype: DType, lanes: int | None) -> str:
    """A type, as the names of LLVM's functions spell it."""
    element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    return element if lanes is None else f"v{lanes}{element}"


def shuffle(first: Any, second: Any, order: Sequence[int]) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return BUILDER.get().shuffle_vector(first, second, indices)


def call(name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [one.type for one in arguments])
    module = BUILDER.get().module
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return BUILDER.get().call(function, arguments)


def _alike(left: Value, other: Any) -> tuple[Value, Value]:
    right = constant(other, left.dtype)
    if left.dtype != right.dtype:
        raise TypeError(f"{left.dtype} meets {right.dtype}. Convert one with astype().")
    return left.vector(right.lanes), right.vector(left.lanes)
