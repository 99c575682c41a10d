"""The kernels' rules for missing cells and results, for what is worked out beside the kernels."""

from typing import Any

import numpy as np

from xpool_kernels.dtypes import Array, is_integer, to_float, to_integer
from xpool_kernels.pooling import Pooling


def is_valid(pooling: Pooling, x: Array) -> Array:
    rules = pooling.rules
    return np.asarray((x == x) & (x != rules.nodata) if rules.has_nodata else x == x)


def as_result(pooling: Pooling, values: Array, valid: Array, cells: Any) -> Array:
    """Rounded once. Each window has so many ``cells``, and so many of them are ``valid``."""
    rules, counts = pooling.rules, pooling.reduction.name == "count"
    missing = None if counts else valid < np.maximum(0 if rules.skipna else cells, rules.min_count)
    if not is_integer(pooling.result_type):
        return to_float(values, missing, pooling.result_type, strict=pooling.converts)
    if missing is not None and not is_integer(values.dtype):
        values = np.where(missing, np.nan, values)
    return to_integer(values, missing, pooling.result_type, None if counts else pooling.nodata)
