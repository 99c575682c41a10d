"""Every form of the compiled kernels gives the same bits, and stays inside its arrays."""

import ctypes
import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import blockwise
from tests.kernels.blockwise import assert_same_bits
from tests.kernels.cases import MODES, examples, partitions
from xpool_kernels import output_shape, pool, pool_backward
from xpool_kernels.allocation import aligned_empty
from xpool_kernels.numba_engine import variants
from xpool_kernels.numba_engine.trees import stages


@given(st.integers(1, 5000), st.integers(1, 9))
def test_a_tree_takes_each_tap_once_and_in_order(window, stride):
    tree = stages(window, stride)

    def taps(stage):
        runs = [first + tap for source, first in stage.runs for tap in taps(tree[source])]
        return runs + list(range(stage.length - stage.singles, stage.length))

    assert taps(tree[-1]) == list(range(window))


@pytest.mark.slow
@pytest.mark.parametrize("reduction", ["mean", "max", "std"])
@examples(12)
@given(data=st.data())
def test_wide_overlapping_windows(reduction, data):
    def pair(values):
        return data.draw(st.tuples(values, values))

    options = {
        "window": (37, 20),
        "stride": data.draw(st.sampled_from([1] if reduction == "std" else [1, (2, 1)])),
        "dilation": pair(st.sampled_from([1, 1, 2])),
        "padding": "same",
        "padding_mode": pair(st.sampled_from(MODES)),
    }
    options["padding_value"] = 0.3 * ("constant" in options["padding_mode"])
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    x = rng.normal(size=(2, *pair(st.integers(5, 90)))).round(1)
    x[1, -1, -1] = np.nan
    whole = pool(x, reduction, **options)
    parts = [data.draw(partitions(size))[:3] for size in whole.shape[1:]]
    parts = [
        [*one[:-1], range(one[-1].start, n)] for one, n in zip(parts, whole.shape[1:], strict=True)
    ]
    assert_same_bits(blockwise.pool(x, reduction, *parts, **options), whole)

    grad = rng.normal(size=whole.shape)
    gradient = pool_backward(x, grad, reduction, **options)
    parts = [[range(2), range(2, n - 1), range(n - 1, n)] for n in x.shape[1:]]
    assert_same_bits(blockwise.pool_backward(x, grad, reduction, *parts, **options), gradient)
    if reduction == "mean" or x.size < 2500:  # The other engine reads every tap of these.
        options["engine"] = "numpy"
        np.testing.assert_allclose(whole, pool(x, reduction, **options), atol=1e-12)
        np.testing.assert_allclose(
            gradient, pool_backward(x, grad, reduction, **options), atol=1e-10
        )


@pytest.mark.parametrize(
    ("reduction", "stride"), [("mean", 1), ("mean", 2), ("mean", 3), ("max", 2), ("sum", 8)]
)
@pytest.mark.slow
def test_a_compiled_stride_and_window_change_no_bit(monkeypatch, reduction, stride):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 21, 301), np.float32)
    x[1, 5, 7] = np.nan
    options = {"window": 3, "stride": stride, "padding": 1}
    general = pool(x, reduction, **options)
    gradient = pool_backward(x, general, reduction, **options)
    monkeypatch.setattr(variants, "_LARGE_BLOCK", 0)
    assert_same_bits(pool(x, reduction, **options), general)
    assert_same_bits(pool_backward(x, general, reduction, **options), gradient)


@pytest.mark.parametrize(("reduction", "width"), [("mean", 14), ("max", 32)])
def test_a_compiled_shape_and_streaming_change_no_bit(monkeypatch, reduction, width):
    x = np.random.default_rng(0).standard_normal((5, 9, width), np.float32)
    options = {"window": 3, "stride": 1, "padding": 1, "padding_mode": ("clipped", "wrap")}
    general = pool(x, reduction, **options)
    gradient = pool_backward(x, general, reduction, **options)
    for name in ("_LARGE_BLOCK", "_HUGE_BLOCK", "LARGE_RESULT"):
        monkeypatch.setattr(variants, name, 0)
    assert_same_bits(pool(x, reduction, out=aligned_empty(x.shape, x.dtype), **options), general)
    assert_same_bits(pool_backward(x, general, reduction, **options), gradient)


SMALL_WINDOWS = {
    "mean": ["uint8", "int8", "uint16", "int16", "int32", "float32"],
    "sum": ["uint8", "int16", "float64"],
    "max": ["int8", "float32"],
    "count": ["uint8"],
    "std": ["uint16"],
    "median": ["uint8", "int16", "float32"],
    "p30": ["uint8", "float64"],
    "mode": ["uint8", "uint32", "uint64", "float32"],
}


