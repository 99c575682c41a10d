"""From a dataset and a request to the layout of the result. Only metadata is read."""

from xpool.operations.backward import backward
from xpool.operations.forward import forward
from xpool.operations.layout import Computed, ResultLayout
from xpool.operations.request import Request

__all__ = ["Computed", "Request", "ResultLayout", "backward", "forward"]
