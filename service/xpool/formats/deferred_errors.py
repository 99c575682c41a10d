"""Files for GDAL and HDF5, which lose a file's error, reword it, or crash on it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from xpool_kernels.stopping import current_stop


class DeferredIOError(AbstractContextManager["DeferredIOError"]):
    """A context that keeps its files' first error from the library, and raises it on leaving."""

    def __init__(self) -> None:
        self._error: BaseException | None = None

    def __exit__(self, *_: object) -> None:
        try:
            self.check()
        finally:
            # Its frames hold the library's objects, which hold this one where no collector looks.
            self._error = None

    def check(self) -> None:
        if self._error:
            raise self._error

    def attempt(self, action: Callable[..., Any], *arguments: Any, otherwise: Any = None) -> Any:
        try:
            return action(*arguments)
        except BaseException as error:  # GDAL would lose a Ctrl-C too.
            self._error = self._error or error
            return otherwise

    def read(self, action: Callable[..., Any], argument: Any, otherwise: Any) -> Any:
        """Like `attempt`, but skipped after an error: a store that is down is not asked again."""
        self.attempt(current_stop().check)
        return otherwise if self._error else self.attempt(action, argument, otherwise=otherwise)


class DeferringFile(AbstractContextManager["DeferringFile"]):
    """A file that hands its errors to a DeferredIOError, and gives the library a dummy answer."""

    def __init__(self, stream: Any, errors: DeferredIOError) -> None:
        self._stream, self._errors = stream, errors

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, size: int = -1) -> Any:
        return self._errors.read(self._stream.read, size, b"")

    def readinto(self, buffer: Any) -> Any:
        count = self._errors.read(self._stream.readinto, buffer, 0)
        # HDF5 ignores the count, and would parse whatever the buffer held.
        if missing := len(buffer) - count:
            memoryview(buffer).cast("B")[count:] = bytes(missing)
        return count

    def write(self, data: Any) -> Any:
        return self._errors.attempt(self._stream.write, data, otherwise=len(data))

    def seek(self, offset: int, whence: int = 0) -> Any:
        return self._errors.attempt(self._stream.seek, offset, whence, otherwise=offset)

    def tell(self) -> Any:
        return self._errors.attempt(self._stream.tell, otherwise=0)

    def truncate(self, size: int) -> Any:
        return self._errors.attempt(self._stream.truncate, size, otherwise=size)

    def flush(self) -> None:
        self._errors.attempt(self._stream.flush)

    def close(self) -> None:
        self._errors.attempt(self._stream.close)