@pytest.mark.slow
@pytest.mark.parametrize("reduction", SMALL_WINDOWS)
@examples(15)
@given(data=st.data())
def test_small_windows_have_the_same_bits_in_registers(reduction, data):
    def one_of(*values):
        return data.draw(st.sampled_from(values))

    dtype, window = np.dtype(one_of(*SMALL_WINDOWS[reduction])), one_of(2, 3, (1, 4), (2, 2, 2), 5)
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    limits = np.iinfo(dtype if dtype.kind != "f" else "int8")
    values = [limits.min, limits.max, 0, 1, 2, 7, limits.max - 1]
    values += [-0.0, 0.3, np.inf, *one_of([], [np.nan])] if dtype.kind == "f" else []
    x = rng.choice(np.array(values, dtype), (4, 5, one_of(7, 14, 64, 131)))
    options = {"window": window, "stride": one_of(1, 2, None), "padding": one_of(0, "same")}
    options |= one_of({}, {"nodata": 1}, {"nodata": 1, "skipna": False})
    if reduction in ("mean", "median", "p30"):
        options |= one_of({}, {"dtype": "same"})
    if reduction in ("mean", "std") and "dtype" not in options:
        options |= one_of({}, {"weights": rng.random(x.shape[1:])}, {"weights": rng.random((5, 1))})
    general = pool(x, reduction, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(variants, "_LARGE_BLOCK", 0)
        patch.setattr(variants, "_HUGE_BLOCK", one_of(0, 2**20))
        for side in ("before", "after"):
            found = pool(fenced(x, side), reduction, out=fenced(general[::-1], side), **options)
            assert_same_bits(found, general)


@pytest.mark.parametrize("reduction", ["mean", "max", "median"])
@pytest.mark.parametrize(
    "width",
    [7, 8, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 3, 4, 9, 15, 16, 23, 24, 28))],
)
def test_many_narrow_planes_read_no_cell_of_the_next_row(reduction, width):
    x = np.random.default_rng(0).integers(0, 99, (2**18 // width + 1, 4, width)).astype("float32")
    for stride in (1, 2):
        options = {"window": 3, "stride": stride, "padding": "same"}
        found = pool(fenced(x, "after"), reduction, **options)
        np.testing.assert_allclose(found[-9:], pool(x[-9:], reduction, engine="numpy", **options))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_median_of_nine(dtype):
    x = np.random.default_rng(0).integers(0, 99, (130, 140)).astype(dtype)
    expected = np.median(np.lib.stride_tricks.sliding_window_view(x, (3, 3)), (2, 3))
    np.testing.assert_array_equal(pool(x, "median", window=3, stride=1), expected)


@pytest.mark.parametrize(("dtype", "window"), [("uint8", 2), ("int8", (2, 3)), ("uint16", 3)])
def test_integer_means_round_halves_to_even(dtype, window):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (120, 600), dtype, endpoint=True)
    x[:6], x[6:12] = limits.min, limits.max
    rows, columns = np.broadcast_to(window, 2)
    exact = x.reshape(-1, rows, 600 // columns, columns).mean((1, 3))
    np.testing.assert_array_equal(pool(x, window=window, dtype="same"), np.rint(exact))


@pytest.mark.parametrize("dtype", ["uint8", pytest.param("int8", marks=pytest.mark.slow)])
@examples(15)
@given(data=st.data())
def test_percentiles_of_bytes_from_histograms_of_columns(dtype, data):
    def one_of(*values):
        return data.draw(st.sampled_from(values))

    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    x = rng.integers(0, 256, (2, 13, 17), "uint8").view(dtype) // one_of(1, 100)
    options = {"window": one_of(9, (127, 3), (3, 40)), "stride": 1, "padding": "same"}
    options |= {"padding_mode": one_of(*MODES), **one_of({}, {"nodata": 1, "min_count": 30})}
    options["padding_value"] = 5 * (options["padding_mode"] == "constant")
    reduction = one_of("median", "p0", "p100", "p12.5")
    expected = pool(x, reduction, engine="numpy", **options)
    assert_same_bits(pool(fenced(x, one_of("before", "after")), reduction, **options), expected)


@pytest.mark.parametrize("reduction", ["max", "min"])
@pytest.mark.parametrize("dtype", ["float32", "uint32", "int8"])
def test_the_first_of_equal_extremes_gets_the_gradient(reduction, dtype):
    limits = np.iinfo("int8" if dtype == "float32" else dtype)
    values = (
        [-0.0, 0.0, -np.inf, np.inf, np.nan] if dtype == "float32" else [limits.min, limits.max]
    )
    rng = np.random.default_rng(0)
    x = rng.choice(np.array(values, dtype), (3, 9, 40), p=rng.dirichlet([0.3] * len(values)))
    for window in (2, (3, 20)):
        options = {"window": window, "stride": 1, "padding": "same"}
        grad = rng.integers(1, 9, x.shape).astype(float)
        expected = pool_backward(x, grad, reduction, engine="numpy", **options)
        np.testing.assert_array_equal(pool_backward(x, grad, reduction, **options), expected)


@pytest.mark.parametrize("hole", [(0, 0), (1, 150), (2, 299)])
def test_a_missing_cell_in_any_band_of_weighted_planes(hole):
    rng = np.random.default_rng(0)
    x, options = rng.normal(size=(3, 300, 400)), {"window": 2, "weights": rng.random((300, 400))}
    x[hole][5] = np.nan
    found = pool(x, out=np.zeros((3, 150, 200)), **options)
    np.testing.assert_allclose(found, pool(x, engine="numpy", **options), atol=1e-14)


def test_float32_scans_round_alike_in_every_block():
    x = np.random.default_rng(0).standard_normal((130, 20), np.float32)
    x[100, 3] = np.nan
    options = {"window": (37, 3), "stride": 1, "padding": "same"}
    parts = [range(1), range(1, 40), range(40, 75), range(75, 130)], [range(20)]
    whole = pool(x, **options)
    assert_same_bits(blockwise.pool(x, "mean", *parts, **options), whole)
    np.testing.assert_allclose(whole, pool(x.astype(float), engine="numpy", **options), atol=2e-7)


@pytest.mark.parametrize("intruder", [np.nan, np.inf, 3e38])
def test_a_second_look_changes_no_other_window(intruder):
    x = np.random.default_rng(0).standard_normal((3, 8, 40), np.float32)
    clean = pool(x, window=4)
    x[1, :4, :4] = intruder
    clean[1, 0, 0] = intruder
    assert_same_bits(pool(x, window=4), clean)


def test_std_gradient_is_untouched_by_a_huge_value_in_the_other_window(engine):
    x = np.array([[1e20, 1.0, 2.0, 4.0]])
    gradient = pool_backward(x, np.ones((1, 3)), "std", window=(1, 2), stride=1, engine=engine)
    np.testing.assert_allclose(gradient, [[0.5, -1, 0, 0.5]], atol=1e-12)


def test_a_window_of_zeros_has_no_rms_gradient(engine):
    x = np.array([[0.0, 0.0, 1.0, -7.0]])
    gradient = pool_backward(x, [[1, 10]], "rms", window=(1, 2), engine=engine)
    np.testing.assert_allclose(gradient, [[0, 0, 1, -7]])


def fenced(values, side):
    """A copy that borders on a page which cannot be read or written."""
    page = mmap.PAGESIZE
    inner = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in (0, page + inner):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page if side == "before" else page + inner - values.nbytes
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("reduction", ["mean", "max", "std", "median"])
def test_no_vector_passes_the_end_of_an_array(side, reduction):
    rng = np.random.default_rng(0)
    for width in (1, 15, 16, 17, 33):
        for mode in ("clipped", "constant", "wrap"):
            options = {"window": 3, "stride": 2, "padding": 2, "padding_mode": mode}
            x = rng.normal(size=(2, 5, width))
            grad = rng.normal(size=output_shape(x.shape, **options))
            found = pool(fenced(x, side), reduction, out=fenced(grad, side), **options)
            assert_same_bits(found, pool(x, reduction, **options))
            if reduction != "median":
                arrays = fenced(x, side), fenced(grad, side)
                found = pool_backward(*arrays, reduction, out=fenced(x, side), **options)
                assert_same_bits(found, pool_backward(x, grad, reduction, **options))


def test_shared_runs_beside_a_very_long_axis_round_alike_in_every_block():
    x = np.random.default_rng(0).normal(size=(36, 900))
    options = {"window": (14, 450), "stride": (1, 450), "padding": (13, 0), "padding_mode": "wrap"}
    whole = pool(x, **options)
    parts = [range(row, row + 1) for row in range(len(whole))], [range(2)]
    assert_same_bits(blockwise.pool(x, "mean", *parts, **options), whole)
