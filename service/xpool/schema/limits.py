"""Refusing jobs that are too large."""

from dataclasses import dataclass
from math import prod

from dask.utils import format_bytes

from xpool.errors import TooLargeError
from xpool.schema.documents import PlanDocument
from xpool.schema.request import Inputs

_CHUNKS_PER_BLOCK = 10


@dataclass(frozen=True)
class Limits:
    """The most that a service takes on. The defaults are far above real use."""

    window: int = 100_000
    """The cells that a window or a stride spans along one axis, dilation included."""
    padding: int = 100_000
    result: int = 2**50
    """In bytes, before compression."""
    blocks: int = 100_000_000
    queue: int = 10_000
    """Jobs that wait for their turn."""
    retries: int = 60
    """Runs in a row that storage may fail, with no block finished, before a job does."""

    def check_inputs(self, inputs: Inputs) -> None:
        """Before planning, whose tables grow with these."""
        span = (max(_numbers(inputs.window)) - 1) * max(_numbers(inputs.dilation)) + 1
        _check("The window spans", span, self.window, "window")
        for name in ("stride", "dilation", "factor"):
            _check(f"{name} is", max(_numbers(getattr(inputs, name))), self.window, "window")
        _check("padding is", max(_numbers(inputs.padding)), self.padding, "padding")

    def check_plan(self, plan: PlanDocument) -> None:
        _check("The number of blocks is", plan.blocks, self.blocks, "blocks")
        chunks = sum(
            prod(-(-size // one.chunks[dim]) for dim, size in one.sizes.items())
            for one in plan.variables.values()
        )
        _check("The number of result chunks is", chunks, _CHUNKS_PER_BLOCK * self.blocks, "blocks")
        if plan.result_bytes > self.result:
            raise TooLargeError(
                f"The result would hold {format_bytes(plan.result_bytes)}, and this service's "
                f"limit is {format_bytes(self.result)}. Ask for less, or raise --max-result."
            )


def _check(what: str, value: int, limit: int, flag: str) -> None:
    if value > limit:
        raise TooLargeError(
            f"{what} {value!s:.30}, and this service's limit is {limit}. "
            f"Ask for less, or raise --max-{flag}."
        )


def _numbers(value: object) -> list[int]:
    value = [*value.values()] if isinstance(value, dict) else value
    if isinstance(value, tuple | list):
        return [number for part in value for number in _numbers(part)]
    return [value if isinstance(value, int) else 0]
