"""Each class's fraction is the mean of its indicator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import oracle
from tests.kernels.cases import MODES, examples, geometries
from xpool_kernels import PoolingError, pool


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@examples(25)
@given(data=st.data())
def test_against_the_oracle(one_engine, dtype, data):
    plane, options = data.draw(geometries(modes=[one for one in MODES if one != "constant"]))
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    x = rng.choice([-3, 0, 7, 9], (2, *plane)).astype(dtype)
    options["skipna"] = data.draw(st.booleans())
    options["weights"] = data.draw(st.sampled_from([None, rng.random(plane)]))
    found = pool(x, "fractions", classes=[7, -3], nodata=9, engine=one_engine, **options)
    expected = [oracle.pool(np.where(x == 9, np.nan, x == one), **options) for one in (7, -3)]
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, np.stack(expected, 1), 1e-6)


def test_by_default_the_classes_are_those_that_occur(one_engine):
    found = pool([[5.0, 2.0, 2.0, np.nan]], "fractions", window=(1, 2), engine=one_engine)
    assert found.tolist() == [[[0.5, 1]], [[0.5, 0]]]


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (np.arange(257), {}, "more than 256"),
        (np.array([1, 2.5]), {}, "a cell is 2.5"),
        (np.array([1, 2.5]), {"classes": [1]}, "a cell is 2.5"),
        (np.array([1, np.inf]), {}, "a cell is inf"),
        (np.float32([1, -3.4e38]), {}, "give nodata"),
        (np.ones(2, "uint8"), {"classes": [300]}, "uint8 can hold, but one is 300"),
        (np.ones(2), {"classes": [1.5]}, "one is 1.5"),
        (np.ones(2), {"classes": [1, 1.0]}, "has 1 twice"),
        (np.ones(2), {"classes": []}, "1 to 256"),
        (np.ones(2), {"dtype": "uint8"}, "float type"),
        (np.ones(2), {"padding": 1, "padding_mode": "constant"}, "of no class"),
        (np.ones(2), {"classes": [1], "reduction": "mode"}, "no effect without fractions"),
    ],
)
def test_refusals(x, options, cause):
    with pytest.raises(PoolingError, match=cause):
        pool(x, window=(2,), engine="numpy", **{"reduction": "fractions"} | options)
