"""Failures of a disk or an object store, told apart from damaged data and put into words."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from xpool.errors import DiskFullError, UnavailableError
from xpool_kernels import PoolingError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# s3fs turns a server's 500 into EREMOTEIO, and its 503 into EBUSY.
_PASSING = (errno.EIO, errno.ESTALE, getattr(errno, "EREMOTEIO", errno.EIO))
# By name, since each object store's client is loaded only when it is used.
_UNREACHABLE = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "ClientError",
    "IncompleteReadError",
    "ServiceRequestError",
}


@contextmanager
def storage_faults() -> Iterator[None]:
    """Refuse in plain words if storage is to blame. Any other error passes unchanged."""
    try:
        yield
    except PoolingError:
        raise
    except Exception as error:
        for cause in _causes(error):
            if fault := _as_fault(cause):
                raise fault from error
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _as_fault(error: BaseException) -> PoolingError | None:
    """A client's own message is left out: it can hold a key's name or a signed URL."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    number = getattr(error, "errno", None)
    if number in _FULL:
        return DiskFullError("The disk is full. Free some space, or choose another target.")
    if kinds & {"NoCredentialsError", "PartialCredentialsError"} or (
        isinstance(error, PermissionError) and hasattr(error.__cause__, "response")
    ):
        return PoolingError(
            "The object store denies access. Check the credentials in the environment of the "
            "service and of every worker."
        )
    # With a response, the store has answered, as it does for a key that is not there.
    answered = hasattr(error, "operation_name")
    is_busy = number == errno.EBUSY and hasattr(error.__cause__, "response")
    if number in _PASSING or is_busy or (kinds & _UNREACHABLE and not answered):
        return UnavailableError(
            f"The disk or object store is failing or out of reach ({type(error).__name__}). "
            "Check it and the network."
        )
    return None
