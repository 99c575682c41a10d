"""Failures of a disk or an object store, told apart from damaged data and put into words."""

import errno
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from xpool.errors import DiskFullError, UnavailableError
from xpool_kernels import PoolingError

PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# s3fs turns a server's 500 into EREMOTEIO, and its 503 into EBUSY.
_PASSING = (errno.EIO, errno.ESTALE, getattr(errno, "EREMOTEIO", errno.EIO))
_UNREACHABLE = {
    "builtins": ("ConnectionError", "TimeoutError"),
    "aiohttp": ("ClientError",),
    "botocore.exceptions": ("ConnectionError", "HTTPClientError", "IncompleteReadError"),
    "azure.core.exceptions": ("ServiceRequestError",),
    "requests": ("ConnectionError", "Timeout"),  # Google's sign-in uses it.
}
_NO_CREDENTIALS = {
    "botocore.exceptions": (
        "NoCredentialsError",
        "PartialCredentialsError",
        "CredentialRetrievalError",
        "TokenRetrievalError",
        "SSOError",
    )
}
_CHECK = "in the environment of the service and of every worker."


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


def answer_of(error: BaseException | None) -> tuple[int | None, str | None]:
    """The status and the error code with which S3 answered, if it did."""
    for cause in _causes(error):
        if isinstance(response := getattr(cause, "response", None), dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return status, response.get("Error", {}).get("Code")
    return None, None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _is_instance(error: BaseException, types: Mapping[str, tuple[str, ...]]) -> bool:
    """``types`` are by module. Clients are slow to load, and one that is not cannot have raised."""
    found = (
        getattr(sys.modules.get(module), name, ()) for module in types for name in types[module]
    )
    return isinstance(error, tuple(found))


def _as_fault(error: BaseException) -> PoolingError | None:
    """A client's own message is left out: it can hold a key's name or a signed URL."""
    number = getattr(error, "errno", None)
    if number in _FULL:
        return DiskFullError("The disk is full. Free some space, or choose another target.")
    status, code = answer_of(error)
    is_denied = status == 401 or (isinstance(error, PermissionError) and status)
    if is_denied or _is_instance(error, _NO_CREDENTIALS):
        return PoolingError(f"The object store denies access. Check the credentials {_CHECK}")
    # An expired token gets a 400, and the answer to a HEAD has no body to say so.
    if status in (301, 307, 400, 405, 501) and code != "RequestTimeout":
        return PoolingError(
            f"The object store refuses the request ({code}). Check that the credentials have not "
            f"expired, and the region and the endpoint, {_CHECK}"
        )
    is_busy = number == errno.EBUSY and status
    if number in _PASSING or is_busy or _is_instance(error, _UNREACHABLE):
        return UnavailableError(
            f"The disk or object store is failing or out of reach ({type(error).__name__}). "
            "Check it and the network."
        )
    return None
