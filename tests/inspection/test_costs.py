"""What a picture reads, and the memory that it takes."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.inspection.pictures import MIB, assert_shows
from tests.samples import ocean
from xpool.graph.derived import on_demand
from xpool.inspection.preview.choosing import Map, Planes
from xpool.inspection.preview.document import Preview
from xpool.inspection.preview.drawing import draw
from xpool.inspection.preview.sampling import PIXELS, Plane, affordable_part, sample


def test_a_large_plane_shows_its_middle_and_a_large_chunk_nothing(run):
    sea = ocean(times=1, rows=640, columns=384)
    sea.sst.encoding = {"chunksizes": (1, 128, 128)}
    preview = run(sea, window=8)
    # Room for four chunks of 64 KiB.
    shown = preview(memory=MIB // 4)
    assert (shown.source.rows, shown.source.columns) == ((256, 512), (0, 256))
    assert_shows(shown.source, sea.sst[0, ::-1][256:512, :256])
    assert (shown.result.rows, shown.result.columns) == ((0, 80), (0, 48))
    shown = preview(memory=MIB // 8)
    assert shown.source is None
    assert "stored in chunks of 64.00 kiB" in shown.notes[0]
    assert shown.result is not None


def counted(shape, chunks, reads):
    """A plane of any size, whose cells hold their own place."""

    def read(box):
        reads.append(box)
        _, rows, columns = np.ogrid[box]
        return rows * 1e7 + columns

    variable = on_demand(read, ("t", "y", "x"), (50, *shape), np.dtype("f8"), {}, chunks)
    return Plane("v", variable, ("y", "x"), {"t": 7})


_SIDES = st.integers(1, 3000) | st.integers(1, 10**7)


@settings(max_examples=40)
@given(st.tuples(_SIDES, _SIDES), st.tuples(st.integers(1, 50), *[st.integers(1, 600)] * 2))
def test_the_decoded_bytes_are_bounded_whatever_the_size_and_chunks(shape, chunks):
    reads, budget = [], 20 * MIB
    plane = counted(shape, chunks, reads)
    if (part := affordable_part(plane, budget)) is None:
        assert np.prod(chunks) * 8 > budget
        return
    values = sample(plane, part)
    touched = sum(
        np.prod(
            [
                (s.stop - 1) // size - s.start // size + 1
                for s, size in zip(box, chunks, strict=True)
            ]
        )
        for box in reads
    )
    assert touched * max(np.prod(chunks) * 8, 2**15) <= budget
    assert max(values.shape) <= PIXELS
    for cells, places in zip(part, (values[:, 0] // 1e7, values[0] % 1e7), strict=True):
        assert cells.start <= places[0] <= places[-1] < cells.stop
        assert len(set(np.diff(places))) <= 1


@pytest.mark.parametrize("chunks", [None, (1, 512, 512), (1, 1, 100_000)])
def test_memory_stays_far_below_the_decoded_bytes(chunks):
    plane = replace(counted((100_000, 100_000), chunks, []), nodata=0)
    tracemalloc.start()
    try:
        sample(plane, affordable_part(plane, 256 * MIB))
        assert tracemalloc.get_traced_memory()[1] < 64 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("attrs", [{}, {"standard_name": "area_type"}], ids=["bar", "classes"])
def test_the_largest_pictures_fit_what_the_smallest_usual_worker_has_to_spare(attrs):
    def read(box):
        return np.add(*np.ogrid[box]) % 1000.0

    variable = on_demand(read, ("y", "x"), (2048, 2048), np.dtype("f8"), attrs, (1024, 1024))
    figure = Map(Plane("v", variable, ("y", "x"), {}), None)
    preview = Preview(
        variable="v", variables=[], slice=[], level=None, levels=None, notes=[], shared_scale=True
    )
    tracemalloc.start()
    try:
        assert draw(Planes(preview, figure, figure, False), 64 * MIB).result.shape == (2048, 2048)
        assert tracemalloc.get_traced_memory()[1] < 64 * MIB
    finally:
        tracemalloc.stop()
