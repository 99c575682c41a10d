"""Refusing jobs that are too large."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

from xpool.errors import BusyError, QuotaError, TooLargeError, format_bytes
from xpool.schema.documents import PlanDocument
from xpool.schema.request import Inputs, about_step
from xpool.schema.step import Step

_CHUNKS_PER_BLOCK = 10


@dataclass(frozen=True)
class Limits:
    """The most that a service takes on. The defaults are far above real use."""

    window: int = 100_000
    """The cells that a window or a stride spans along one axis, dilation included, and `size`."""
    padding: int = 100_000
    result: int = 2**50
    """In bytes, before compression."""
    blocks: int = 100_000_000
    queue: int = 10_000
    """Jobs that wait for their turn."""
    user_queue: int = 1000
    """Those of one user. This and the next do not hold for the administrator."""
    user_bytes: int | None = None
    """In one user's uploads and kept results."""
    retries: int = 60
    """Runs in a row that storage may fail, with no block finished, before a job does."""

    def check_inputs(self, inputs: Inputs) -> None:
        """Before planning, whose tables grow with these. A period or a whole axis has no limit."""
        for factor in _numbers(inputs.factor):
            _check("factor", "factor is", factor, self.window, "window")
        for depth, step in enumerate(inputs.steps):
            with about_step(depth):
                self._check_step(step)

    def _check_step(self, step: Step) -> None:
        for window, dilation in _windows_and_dilations(step):
            if isinstance(window, int):
                name = "window" if window > self.window else "dilation"
                _check(name, "The window spans", (window - 1) * dilation + 1, self.window, "window")
        for name in ("stride", "dilation", "padding", "size"):
            flag = "padding" if name == "padding" else "window"
            for number in _numbers(getattr(step, name)):
                _check(name, f"{name} is", number, getattr(self, flag), flag)

    def check_plan(self, plan: PlanDocument) -> None:
        _check("chunks", "The number of blocks is", plan.blocks, self.blocks, "blocks")
        chunks = sum(
            prod(-(-size // one.chunks[dim]) for dim, size in one.sizes.items())
            for one in plan.variables.values()
        )
        most = _CHUNKS_PER_BLOCK * self.blocks
        _check("target_chunks", "The number of result chunks is", chunks, most, "blocks")
        if plan.result_bytes > self.result:
            raise TooLargeError(
                f"The result would hold {format_bytes(plan.result_bytes)}, and this service's "
                f"limit is {format_bytes(self.result)}. Ask for less, or raise --max-result."
            )

    def check_queue(self, waiting: int, own: int) -> None:
        if own >= self.user_queue:
            raise BusyError(
                f"You have as many jobs waiting as a user may: {self.user_queue}. Send this one "
                "again later, cancel some, or ask for a higher --max-user-queue."
            )
        if waiting >= self.queue:
            raise BusyError(
                f"The queue is full, with {self.queue} jobs. Send this one again later, "
                "or raise --max-queue."
            )

    def check_user_bytes(self, used: int, size: int) -> None:
        if self.user_bytes and used + size > self.user_bytes:
            raise QuotaError(
                f"The service keeps {format_bytes(used)} for you, and {format_bytes(size)} more "
                f"would pass a user's limit of {format_bytes(self.user_bytes)}. Delete uploads or "
                "jobs, give the job a target, or ask for a higher --max-user-bytes."
            )


def _check(option: str, what: str, value: int, limit: int, flag: str) -> None:
    if value > limit:
        raise TooLargeError(
            f"{what} {value!s:.30}, and this service's limit is {limit}. "
            f"Ask for less, or raise --max-{flag}.",
            option=option,
        )


def _windows_and_dilations(step: Step) -> Iterable[tuple[Any, int]]:
    """Along each dimension. Where only the source could pair them up, the largest of each."""
    window, dilation, dims = step.window, step.dilation, step.dims or ()
    if isinstance(window, dict) and dims and {*window} == {*dims}:
        window = tuple(window[str(dim)] for dim in dims)
    if isinstance(window, tuple) and isinstance(dilation, dict) and {*dilation} <= {*dims}:
        dilation = tuple(dilation.get(str(dim), 1) for dim in dims)
    if isinstance(window, tuple) and isinstance(dilation, tuple) and len(window) == len(dilation):
        return zip(window, dilation, strict=True)
    if isinstance(window, dict) and isinstance(dilation, dict):
        return ((one, dilation.get(dim, 1)) for dim, one in window.items())
    return [(max(_numbers(window), default=1), max(_numbers(dilation), default=1))]


def _numbers(value: object) -> list[int]:
    value = (*value.values(),) if isinstance(value, dict) else value
    if isinstance(value, tuple):
        return [number for part in value for number in _numbers(part)]
    return [value] if isinstance(value, int) else []
