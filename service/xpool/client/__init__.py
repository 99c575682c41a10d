"""The Python client of the HTTP service."""

from xpool.client.connection import ServiceError
from xpool.client.job import Job
from xpool.client.service import Client

__all__ = ["Client", "Job", "ServiceError"]
