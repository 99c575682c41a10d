"""Results that float64 holds, though the sums on the way to them would overflow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import blockwise
from tests.kernels.blockwise import assert_same_bits
from tests.kernels.cases import cases, each_reduction, examples, partitions
from xpool_kernels import pool, pool_backward

pytestmark = pytest.mark.slow


MAX = np.finfo("float64").max


@pytest.mark.parametrize(
    ("reduction", "values", "weights", "expected"),
    [
        ("mean", [MAX] * 7, None, MAX),
        ("mean", [-1e308, np.nan, -1.6e308], None, -1.3e308),
        ("mean", [MAX, MAX, -MAX, -MAX], None, 0),
        ("mean", [MAX, MAX, -np.inf], None, -np.inf),
        ("mean", [MAX, MAX, MAX], [0.1, 0.2, 0.37], MAX),
        ("mean", [1e308, 1.6e308], [1e308, 1e308], 1.3e308),
        ("mean", [1e-300, 3e-300], [MAX, MAX], 2e-300),
        ("mean", np.float32([1, 3]), [MAX, MAX], 2),
        ("mean", [1, 1, np.inf], [MAX, MAX, 1e-300], np.inf),
        ("mean", [1e308 + 1j, 1e308 + 3j], None, 1e308 + 2j),
        ("var", [MAX] * 3, None, 0),
        ("var", [1e154, -1e154] * 2, None, 1e308),
        ("var", [MAX, -MAX], None, np.inf),
        ("var", [1, 5], [MAX, MAX], 4),
        ("var", [0, 200], [1e306, 1e306], 1e4),
        ("std", [MAX, -MAX], None, MAX),
        ("std", [0, 2e200], [1e-200, 1e-200], 1e200),
        ("rms", [MAX, -MAX, MAX], None, MAX),
        ("rms", [1e200, np.nan, -7e200], None, 5e200),
        ("rms", [1e200, 7e200], [1e-200, 1e-200], 5e200),
        ("rms", [1, 7], [MAX, MAX], 5),
        ("rms", [3, MAX], [1, 0], 3),
        ("rms", [MAX, -np.inf], None, np.inf),
        ("rms", np.float32([2.0**127, -(2.0**127)]), None, 2.0**127),
        ("rms", np.int64([2**62, -(2**62)]), None, 2.0**62),
    ],
)
def test_examples(engine, reduction, values, weights, expected):
    result = pool([values], reduction, window=(1, len(values)), weights=weights, engine=engine)
    for part in (np.real, np.imag):
        assert part(result.item()) == pytest.approx(part(expected), rel=1e-14, abs=0)


def test_huge_padding(engine):
    options = {"padding": (0, 1), "padding_mode": "constant", "padding_value": "lowest"}
    assert pool([[0.0]], window=(1, 3), engine=engine, **options) == pytest.approx(-MAX / 3 * 2)


@each_reduction(["mean", "var", "std", "rms"])
@examples(25)
@given(data=st.data())
def test_a_power_of_two_only_scales_the_result(engine, reduction, weighted, data):
    x, grad, options = data.draw(cases(weighted, infinities=False))
    options |= {"engine": engine, "nodata": None, "padding_value": 0}
    x, degree = x.clip(-1.9, 1.9), 2 if reduction == "var" else 1
    factor = 2.0 ** (1022 // degree + 1 - degree // 2)
    huge = options | {"weights": options["weights"] * 2.0**1022} if weighted else options
    np.testing.assert_allclose(
        pool(x * factor, reduction, **huge) / factor**degree,
        pool(x, reduction, **options),
        atol=1e-12,
    )
    gradient = pool_backward(x * factor, grad, reduction, **huge)
    np.testing.assert_allclose(
        gradient / factor ** (degree - 1), pool_backward(x, grad, reduction, **options), atol=1e-9
    )


@each_reduction(["mean", "var", "std", "rms"])
@examples(20)
@given(data=st.data())
def test_chunking_never_shows(engine, reduction, weighted, data):
    x, grad, options = data.draw(cases(weighted, largest=10))
    options["engine"] = engine
    x.flat[::11] = 1.7e308
    if weighted:
        options["weights"] = np.where(options["weights"] > 2.5, MAX, options["weights"])
    parts = [data.draw(partitions(size)) for size in grad.shape[-2:]]
    assert_same_bits(blockwise.pool(x, reduction, *parts, **options), pool(x, reduction, **options))
    parts = [data.draw(partitions(size)) for size in x.shape[-2:]]
    assert_same_bits(
        blockwise.pool_backward(x, grad, reduction, *parts, **options),
        pool_backward(x, grad, reduction, **options),
    )
