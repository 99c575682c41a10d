"""Spatial pooling of NumPy arrays, forward and backward, with virtual padding."""

from xpool_kernels.arrays import output_shape, pool, pool_backward
from xpool_kernels.errors import PoolingError
from xpool_kernels.view import PaddedView

__all__ = ["PaddedView", "PoolingError", "output_shape", "pool", "pool_backward"]
