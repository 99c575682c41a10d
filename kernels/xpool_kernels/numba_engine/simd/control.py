"""Control flow in a kernel, and the variables that it needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

from xpool_kernels.numba_engine.simd.values import BUILDER, Value, constant

EXIT: ContextVar[Any] = ContextVar("exit")


class Variable:
    """A value that a loop or a branch changes."""

    def __init__(self, initial: Any) -> None:
        initial = constant(initial)
        self._dtype, self._lanes = initial.dtype, initial.lanes
        with BUILDER.get().goto_entry_block():
            self._slot = BUILDER.get().alloca(initial.code.type)
        self.set(initial)

    def get(self) -> Value:
        return Value(BUILDER.get().load(self._slot), self._dtype)

    def set(self, value: Any) -> None:
        value = constant(value, self._dtype)
        BUILDER.get().store(value.vector(self._lanes).code, self._slot)


def loop(stop: Any, start: Any = 0, step: Any = 1) -> Iterator[Any]:
    """For use in ``for``, whose body runs once and emits the loop's body.

    Between Python numbers it is just ``range``, and the body is emitted for each.
    """
    if isinstance(stop, int) and isinstance(start, int):
        yield from range(start, stop, step)
        return
    counter = Variable(start)
    with repeat_while(lambda: counter.get() < stop):
        yield counter.get()
        counter.set(counter.get() + step)


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    builder = BUILDER.get()
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().code, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test).set_metadata("llvm.loop", _as_written(builder.module))
    builder.position_at_end(end)


@contextmanager
def when(condition: Value, *, likely: bool | None = None) -> Iterator[None]:
    with BUILDER.get().if_then(condition.code, likely):
        yield


def either(condition: Value) -> Iterator[bool]:
    """For use in ``for``, whose body runs twice: for where the condition holds, and elsewhere."""
    with BUILDER.get().if_else(condition.code) as branches:
        for holds, branch in zip((True, False), branches, strict=True):
            with branch:
                yield holds


def leave() -> None:
    """End the kernel, from the last line of a ``when``."""
    BUILDER.get().branch(EXIT.get())


def _as_written(module: Any) -> Any:
    """Keeps LLVM from unrolling a loop: most here run two or three times, so it would not pay."""
    hints = [module.add_metadata([ir.MetaDataString(module, "llvm.loop.disable_nonforced")])]
    node = ir.MDValue(module, hints, name=str(len(module.metadata)))
    node.operands = (node, *hints)
    return node
