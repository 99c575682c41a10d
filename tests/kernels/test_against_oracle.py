"""Both engines equal the plain-loop oracle, forward and backward."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import oracle
from tests.kernels.cases import (
    DIFFERENTIABLE,
    REDUCTIONS,
    cases,
    each_reduction,
    examples,
    geometries,
)
from xpool_kernels import output_shape, pool, pool_backward


@given(geometries(largest=30))
def test_output_shape(geometry):
    plane, options = geometry
    shape = (3, 0, *plane)
    assert output_shape(shape, **options) == oracle.result_shape(shape, **options)


@each_reduction(REDUCTIONS)
@examples(50)
@given(data=st.data())
def test_forward(engine, reduction, weighted, data):
    x, _, options = data.draw(cases(weighted))
    actual = pool(x, reduction, engine=engine, **options)
    expected = oracle.pool(x, reduction, **options)
    tolerance = 0 if reduction in ("max", "min", "median", "mode") else 1e-13
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


@pytest.mark.slow
@each_reduction(DIFFERENTIABLE)
@examples(50)
@given(data=st.data())
def test_backward(engine, reduction, weighted, data):
    x, grad, options = data.draw(cases(weighted))
    if data.draw(st.booleans(), "NaN in grad"):
        grad[grad > 1] = np.nan
    actual = pool_backward(x, grad, reduction, engine=engine, **options)
    expected = oracle.pool_backward(x, grad, reduction, **options)
    np.testing.assert_allclose(actual, expected, 1e-10, 1e-10, strict=True)
