"""A cut asks for the halo that its block needs, and no more."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import blockwise, oracle
from tests.kernels.cases import MODES, examples, geometries
from xpool_kernels import pool, pool_backward
from xpool_kernels.blocks import backward_cut, forward_cut, whole_cut
from xpool_kernels.geometry import Geometry


def axis_of(size, **options):
    return Geometry(**options).axes((size, size))[0]


def draw_axis(data):
    """An axis, and the oracle's list of what each of its windows reads."""
    shape, options = data.draw(geometries(largest=30))
    return Geometry(**options).axes(shape)[0], oracle.windows(shape, **options)[0]


def draw_range(data, size):
    start = data.draw(st.integers(0, size - 1))
    return range(start, data.draw(st.integers(start + 1, size)))


def items(ranges):
    return [item for part in ranges for item in part]


def hull(indices):
    return range(min(indices), max(indices) + 1)


def check_ranges(ranges, needed):
    """Ordered ranges that hold all that is needed, and that begin and end on something needed."""
    if not needed:
        assert len(items(ranges)) == 1
        return
    assert needed <= set(items(ranges))
    assert all(part[0] in needed and part[-1] in needed for part in ranges)
    assert all(one.stop < other.start for one, other in pairwise(ranges))


def check_sources(cut, axis, reads):
    """The hull of what each run of windows reads; with wrap, of each time round the axis."""
    groups = {}
    for run in cut.windows:
        for window in run:
            for tap, cell in enumerate(reads[window]):
                position = window * axis.stride - axis.before + tap * axis.dilation
                lap = position // axis.size if axis.mode == "wrap" else 0
                if cell >= 0:
                    groups.setdefault((run, lap), set()).add(cell)
    check_ranges(cut.sources, set().union(*groups.values()))
    if groups:
        assert items(cut.sources) == sorted(set(items(map(hull, groups.values()))))


@examples(200)
@given(st.data())
def test_a_forward_cut_reads_the_hull_of_its_windows_cells(data):
    axis, reads = draw_axis(data)
    windows = draw_range(data, len(reads))
    cut = forward_cut(axis, windows)
    assert cut.windows == (windows,)
    check_sources(cut, axis, reads)


@examples(200)
@given(st.data())
def test_a_backward_cut_takes_the_windows_that_read_its_cells(data):
    axis, reads = draw_axis(data)
    cells = draw_range(data, axis.size)
    cut = backward_cut(axis, cells)
    check_ranges(cut.windows, {j for j, taps in enumerate(reads) if set(taps) & set(cells)})
    check_sources(cut, axis, reads)


@examples(200)
@given(st.data())
def test_an_axis_knows_its_emptiest_window(data):
    axis, reads = draw_axis(data)
    assert axis.fewest_cells == min(len(taps) - taps.count(oracle.CLIPPED) for taps in reads)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("size", "padding"), [(10**9, 1), (16, 10**9), (10**9, 10**9)])
def test_ranges_cost_no_memory_by_the_cell(size, padding, mode):
    axis = axis_of(size, window=3, stride=2, dilation=3, padding=padding, padding_mode=mode)
    tracemalloc.start()
    try:
        assert 0 <= axis.fewest_cells <= 3
        assert whole_cut(axis).sources == (range(size),)
        assert forward_cut(axis, range(1, axis.count)).sources
        assert backward_cut(axis, range(1, size)).windows
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "wrap"])
def test_padding_that_repeats_the_axis_very_often(engine, mode):
    options = {"window": 2, "padding": (150, 0), "padding_mode": mode, "engine": engine}
    x = np.random.default_rng(0).normal(size=(4, 2))
    whole = pool(x, **options)
    parts = [range(1), range(1, len(whole))], [range(1)]
    blockwise.assert_same_bits(blockwise.pool(x, "mean", *parts, **options), whole)
    parts = [range(1), range(1, 4)], [range(2)]
    blockwise.assert_same_bits(
        blockwise.pool_backward(x, whole, "mean", *parts, **options),
        pool_backward(x, whole, **options),
    )


def test_windows_that_do_not_overlap_need_no_halo():
    axis = axis_of(100, window=4)
    assert forward_cut(axis, range(5, 10)).sources == (range(20, 40),)
    cut = backward_cut(axis, range(20, 40))
    assert (cut.windows, cut.sources) == ((range(5, 10),), (range(20, 40),))


def test_wrap_reads_the_far_side_and_nothing_between():
    axis = axis_of(100, window=5, stride=1, padding=2, padding_mode="wrap")
    assert forward_cut(axis, range(10)).sources == (range(12), range(98, 100))
    cut = backward_cut(axis, range(10))
    assert cut.windows == (range(12), range(98, 100))
    assert cut.sources == (range(14), range(96, 100))


def test_a_block_that_needs_nothing_reads_one_idle_cell_or_window():
    in_the_padding = forward_cut(axis_of(100, window=2, padding=10), range(3))
    assert len(items(in_the_padding.sources)) == 1
    between_windows = backward_cut(axis_of(100, window=2, stride=10), range(13, 18))
    assert len(items(between_windows.windows)) == 1
