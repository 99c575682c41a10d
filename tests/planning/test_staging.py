"""Which passes a job makes, for windows that hold more than a block."""

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.planning.test_tiling import variable
from tests.running import job, load
from tests.samples import assert_same_bits
from xpool import PoolingError, operations
from xpool.execution.run import run_job
from xpool.execution.threads import local_threads
from xpool.execution.watching import Watcher
from xpool.planning.plan import make_plan
from xpool.planning.planner import Planner
from xpool.planning.staging import StagingPlanner
from xpool.schema.capacity import Capacity
from xpool.sources.opening import UnconfinedResolver

MIB = 2**20
DIMS, MAP = ("time", "lat", "lon"), (721, 1440)


def tilings(shape, stored, memory=500 * MIB, backward=False, **options):
    time = ("time", np.arange(shape[0]), {"units": "hours since 2001-01-01"})
    source = xr.Dataset({"a": variable(shape, stored, DIMS)}, {"time": time})
    layout = operations.forward(source, request := operations.Request(**options))
    if backward:
        grad = xr.Dataset({"a": variable(layout.computed["a"].expr.shape, None, DIMS)})
        layout = operations.backward(source, grad, request)
    planner = StagingPlanner(Planner.of(layout, Capacity(2, memory), {}, {}))
    return [sweep.tiling for sweep in planner.sweeps("a", 0, layout.computed["a"].expr)]


def reads(found):
    return sum(one.decoded for one in found) / max(one.stored for one in found)


@pytest.mark.parametrize("window", ["1D", "MS", "all"])
@pytest.mark.parametrize("stored", [(1, *MAP), (8760, 10, 10), (744, 100, 100), (100, 200, 200)])
def test_any_layout_is_decoded_about_once(stored, window):
    assert reads(tilings((8760, *MAP), stored, window={"time": window})) < 1.25


def test_the_memory_of_a_mean_does_not_grow_with_time():
    short, long = (tilings((n, *MAP), (1, *MAP), window={"time": "all"}) for n in (8760, 876000))
    assert max(one.memory for one in long) <= 1.2 * max(one.memory for one in short)


@pytest.mark.parametrize(
    "others", [{"size": (120, 240)}, {"window": {"lat": 3, "lon": 3}, "stride": 1}]
)
def test_long_periods_are_merged_beside_windows_that_overlap(others):
    options = others | {"window": {"time": "YS"} | others.get("window", {})}
    found = tilings((8760, *MAP), (1, *MAP), **options)
    assert reads(found) < 1.05
    assert sum(one.restaged for one in found) < found[0].stored / 10


def test_coverage_comes_from_the_same_read():
    assert reads(tilings((240, *MAP), (1, *MAP), size=(120, 240), min_coverage=0.5)) == 1


def test_the_gradient_of_a_mean_takes_two_passes():
    found = tilings((8760, *MAP), (1, *MAP), backward=True, window={"time": "all"})
    assert reads(found) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("window", ["all", 10**6])
def test_a_plane_that_is_larger_than_memory_is_merged(window):
    assert reads(tilings((1, 10**6, 10**6), (1, 500, 500), window=window)) < 1.25


def test_a_median_goes_through_a_copy_only_if_that_reads_less():
    options = {"window": {"time": "all"}, "reduction": "median"}
    found = tilings((8760, *MAP), (1, *MAP), **options)
    assert (len(found), reads(found)) == (2, 1)
    assert len(tilings((8760, *MAP), (8760, 10, 10), **options)) == 1


def test_a_median_is_refused_if_one_window_does_not_fit():
    with pytest.raises(PoolingError, match=r"GiB.*just one window, of about 1?x?50000x50000 cells"):
        tilings((1, 50000, 50000), (1, 500, 500), window="all", reduction="median")


def test_a_copy_changes_no_bit(tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 150, 200)).astype("float32")
    source = xr.Dataset({"a": (DIMS, np.where(values > 2, np.nan, values))})
    source.to_zarr(tmp_path / "in.zarr", encoding={"a": {"chunks": (1, 150, 200)}})
    options = {"window": {"time": "all"}, "reduction": "median", "engine": "numpy"}
    spec = job(tmp_path / "in.zarr", tmp_path / "out.zarr", **options)
    plan = make_plan(spec, UnconfinedResolver(), Capacity(1, 20 * MIB))
    assert plan.document().variables["a"].sweeps == 2
    with local_threads(1) as workers:
        run_job(spec, lambda _: plan, plan.target, None, workers, Watcher())
    assert_same_bits(load(tmp_path / "out.zarr").a, xpool.pool(source, **options).a)
