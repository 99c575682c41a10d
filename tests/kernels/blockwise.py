"""Pooling one block at a time, with each block given nothing but what its cuts ask for."""

from itertools import product

import numpy as np

from xpool_kernels import blocks, run
from xpool_kernels.pooling import Options


def pool(x, reduction, row_parts, column_parts, *, weights=None, **options):
    """The parts are ranges of windows."""
    pooling = Options(**options).bind(reduction, x.shape, x.dtype, weighted=weights is not None)
    result = np.full((*x.shape[:-2], pooling.rows.count, pooling.columns.count), 77)
    result = result.astype(pooling.result_type)
    for row_part, column_part in product(row_parts, column_parts):
        rows = blocks.forward_cut(pooling.rows, row_part)
        columns = blocks.forward_cut(pooling.columns, column_part)
        cells, own_weights = _inputs(x, weights, rows, columns)
        out = np.full((*x.shape[:-2], len(row_part), len(column_part)), 77, result.dtype)
        run.pool_block(pooling, cells, own_weights, rows, columns, out)
        result[..., *np.ix_(row_part, column_part)] = out
    return result


def pool_backward(x, grad, reduction, row_parts, column_parts, *, weights=None, **options):
    """The parts are ranges of cells."""
    pooling = Options(**options).bind(
        reduction, x.shape, x.dtype, weighted=weights is not None, backward=True
    )
    result = np.full(x.shape, 77, pooling.result_type)
    for row_part, column_part in product(row_parts, column_parts):
        rows = blocks.backward_cut(pooling.rows, row_part)
        columns = blocks.backward_cut(pooling.columns, column_part)
        cells, own_weights = _inputs(x, weights, rows, columns)
        own_grad = _joined(grad, rows.windows, columns.windows)
        out = np.full(cells.shape, 77, result.dtype)
        run.backward_block(pooling, cells, own_weights, own_grad, rows, columns, out)
        owned = run.crop(run.crop(out, rows, row_part, -2), columns, column_part, -1)
        result[..., *np.ix_(row_part, column_part)] = owned
    return result


def assert_same_bits(actual, expected):
    """Also tells 0.0 from -0.0. Only a NaN's payload is free."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = expected == expected
    assert actual[numbers].tobytes() == expected[numbers].tobytes()


def _inputs(x, weights, rows, columns):
    if weights is not None:
        weights = np.broadcast_to(weights, (*np.shape(weights)[:-2], *x.shape[-2:]))
        weights = _joined(weights, rows.sources, columns.sources)
    return _joined(x, rows.sources, columns.sources), weights


def _joined(values, rows, columns):
    return values[..., *np.ix_(np.concatenate(rows), np.concatenate(columns))]
