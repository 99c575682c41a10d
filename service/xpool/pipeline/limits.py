"""The most that a service takes on. The defaults are far above real use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    window: int = 100_000
    """The cells that a window spans along one axis, its dilation included."""
    padding: int = 100_000
    result: int = 2**50
    """In bytes, before compression."""
    blocks: int = 100_000_000
    queue: int = 10_000
    """Jobs that wait for their turn."""
