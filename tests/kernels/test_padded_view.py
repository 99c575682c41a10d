"""PaddedView reads like a padded array, and its backward methods are the adjoint of reading."""

from itertools import product

import numpy as np
import pytest

from tests.kernels.cases import MODES
from xpool_kernels import PaddedView, PoolingError, pool

NARROW, WIDE = ((1, 2), (2, 0)), ((7, 4), (5, 9))
each_mode_pair = pytest.mark.parametrize("modes", list(product(MODES, MODES)), ids="-".join)


def image(shape=(2, 2, 3, 4)):
    return np.random.default_rng(0).normal(size=shape)


def padded(x, padding, modes, value):
    """By numpy.pad, with NaN where clipped. The mode that wins a corner is applied last."""
    for axis in sorted((0, 1), key=lambda axis: -MODES.index(modes[axis])):
        widths = [(0, 0)] * x.ndim
        widths[axis - 2] = padding[axis]
        fill = {"clipped": np.nan, "constant": value}.get(modes[axis])
        if fill is None:
            x = np.pad(x, widths, modes[axis])
        else:
            x = np.pad(x, widths, constant_values=fill)
    return x


def read(view):
    """Every cell, with NaN where the view refuses."""
    cells = np.full(view.shape, np.nan)
    for index in np.ndindex(view.shape):
        try:
            cells[index] = view[index]
        except IndexError as error:
            assert "clipped" in str(error)
    return cells


@each_mode_pair
def test_reads_what_numpy_pad_would_hold(modes):
    for shape, padding in [((2, 2, 3, 4), NARROW), ((1, 1, 2, 3), WIDE), ((1, 1, 2), WIDE)]:
        x = image(shape)
        view = PaddedView(x, padding, modes, 7.5)
        np.testing.assert_array_equal(read(view), padded(x, padding, modes, 7.5), strict=True)
        assert view.is_clipped == ("clipped" in modes)


@pytest.mark.parametrize(
    ("padding", "widths", "shape"),
    [
        (1, ((1, 1), (1, 1)), (5, 6)),
        ((0, 2), ((0, 0), (2, 2)), (3, 8)),
        (NARROW, NARROW, (6, 6)),
    ],
)
def test_describes_itself(padding, widths, shape):
    view = PaddedView(np.zeros((2, 7, 3, 4), "int16"), padding)
    assert (view.padding, view.shape, view.dtype) == (widths, (2, 7, *shape), "int16")
    assert view.is_clipped
    assert view.shape_given_input((9, 3, 4)) == (9, *shape)
    assert view.shape_given_input((1, 9, 13, 4)) == (1, 9, shape[0] + 10, shape[1])


def test_holds_the_array_itself():
    x = image()[..., ::-1]
    view = PaddedView(x, 10**9, "edge")
    assert view.input is x
    x[1, 0, 0, 0] = 42
    assert view[1, 0, 0, 0] == view[1, 0, 10**9, 10**9] == 42


def test_pads_another_input_alike():
    view = PaddedView(np.zeros((1, 1, 2, 2), "float32"), 1, "constant", "lowest")
    assert view[0, 0, 0, 0] == np.finfo("float32").min
    view.input = other = np.full((2, 1, 3, 5), 4, "int8")
    assert view.input is other
    assert (view.shape, view.dtype) == ((2, 1, 5, 7), "int8")
    assert (view[1, 0, 0, 0], view[1, 0, 3, 5]) == (-128, 4)


def test_clipping_offsets_bring_any_window_back_inside():
    x = image((1, 1, 3, 4))
    view = PaddedView(x, WIDE)
    sums = pool(x, "sum", window=(3, 2), stride=1, padding=WIDE, engine="numpy")[0, 0]
    for row, column in np.ndindex(sums.shape):
        top, bottom = (edge + view.clipping_offset_row(edge) for edge in (row, row + 3))
        left, right = (edge + view.clipping_offset_col(edge) for edge in (column, column + 2))
        assert 7 <= top <= bottom <= 7 + 3
        assert 5 <= left <= right <= 5 + 4
        cells = [view[0, 0, i, j] for i in range(top, bottom) for j in range(left, right)]
        assert (sum(cells) if cells else np.nan) == pytest.approx(sums[row, column], nan_ok=True)


