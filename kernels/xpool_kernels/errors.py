"""The one error that bad options and bad data raise."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class PoolingError(ValueError):
    """The options or the data cannot be pooled. The message names the cause and the fix."""

    def __init__(self, message: str, *, option: str | None = None) -> None:
        # torch.compile cannot trace a call of the base class.
        self.args = (message,)
        self.option = option
        """The name of the input that is at fault, if one is."""

    def reworded(self, message: str) -> Self:
        return type(self)(message, option=self.option)


@contextmanager
def concerning(option: str | None) -> Iterator[None]:
    """Refusals that name no input of their own name this one. It also decorates a function."""
    try:
        yield
    except PoolingError as error:
        error.option = error.option or option
        raise
