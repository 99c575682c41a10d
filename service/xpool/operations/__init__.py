"""From a dataset and a request to the layout of the result. Only metadata is read."""

from xpool.operations.backward import backward
from xpool.operations.forward import forward
from xpool.operations.model import Computed, Request, ResultLayout

__all__ = ["Computed", "Request", "ResultLayout", "backward", "forward"]
