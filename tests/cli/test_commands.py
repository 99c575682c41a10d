"""The installed command, as a shell runs it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import xpool
from tests.samples import assert_same_bits, leftovers, ocean
from tests.service.harness import python, until


@pytest.fixture
def xpool_command(tmp_path):
    ocean().to_netcdf(tmp_path / "sst.nc")

    def run(line):
        command = [Path(sys.executable).with_name("xpool"), *line.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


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


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pool absent.nc out.zarr --window 2", "no file 'absent.nc'"),
        ("pool sst.nc out.zarr --window two", "window cannot be 'two'"),
        ("pool sst.nc out.zarr --window 2 --scheduler tpc://127.0.0.1", "is like tcp://"),
    ],
)
def test_failure_is_one_line_and_a_status(xpool_command, line, cause):
    ended = xpool_command(line)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (1, 1)
    assert cause in ended.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_job_leaves_nothing(tmp_path, number):
    ocean(times=200, rows=100).to_netcdf(tmp_path / "long.nc")
    line = "-m xpool pool long.nc out.zarr --window 1 --engine numpy --chunks time=1,lat=1"

    def handle_interrupts():  # A shell's background jobs inherit an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with python(*line.split(), cwd=tmp_path, preexec_fn=handle_interrupts) as process:
        until(lambda: list(tmp_path.glob(".xpool-*/result/sst/c")))
        process.send_signal(number)
        assert process.wait(60) != 0
    assert leftovers(tmp_path) == []
    assert not (tmp_path / "out.zarr").exists()
