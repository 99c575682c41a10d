"""Spatial pooling, forward and backward, of labelled arrays larger than memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "Client",
    "Job",
    "PoolingError",
    "ServiceError",
    "__version__",
    "open",
    "pool",
    "pool_backward",
    "pyramid",
]
__version__ = "0.1.0"

_HOMES = {
    **dict.fromkeys(["Client", "Job", "ServiceError"], "xpool.client"),
    **dict.fromkeys(["pool", "pool_backward"], "xpool.labelled.pooling"),
    "pyramid": "xpool.labelled.pyramids",
    "open": "xpool.sources.lazy",
    "PoolingError": "xpool_kernels",
}

if TYPE_CHECKING:
    from xpool.client import Client, Job, ServiceError
    from xpool.labelled.pooling import pool, pool_backward
    from xpool.labelled.pyramids import pyramid
    from xpool.sources.lazy import open
    from xpool_kernels import PoolingError
else:

    def __getattr__(name: str) -> Any:
        """Each is imported on demand, so that a command loads only what it uses."""
        if name not in _HOMES:
            raise AttributeError(f"module 'xpool' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
