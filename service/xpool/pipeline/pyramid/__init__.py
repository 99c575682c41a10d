"""The work of a pyramid job."""

from xpool.pipeline.pyramid.job import plan_pyramid

__all__ = ["plan_pyramid"]
