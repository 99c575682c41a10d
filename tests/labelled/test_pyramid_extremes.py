"""Levels whose partial results need more than a plain sum."""

import numpy as np
import pytest

from tests.pyramids import field, same_bits, weights_for
from xpool import pool, pyramid


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, 1, 1.7e308])
@pytest.mark.parametrize(
    ("reduction", "dtype", "size"),
    [
        ("mean", "float64", 2e307),
        ("mean", "float64", -2e307),
        ("mean", "float32", 1),
        ("mean", "complex128", 2e307 + 1e307j),
        ("var", "float64", 1e153),
        ("var", "float64", 1),
        ("std", "float64", 2e307),
        ("rms", "float64", 2e307),
    ],
)
def test_sums_beyond_float64(reduction, dtype, size, weight):
    source = field(dtype)
    source[..., 24:] *= size
    options = {"engine": "numpy"}
    if weight is not None:
        options["weights"] = weights_for(source) * weight
    tree = pyramid(source, reduction, levels=7, **options)
    assert np.isfinite(tree["6"].v).all()
    for number, level in enumerate(tree.children.values()):
        direct = pool(source, reduction, window=2**number, ceil_mode=True, **options)
        np.testing.assert_allclose(level.v, direct, 1e-6 if dtype == "float32" else 1e-13)
    same_bits(pyramid(source.chunk(lat=32), reduction, levels=7, **options), tree)


def test_directions_cancel_only_in_their_own_level():
    source = field("float64", (16, 16)).copy(data=np.tile([80.0, 260.0], (16, 8)))
    source[8:, 8:] = [350.0, 10.0] * 4
    tree = pyramid(source, "circmean", levels=5, engine="numpy")
    np.testing.assert_array_equal(tree["3"].v, [[np.nan, np.nan], [np.nan, 0]])
    assert tree["4"].v.item() == 0