@pytest.mark.parametrize("mode", MODES[1:])
def test_clipping_offsets_are_zero_along_an_axis_that_is_not_clipped(mode):
    rows, columns = (
        PaddedView(image(), 2, pair) for pair in [("clipped", mode), (mode, "clipped")]
    )
    assert [rows.clipping_offset_row(row) for row in range(8)] == [2, 1, 0, 0, 0, 0, -1, -2]
    assert [columns.clipping_offset_col(col) for col in range(9)] == [2, 1, 0, 0, 0, 0, 0, -1, -2]
    assert not any(rows.clipping_offset_col(i) or columns.clipping_offset_row(i) for i in range(8))


@each_mode_pair
def test_backward_is_the_adjoint_of_reading_and_touches_nothing_else(modes):
    x = image()
    view = PaddedView(x, WIDE, modes, 7.5)
    grad = image(view.shape[1:])
    # Padding each cell's number shows which positions read that cell.
    readers = padded(np.arange(12.0).reshape(3, 4), WIDE, modes, -1)
    adjoint = np.stack([grad[:, readers == cell].sum(-1) for cell in range(12)], -1)

    actual, expected = np.full((2, *x.shape), 99.0)
    view.backward_channel(grad[0], 1, 0, actual)
    expected[1, 0] = adjoint[0].reshape(3, 4)
    np.testing.assert_allclose(actual, expected, atol=1e-12)

    actual, expected = np.full((2, *x.shape), 99.0)
    view.backward_image(grad, 1, actual)
    expected[1] = adjoint.reshape(2, 3, 4)
    np.testing.assert_allclose(actual, expected, atol=1e-12)

    np.testing.assert_array_equal(x, image())
    np.testing.assert_array_equal(grad, image(grad.shape))


@pytest.mark.parametrize(
    "index",
    [
        *[(-1, 0, 0, 0), (0, -1, 0, 0), (0, 0, -1, 0), (0, 0, 0, -1)],
        *[(2, 0, 0, 0), (0, 2, 0, 0), (0, 0, 5, 0), (0, 0, 0, 6)],
        *[0, (0, 0, 0), (0, 0, 0, 0, 0)],
    ],
    ids=str,
)
def test_refuses_an_index_that_names_no_cell(index):
    with pytest.raises(IndexError):
        PaddedView(image(), 1, "wrap")[index]


@pytest.mark.parametrize("shape", [(3, 4), (1, 1, 1, 3, 4), (1, 1, 0, 4)], ids=str)
def test_refuses_an_input_of_the_wrong_shape(shape):
    with pytest.raises(PoolingError, match="input"):
        PaddedView(np.zeros(shape), 1)
    view = PaddedView(x := image(), 1)
    with pytest.raises(PoolingError, match="input"):
        view.input = np.zeros(shape)
    assert view.input is x


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-1,), "padding"),
        (("same",), "padding"),
        ((1, "mirror"), "mirror"),
        ((1, "constant", 256), "does not fit uint8"),
    ],
)
def test_refuses_bad_padding(arguments, message):
    with pytest.raises(PoolingError, match=message):
        PaddedView(np.zeros((1, 1, 2, 2), "uint8"), *arguments)


@pytest.mark.parametrize(
    ("method", "grad_shape", "index", "input_shape", "error"),
    [
        ("backward_channel", (3, 4), (0, 0), (2, 2, 3, 4), PoolingError),
        ("backward_channel", (2, 5, 6), (0, 0), (2, 2, 3, 4), PoolingError),
        ("backward_channel", (5, 6), (0, 0), (2, 2, 5, 6), PoolingError),
        ("backward_channel", (5, 6), (0, 2), (2, 2, 3, 4), IndexError),
        ("backward_channel", (5, 6), (-1, 0), (2, 2, 3, 4), IndexError),
        ("backward_image", (5, 6), (0,), (2, 2, 3, 4), PoolingError),
        ("backward_image", (1, 5, 6), (0,), (2, 2, 3, 4), PoolingError),
        ("backward_image", (2, 5, 6), (0,), (2, 3, 4), PoolingError),
        ("backward_image", (2, 5, 6), (2,), (2, 2, 3, 4), IndexError),
    ],
)
def test_backward_refuses_before_it_writes(method, grad_shape, index, input_shape, error):
    grad_input = np.full(input_shape, 99.0)
    with pytest.raises(error):
        getattr(PaddedView(image(), 1, "edge"), method)(np.ones(grad_shape), *index, grad_input)
    assert (grad_input == 99).all()


def test_backward_refuses_to_truncate_a_gradient():
    with pytest.raises(PoolingError, match="float64"):
        PaddedView(image(), 0).backward_channel(np.ones((3, 4)), 0, 0, np.zeros((2, 2, 3, 4), int))
