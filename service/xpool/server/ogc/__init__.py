"""OGC API - Processes, Part 1: the routes that it adds to those of the jobs."""

from xpool.server.ogc.routes import router

__all__ = ["router"]
