"""However a pyramid is planned, its blocks write whole chunks, and fit in memory."""

import dask.array as da
import pytest
import xarray as xr
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tests.pyramids import spec_of
from xpool import PoolingError
from xpool.operations.levels import PyramidRequest, pyramid_levels
from xpool.planning.tasks import plan_part
from xpool.schema.capacity import Capacity
from xpool.schema.formats import FORMATS

DIMS = ("time", "y", "x")
SIZES = st.sampled_from([1, 3, 7, 64, 100, 500, 512, 1021, 4096, 30001])
WISHES = st.dictionaries(st.sampled_from(DIMS), SIZES)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    shape=st.tuples(st.sampled_from([1, 5, 300]), SIZES, SIZES),
    stored=st.tuples(SIZES, SIZES, SIZES),
    memory=st.sampled_from([2**26, 2**28, 2**32]),
    inputs=st.fixed_dictionaries(
        {
            "reduction": st.sampled_from(["mean", "std", "mode"]),
            "factor": st.sampled_from([2, 3, 10]),
            "chunks": WISHES,
            "target_chunks": WISHES,
        }
    ),
)
def test_any_plan(shape, stored, memory, inputs):
    encoding = {"preferred_chunks": dict(zip(DIMS, map(min, stored, shape), strict=True))}
    source = xr.Variable(DIMS, da.empty(shape, dtype="float32", chunks=-1), {}, encoding)
    spec, capacity = spec_of("in.zarr", **inputs), Capacity(2, memory)
    dataset = xr.Dataset({"v": source})
    levels = pyramid_levels(dataset, PyramidRequest.among(dict(spec.inputs)))
    try:
        tasks = plan_part(spec, dataset, levels, FORMATS["zarr"], capacity, "")
    except PoolingError as error:
        assert "needs about" in str(error)
        reject()
    written, finals = set(), []
    for stage in tasks.sweeps:
        for sweep in stage:
            assert sweep.tiling.memory <= memory
            assert written.issuperset(sweep.staged)
            for output, windows in sweep.outputs.items():
                for dim, size in sweep.tiling.block.items():
                    unit = output.chunk[dim] * windows.get(dim, 1)
                    assert size % unit == 0 or size == sweep.tiling.grid.sizes[dim]
                finals += [output.level] * output.is_final
        written.update(output for sweep in stage for output in sweep.outputs)
    assert sorted(finals) == list(range(len(tasks.layouts)))
