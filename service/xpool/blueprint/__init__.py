"""From a dataset and a request to the blueprint of the result. Only metadata is read."""

from xpool.blueprint.backward import backward
from xpool.blueprint.forward import forward
from xpool.blueprint.model import Blueprint, Computed, Request

__all__ = ["Blueprint", "Computed", "Request", "backward", "forward"]
