"""The installed command, as a shell runs it."""

import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import xarray as xr

import xpool
from tests.harness import python, until
from tests.samples import assert_same_bits, leftovers, ocean


@pytest.fixture
def xpool_command(tmp_path):
    ocean().to_netcdf(tmp_path / "sst.nc")

    def run(line):
        command = [Path(sys.executable).with_name("xpool"), *line.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.slow
def test_forward_then_backward(xpool_command, tmp_path):
    flags = "--window 3x2 --stride 2 --padding 1,0,0,1 --padding-mode clipped,wrap --reduction max"
    options = {"window": (3, 2), "stride": 2, "padding": ((1, 0), (0, 1)), "reduction": "max"}
    options["padding_mode"] = ("clipped", "wrap")
    forward = xpool_command(f"pool sst.nc out.nc {flags} --chunks time=1")
    assert (forward.returncode, forward.stdout) == (0, "Wrote out.nc\n")
    assert "100%" in forward.stderr
    pooled = xr.load_dataset(tmp_path / "out.nc")
    assert_same_bits(pooled.sst, xpool.pool(ocean(), **options).sst)

    assert xpool_command(f"backward sst.nc out.nc grad.zarr {flags}").returncode == 0
    gradient = xr.load_dataset(tmp_path / "grad.zarr")
    assert_same_bits(gradient.sst, xpool.pool_backward(ocean(), pooled, **options).sst)


def test_plan_runs_nothing(xpool_command, tmp_path):
    plan = json.loads(xpool_command("pool sst.nc out.zarr --window 2 --plan").stdout)
    assert plan["variables"]["sst"]["sizes"] == {"time": 3, "lat": 10, "lon": 18}
    assert [path.name for path in tmp_path.iterdir()] == ["sst.nc"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pool absent.nc out.zarr --window 2", "no file 'absent.nc'"),
        ("pool sst.nc out.zarr --window 2.5", "window cannot be 2.5"),
        ("pool sst.nc out.zarr --window 2 --scheduler tpc://127.0.0.1", "an address like tcp://"),
        ("pool sst.nc out.zarr --window 2 --upload", "Add --server"),
    ],
)
def test_failure_is_one_line_and_a_status(xpool_command, line, cause):
    ended = xpool_command(line)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (1, 1)
    assert cause in ended.stderr


def test_json_is_all_that_is_printed(xpool_command, tmp_path):
    ocean().assign(zonal=ocean().sst.mean("lon")).to_netcdf(tmp_path / "more.nc")
    outcome = json.loads(xpool_command("pool more.nc out.zarr --window 2 --json").stdout)
    assert "zonal" in outcome.pop("warnings")[0]
    target = str(tmp_path / "out.zarr")
    assert outcome == {"processID": "pool", "status": "successful", "target": target}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "handler", "status"),
    [
        (signal.SIGINT, signal.default_int_handler, 130),
        (signal.SIGTERM, signal.SIG_DFL, 143),
        (signal.SIGHUP, signal.SIG_DFL, 143),
        (signal.SIGHUP, signal.SIG_IGN, 0),
    ],
    ids=["Ctrl-C", "SIGTERM", "SIGHUP", "nohup"],
)
def test_signals(tmp_path, number, handler, status):
    ocean(times=5, rows=20 if status == 0 else 4000).to_netcdf(tmp_path / "long.nc")
    line = "-m xpool pool long.nc out.zarr --window 1 --engine numpy --chunks time=1,lat=1"
    inherit = partial(signal.signal, number, handler)
    with python(*line.split(), cwd=tmp_path, preexec_fn=inherit, stderr=subprocess.PIPE) as process:
        until(lambda: leftovers(tmp_path))
        process.send_signal(number)
        advice = process.communicate(timeout=120)[1]
    assert process.returncode == status
    assert (tmp_path / "out.zarr").exists() == (status == 0)
    assert ("to carry on" in advice) == (status != 0)
