"""Pooling as a PyTorch function and layer. It needs the extra ``torch``."""

from xpool_kernels.torch.layers import Pool, pool

__all__ = ["Pool", "pool"]
