"""The vectorised NumPy engine. It works a band of rows at a time, to stay in the cache."""

from xpool_kernels.numpy_engine.gradients import backward, winners
from xpool_kernels.numpy_engine.results import forward

__all__ = ["backward", "forward", "winners"]
