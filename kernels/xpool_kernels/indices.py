"""Which cell each window's maximum or minimum is."""

from dataclasses import replace
from math import prod

import numpy as np

from xpool_kernels.blocks import whole_cut
from xpool_kernels.dtypes import FLOAT64, Array
from xpool_kernels.errors import PoolingError
from xpool_kernels.pooling import Options, Pooling
from xpool_kernels.reductions import Reduction
from xpool_kernels.run import pool_block, winners_block


def check_has_indices(reduction: Reduction) -> None:
    if reduction.statistic.tally != "best":
        raise PoolingError(
            f"return_indices is for max and min, not {reduction.name}. Leave it out."
        )


def find_indices(pooling: Pooling, x: Array, out: Array) -> None:
    """Cells are counted row by row along the pooled axes. A window with no cell to name gets -1."""
    cuts = [*map(whole_cut, pooling.axes)]
    winners_block(pooling, x, cuts, out)
    if not (pooling.rules.masked and out.size and out.min() < 0):
        return
    # A missing result comes from its window's last missing cell, as a NaN does in PyTorch.
    shape = x.shape[-len(cuts) :]
    numbers = np.where(pooling.rules.is_valid(x), np.nan, np.arange(prod(shape)).reshape(shape))
    options = Options(window=1, engine=pooling.engine)
    last = options.bind("max", pooling.axes, FLOAT64)
    rules = last.rules._replace(padding_value=np.float64(np.nan))
    found, values = np.empty(out.shape), np.empty(out.shape, pooling.cell_type)
    pool_block(replace(last, footprint=pooling.footprint, rules=rules), numbers, None, cuts, found)
    as_cells = replace(pooling, result_type=pooling.cell_type, converts=False)
    pool_block(as_cells, x, None, cuts, values)
    is_missing = ~pooling.rules.is_valid(values) & (found == found)
    out[is_missing] = found[is_missing]
