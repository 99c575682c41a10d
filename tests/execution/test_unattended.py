"""Clusters that scale from zero, and the recipes of docs/batch.md as they are written."""

import os
import subprocess
import sys
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import xarray as xr

import xpool
from tests.docs.pages import blocks
from tests.execution.parts import free_port, scheduler, worker
from tests.harness import python
from tests.samples import assert_same_bits, ocean
from xpool.execution.dispatch import dispatch
from xpool.execution.tasks import Tasks
from xpool.execution.watching import Watcher
from xpool.execution.workers import Workers
from xpool.planning.tasks import Stage
from xpool.schema.capacity import Capacity

pytestmark = pytest.mark.slow
RECIPES = {kind: code for kind, code in blocks("docs/batch.md") if "--append" not in code}
# Slurm's stand-in has one node: it starts the first job, and leaves the others pending.
SBATCH = """#!/bin/bash
if mkdir node 2>/dev/null; then
  cp "$1" node/job
  setsid bash node/job >node/log 2>&1 &
  echo $! >node/pid
fi
echo "Submitted batch job $$"
"""


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = (tmp_path, Path(sys.executable).parent, os.environ["PATH"])
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    (tmp_path / "era5").mkdir()
    for day in range(3):
        ocean().isel(time=[day]).to_netcdf(f"era5/day{day}.nc")


def assert_pooled(folder):
    for day in range(3):
        expected = xpool.pool(ocean().isel(time=[day]), window=2)
        assert_same_bits(xr.load_dataset(f"{folder}/day{day}.nc").sst, expected.sst)


def test_the_recipe_for_a_folder():
    for _ in range(2):
        subprocess.run(["bash", "-ec", RECIPES["sh"]], check=True)
    assert_pooled("out")


@pytest.mark.filterwarnings("ignore:.*only part of the last period")
def test_the_recipe_for_one_node():
    allocation = {"SLURM_CPUS_PER_TASK": "16", "SLURM_MEM_PER_NODE": "32768"}
    subprocess.run(
        ["bash", "-ec", RECIPES["bash not-run"]], check=True, env=os.environ | allocation
    )
    expected = xpool.pool(ocean(), window="MS")
    assert_same_bits(xr.load_dataset("monthly.zarr").sst, expected.sst)


def test_the_recipe_for_several_nodes(tmp_path):
    for name, script in {"sbatch": SBATCH, "scancel": "#!/bin/sh\n"}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    host, dashboard = "127.0.0.1", "127.0.0.1:0"
    loopback = {
        "SCHEDULER_OPTIONS": {"host": host, "dashboard_address": dashboard},
        "WORKER_EXTRA_ARGS": ["--host", host, "--dashboard-address", dashboard],
    }
    settings = {f"DASK_JOBQUEUE__SLURM__{key}": repr(one) for key, one in loopback.items()}
    try:
        options = {"env": os.environ | settings, "stderr": subprocess.PIPE}
        with python("-c", RECIPES["python not-run"], **options) as recipe:
            errors = recipe.communicate(timeout=200)[1]
    finally:
        with suppress(OSError, psutil.NoSuchProcess):
            node = psutil.Process(int(Path("node/pid").read_text()))
            for process in (*node.children(recursive=True), node):
                process.kill()
    assert recipe.returncode == 0, errors
    assert errors.count("Waiting for a worker. A cluster that scales by itself") == 1
    assert_pooled("coarse")


@pytest.mark.parametrize(("seconds", "least", "most"), [(0, 3, 3), (600, 30, 100)])
def test_a_backlog_shows_a_cluster_that_there_is_work(seconds, least, most):
    submitted, waiting = [], []

    class OneAtATime(Workers):
        backlog_seconds = seconds

        def capacity(self):
            return Capacity(1, 2**30)

        def submit(self, *_):
            submitted.append(Future())
            return submitted[-1]

    stage, tasks = Stage("test", 100, print), Tasks(None, "")
    for _ in dispatch(stage, tasks, iter(range(100)), "job", OneAtATime(), Watcher()):
        waiting.append(len(left := [one for one in submitted if not one.done()]))
        for future in left[:1]:
            future.set_result(None)
    assert len(submitted) == 100
    assert least <= max(waiting) <= most


def test_a_scheduler_file_that_is_not_there_yet():
    line = "pool era5/day0.nc out.nc --window 2 --engine numpy --scheduler scheduler.json"
    with python("-m", "xpool", *line.split(), stderr=subprocess.PIPE) as command:
        assert "scheduler.json" in command.stderr.readline()
        with scheduler(port := free_port(), "--scheduler-file", "scheduler.json"), worker(port):
            assert command.wait(120) == 0
    assert xr.load_dataset("out.nc").sst.shape == (1, 10, 18)
