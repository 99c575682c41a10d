"""The compiled engine. Kernels are serial and release the GIL: the caller owns the threads."""

from xpool_kernels.numba_engine.dispatch import backward, forward, winners

__all__ = ["backward", "forward", "winners"]
