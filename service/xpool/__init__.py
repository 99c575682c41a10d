"""Spatial pooling, forward and backward, of labelled arrays larger than memory."""

from importlib.metadata import version

from xpool.dataset import pool, pool_backward
from xpool_kernels import PoolingError

__all__ = ["PoolingError", "__version__", "pool", "pool_backward"]
__version__ = version("xpool")
