"""Importing quickly, since a small job spends most of its time on that."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Planning a long series makes many too, which would be searched after every 700.
_NEW_OBJECTS = 20_000


@contextmanager
def uncollected() -> Iterator[None]:
    """Imports make many objects and no garbage. Searching them for it would take a third longer."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_NEW_OBJECTS)
        gc.enable()


def do_without_dask() -> None:
    """xarray imports Dask and SciPy for its first variable, unless Dask seems not installed."""
    if "xarray" not in sys.modules:
        sys.modules.setdefault("dask", None)  # type: ignore[arg-type]


def is_without_dask() -> bool:
    return sys.modules.get("dask", sys) is None
