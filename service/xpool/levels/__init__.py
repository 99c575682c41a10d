"""Multiscale pyramids, each level pooled from the source and not from the level before."""

from xpool.levels.tree import pyramid

__all__ = ["pyramid"]
