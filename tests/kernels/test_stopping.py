"""A computation ends when another thread asks it to, and steps change no bit of a result."""

import threading

import numpy as np
import pytest

from tests.kernels.blockwise import assert_same_bits
from xpool_kernels import PoolingError, pool, pool_backward
from xpool_kernels.stopping import STEP_CELLS, Stop

UNWRITTEN = -7


def overlapping(window, **options):
    return {"window": window, "stride": 1, "padding": "same", **options}


@pytest.mark.parametrize("reduction", ["mean", "max", "var", "median"])
def test_no_kernel_goes_on_after_a_stop(engine, reduction):
    x, stop = np.ones((40, 40)), Stop()
    stop.request()
    out, options = np.full_like(x, UNWRITTEN), overlapping(3, engine=engine)
    with stop.obeyed(), pytest.raises(PoolingError, match="stopped"):
        pool(x, reduction, out=out, **options)
    assert (out == UNWRITTEN).all()
    if reduction != "median":
        with stop.obeyed(), pytest.raises(PoolingError, match="stopped"):
            pool_backward(x, x, reduction, out=out, **options)
        assert np.isin(out, [UNWRITTEN, 0]).all()


@pytest.mark.parametrize(
    ("engine", "reduction", "window"),
    [("numba", "median", 201), ("numpy", "mode", 51), ("numpy", "var", 201)],
)
def test_hours_of_work_end_midway(engine, reduction, window):
    x, stop = np.random.default_rng(0).random((20000, 400), "f4"), Stop()
    threading.Timer(0.3, stop.request).start()
    with stop.obeyed(), pytest.raises(PoolingError, match="stopped"):
        pool(x, reduction, **overlapping(window, engine=engine))


@pytest.mark.parametrize(
    ("shape", "reduction", "options"),
    [
        ((2100, 2100), "circmean", {"window": 1, "dtype": "int16", "nodata": -1}),
        ((2100, 2100), "dbmean", {"window": 2, "dtype": "float16"}),
        ((50, 2000), "median", {"window": 50, "stride": 1}),
    ],
)
def test_steps_change_no_bit(shape, reduction, options):
    x = 90 * np.random.default_rng(0).random(shape, "f4")[:, ::-1]
    x[::7, ::5] = np.nan
    assert x.size > STEP_CELLS or reduction == "median"
    with Stop().obeyed():
        stepwise = pool(x, reduction, engine="numpy", **options)
    assert_same_bits(stepwise, pool(x, reduction, engine="numpy", **options))
