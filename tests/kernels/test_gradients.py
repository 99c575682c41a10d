"""The backward pass is the derivative of the forward pass. No oracle takes part."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels.cases import cases, each_reduction, examples
from xpool_kernels import pool, pool_backward


@each_reduction(["mean", "sum"])
@examples(30)
@given(data=st.data())
def test_linear_backward_is_the_adjoint(engine, reduction, weighted, data):
    x, grad, options = data.draw(cases(weighted, infinities=False))
    options |= {"engine": engine, "padding_value": 0}
    if not options["skipna"]:
        x[np.isnan(x) | (x == options["nodata"])] = 0.1
    gradient = pool_backward(x, grad, reduction, **options)
    assert np.isfinite(gradient).all()
    forward = np.nansum(pool(x, reduction, **options) * grad)
    assert np.nansum(x * gradient) == pytest.approx(forward, rel=1e-11, abs=1e-11)


@each_reduction(["max", "min", "var", "std", "dbmean", "rms"])
@examples(25)
@given(data=st.data())
def test_backward_matches_finite_differences(engine, reduction, weighted, data):
    x, grad, options = data.draw(cases(weighted, largest=5, infinities=False, ties=False))
    options["engine"] = engine
    valid = ~np.isnan(x) & (x != options["nodata"])
    # Values well apart from one another and from the padding, so that no step meets a kink.
    x[valid] = (x[valid].argsort().argsort() - valid.sum() // 2) * 0.1 + 0.03

    step = 1e-6
    nudges = step * np.eye(x.size).reshape(-1, *x.shape) * valid
    change = pool(x + nudges, reduction, **options) - pool(x - nudges, reduction, **options)
    expected = np.nansum((change * grad).reshape(x.size, -1), axis=1) / (2 * step)
    actual = pool_backward(x, grad, reduction, **options)
    np.testing.assert_allclose(actual, expected.reshape(x.shape), 1e-5, 1e-5)
