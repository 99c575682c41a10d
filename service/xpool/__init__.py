"""Spatial pooling, forward and backward, of labelled arrays larger than memory."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from xpool.labelled.pooling import pool, pool_backward
from xpool.labelled.pyramids import pyramid
from xpool_kernels import PoolingError

__all__ = [
    "Client",
    "Job",
    "PoolingError",
    "ServiceError",
    "__version__",
    "pool",
    "pool_backward",
    "pyramid",
]
__version__ = version("xpool")

if TYPE_CHECKING:
    from xpool.client import Client, Job, ServiceError
else:

    def __getattr__(name: str) -> Any:
        """The client is imported on demand: workers and the library do not need httpx."""
        if name not in ("Client", "Job", "ServiceError"):
            raise AttributeError(f"module 'xpool' has no attribute {name!r}")
        return getattr(import_module("xpool.client"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
