"""Pooling one block at a time, with each block given nothing but what its cuts ask for."""

from itertools import product

import numpy as np

from xpool_kernels import blocks, run
from xpool_kernels.pooling import Options


def bound(x, reduction, weights=None, backward=False, axes=None, **options):
    options = Options(**options)
    flags = {"weighted": weights is not None, "backward": backward}
    return options.bind(reduction, axes or options.axes(x.shape), x.dtype, **flags)


def pool(x, reduction, *parts, weights=None, **options):
    """For each pooled axis, the parts are ranges of windows."""
    pooling = bound(x, reduction, weights, **options)
    leading = x.shape[: -len(parts)]
    result = np.full((*leading, *(axis.count for axis in pooling.axes)), 77)
    result = result.astype(pooling.result_type)
    for block in product(*parts):
        cuts = list(map(blocks.forward_cut, pooling.axes, block))
        out = np.full((*leading, *map(len, block)), 77, result.dtype)
        run.pool_block(pooling, *_inputs(x, weights, cuts), cuts, out)
        result[..., *np.ix_(*block)] = out
    return result


def pool_backward(x, grad, reduction, *parts, weights=None, **options):
    """The parts are ranges of cells."""
    pooling = bound(x, reduction, weights, backward=True, **options)
    result = np.full(x.shape, 77, pooling.result_type)
    for block in product(*parts):
        cuts = list(map(blocks.backward_cut, pooling.axes, block))
        cells, own_weights = _inputs(x, weights, cuts)
        own_grad = _joined(grad, [cut.windows for cut in cuts])
        out = np.full(cells.shape, 77, result.dtype)
        run.backward_block(pooling, cells, own_weights, own_grad, cuts, out)
        for axis, (cut, part) in enumerate(zip(cuts, block, strict=True), -len(cuts)):
            out = run.crop(out, cut, part, axis)
        result[..., *np.ix_(*block)] = out
    return result


def assert_same_bits(actual, expected):
    """Also tells 0.0 from -0.0. Only a NaN's payload is free."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = expected == expected
    assert actual[numbers].tobytes() == expected[numbers].tobytes()


def _inputs(x, weights, cuts):
    sources, ndim = [cut.sources for cut in cuts], len(cuts)
    if weights is not None:
        weights = np.broadcast_to(weights, (*np.shape(weights)[:-ndim], *x.shape[-ndim:]))
        weights = _joined(weights, sources)
    return _joined(x, sources), weights


def _joined(values, ranges):
    return values[..., *np.ix_(*map(np.concatenate, ranges))]
