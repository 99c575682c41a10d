"""Refusals that the service answers with a status of their own, and the wording they share."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from traceback import walk_tb

from xpool_kernels import PoolingError

_MOST_NAMES = 40


class VariableError(PoolingError):
    """A refusal that names the variable that it is about."""


class NotAllowedError(PoolingError):
    """A path lies outside the data roots."""


class ConflictError(PoolingError):
    """The request collides with something that exists."""


class TargetExistsError(ConflictError):
    """With overwrite, the request would be sound."""


class TooLargeError(PoolingError):
    """The request passes one of the service's limits."""


class QuotaError(PoolingError):
    """The service keeps as much for the user as it may."""


class BusyError(PoolingError):
    """The queue is full."""


class UnavailableError(PoolingError):
    """A disk, an object store or the cluster is failing. The same request may work later."""


class DiskFullError(UnavailableError):
    """There is no space left."""


def listed(names: Iterable[object]) -> str:
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - _MOST_NAMES} more" if len(quoted) > _MOST_NAMES else ""
    return ", ".join(quoted[:_MOST_NAMES]) + more or "none"


def format_bytes(size: float) -> str:
    """As Dask's dashboard shows them."""
    units = [(unit, 1024**power) for power, unit in enumerate(("ki", "Mi", "Gi", "Ti", "Pi"), 1)]
    fitting = [f"{size / one:.2f} {unit}B" for unit, one in units if size >= 0.9 * one]
    return fitting[-1] if fitting else f"{size} B"


def format_sizes(sizes: Mapping[Hashable, int]) -> str:
    return f"({', '.join(f'{dim}: {size}' for dim, size in sizes.items())})"


def either(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} or {last}"


@contextmanager
def about(variable: object) -> Iterator[None]:
    """Name the variable in any refusal."""
    try:
        yield
    except VariableError:
        raise
    except PoolingError as error:
        kind = VariableError if type(error) is PoolingError else type(error)
        raise kind(f"Variable {str(variable)!r}: {error}", option=error.option) from error


def explain(error: BaseException) -> str:
    """One message for a user, whatever went wrong."""
    return str(error) if isinstance(error, PoolingError) else f"{type(error).__name__}: {error}"


def in_brackets(error: BaseException) -> str:
    """Why a file could not be read, unless HDF5 says it: its words help no one."""
    *_, (frame, _) = walk_tb(error.__traceback__)
    is_hdf5 = frame.f_globals.get("__name__", "").startswith("h5py")
    return "" if is_hdf5 else f" ({str(error) or type(error).__name__})"


def storable(text: str) -> str:
    """A file name that is not UTF-8 has lone surrogates, which SQLite and JSON refuse."""
    return text.encode(errors="backslashreplace").decode()
