"""A stopped job's running tasks end, wherever they run and whatever they are doing."""

import gc
import operator
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import xarray as xr

from tests.formats.helpers import opened
from tests.formats.layouts import DIMS, LAYOUTS, noise
from tests.harness import python, serving, until
from tests.running import job
from xpool import PoolingError
from xpool.cli.running import run_here
from xpool.execution.run import run_job
from xpool.execution.threads import Threads
from xpool.execution.watching import StoppedError, Watcher
from xpool.formats.deferred_errors import DeferringFile
from xpool.graph import evaluator, expr
from xpool.planning.plan import make_plan
from xpool.results.workspace import Workspace
from xpool.schema.capacity import Capacity
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver
from xpool.storage.paths import locate
from xpool_kernels import partials
from xpool_kernels.stopping import Stop

# One block, which would outlast any test's timeout.
ENDLESS = {"window": 301, "stride": 1, "padding": "same", "chunks": {"y": 1500, "x": 1500}}
FLAGS = ["--window", 301, "--stride", 1, "--padding", "same", "--reduction", "median"]


@pytest.fixture
def plane(tmp_path):
    np.save(tmp_path / "in.npy", noise(1500, 1500))
    return tmp_path / "in.npy"


@pytest.mark.parametrize("process", ["pool", "backward"])
def test_a_stopped_job_frees_its_thread(plane, folder, process):
    options = {"reduction": "median", "engine": "numba"}
    if process == "backward":
        options = {"reduction": "var", "grad": str(plane)}
    spec, watcher = job(plane, folder / "out.zarr", process, **ENDLESS, **options), Watcher()
    with ThreadPoolExecutor(1) as pool:
        workers = Threads(pool, Capacity(1, 2**33), operator.call)

        def report(*_):
            if any(one.running() for one in workers.unfinished.copy()):
                threading.Timer(0.3, watcher.stop.set).start()

        watcher.report, plan_for = report, partial(make_plan, spec, UnconfinedResolver())
        with pytest.raises(StoppedError):
            run_job(spec, plan_for, locate(spec.inputs.target), "job", workers, watcher)
        assert pool.submit(int).result(30) == 0


@pytest.mark.parametrize("layout", ["zarr3", "shards", "netcdf4", "netcdf3", "tiles", "npy"])
def test_every_reader_stops(tmp_path, layout):
    source, stop = opened(LAYOUTS[layout](tmp_path / "in", noise(1, 64, 64), 16)), Stop()
    stop.request()
    with stop.obeyed(), pytest.raises(PoolingError, match="stopped"):
        source["data"].to_numpy()


def open_streams():
    gc.collect()
    return sum(type(one) is DeferringFile for one in gc.get_objects())


def test_a_failed_read_of_hdf5_leaves_nothing_behind(tmp_path):
    """What HDF5 still holds of Python at the exit crashes the process."""
    source, stop = opened(LAYOUTS["netcdf4"](tmp_path / "in", noise(1, 8, 8), 4)), Stop()
    stop.request()
    before = open_streams()
    with stop.obeyed(), suppress(PoolingError):
        source["data"].to_numpy()
    assert open_streams() <= before


@pytest.mark.parametrize("process", ["pool", "pyramid"])
def test_steps_within_a_block_change_no_bit(tmp_path, monkeypatch, process):
    y, x = np.mgrid[:45, :51]
    packed = xr.Variable(DIMS, (99 * noise(2, 45, 51)).astype("i2"), {"scale_factor": 0.1})
    places = {
        "lat": (DIMS[1:], y + x / 9, {"units": "degrees_north"}),
        "lon": (DIMS[1:], x - y / 9, {"units": "degrees_east"}),
    }
    xr.Dataset({"a": packed}, places).to_netcdf(source := tmp_path / "in.nc")

    def result(name):
        inputs = {"source": str(source), "target": str(tmp_path / name), "weights": "area"}
        inputs |= {"reduction": "std", "engine": "numpy"}
        inputs |= {"window": 3} if process == "pool" else {"levels": 3}
        run_here(
            JobSpec(process=process, inputs=inputs), plan_only=False, scheduler=None, threads=1
        )
        return xr.open_datatree(tmp_path / name, engine="zarr").load()

    whole = result("whole.zarr")
    monkeypatch.setattr(expr, "_MOST_MAPPED_CELLS", 500)
    monkeypatch.setattr(evaluator, "_MOST_WORKING_BYTES", 50_000)
    monkeypatch.setattr(partials, "MOST_CELLS", 500)
    monkeypatch.setattr(partials, "STEP_CELLS", 500)
    assert result("steps.zarr").equals(whole)


@pytest.mark.slow
def test_cancelling_frees_a_services_only_worker(plane):
    with serving(plane.parent, "--workers", 1) as service:
        endless = service.submit(source=plane.name, reduction="median", **ENDLESS)
        until(lambda: "0 of 1" in service.job(endless)["message"])
        threading.Event().wait(2)
        service.http.post(f"/jobs/{endless}/cancel").raise_for_status()
        service.run(source=plane.name, window=2)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_and_keeps_its_work(plane, number):
    arguments = ("-m", "xpool", "pool", plane, "out.zarr", *FLAGS, "--chunks", "y=1500,x=1500")
    default = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with python(
        *arguments, cwd=plane.parent, stderr=subprocess.PIPE, preexec_fn=default
    ) as command:
        until(lambda: list(plane.parent.glob(".xpool-*/*/run-*/wanted")))
        threading.Event().wait(2)
        command.send_signal(number)
        assert command.wait(30) == 128 + number
        assert "Run the same command to carry on" in command.stderr.read()


def test_blocks_that_are_small_for_their_work_get_no_warning(plane):
    options = {"window": 301, "stride": 1, "reduction": "median", "engine": "numba"}
    spec = job(plane, plane.with_name("out.zarr"), **options)
    plan = run_here(spec, plan_only=True, scheduler=None, threads=2).document()
    assert plan.read_ratio > 100
    assert not plan.warnings


def test_the_upload_of_a_finished_file_stops(s3):
    space, stop = Workspace(s3, "run"), Stop()
    space.create()
    stop.request()
    with (
        space.in_use(),
        stop.obeyed(),
        pytest.raises(PoolingError, match="stopped"),
        space.new_file() as path,
    ):
        path.write_bytes(b"whole")
    assert not space.result.exists()
