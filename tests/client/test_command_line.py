"""--server and xpool jobs. The commands run in this process, against a real service."""

import json
import os
import signal
import subprocess

import pytest
import xarray as xr
from typer.testing import CliRunner

import xpool
from tests.client.conftest import TOKEN
from tests.harness import LONG_JOB, python, until
from tests.samples import assert_same_bits, ocean
from xpool.cli import make_app

pytestmark = pytest.mark.slow


SMALL = {"window": 2, "engine": "numpy"}


@pytest.fixture
def command(guarded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XPOOL_TOKEN", TOKEN)
    monkeypatch.setenv("XPOOL_SERVER", guarded.url)

    def run(line):
        if not line.startswith("jobs"):
            line += " --levels 2" if line.startswith("pyramid") else " --window 2"
            line += f" --engine numpy --server {guarded.url}"
        ended = CliRunner().invoke(make_app(line.split()[0]), line, catch_exceptions=False)
        assert ended.exit_code == 0, ended.output
        return json.loads(ended.stdout) if "--json" in line or "--plan" in line else ended.stdout

    return run


def uploads(service):
    return set((service.data / ".xpool/store/uploads").iterdir())


def test_paths_are_the_services(command, guarded):
    plan = command("pool sst.nc there.nc --plan")
    assert (plan["target"], plan["replaces"]) == (str(guarded.data / "there.nc"), False)
    assert command("pool sst.nc there.nc") == "Wrote there.nc\n"
    assert command("pool sst.nc there.nc --plan --overwrite") == plan | {"replaces": True}
    result = xr.load_dataset(guarded.data / "there.nc")
    assert_same_bits(result.sst, xpool.pool(ocean(), **SMALL).sst)


def test_with_upload_paths_are_local(command, guarded, client, tmp_path):
    source, weights, before = ocean(seed=2), abs(ocean().sst[0].fillna(1)), uploads(guarded)
    for day in range(3):
        source.isel(time=[day]).to_netcdf(f"day{day}.nc")
    weights.drop_vars("time").to_netcdf("weights.nc")
    flags = "--upload --weights-source weights.nc"
    outcome = command(f"pool 'day*.nc' here.nc {flags} --json")
    assert (outcome["status"], outcome["target"]) == ("successful", str(tmp_path / "here.nc"))
    options = {"weights": weights.drop_vars("time"), **SMALL}
    forward = xpool.pool(source, **options)
    assert_same_bits(xr.load_dataset("here.nc").sst, forward.sst)

    assert not (guarded.data / ".xpool/store/results" / outcome["jobID"]).exists()

    kept = client.upload("here.nc")
    command(f"backward day0.nc day1.nc day2.nc {kept} grad.zarr {flags}")
    client.delete_upload(kept)
    gradient = xpool.pool_backward(source, forward, **options)
    assert_same_bits(xr.load_dataset("grad.zarr").sst, gradient.sst)
    assert uploads(guarded) == before


def test_a_local_targets_name_sets_the_format(command, tmp_path):
    xr.DataArray(ocean().sst.values, dims=("c", "y", "x")).to_netcdf("image.nc")
    command("pyramid image.nc image.ome.zarr --upload")
    assert "ome" in json.loads((tmp_path / "image.ome.zarr/zarr.json").read_text())["attributes"]
    plan = command("pyramid image.nc image.ome.zarr --upload --overwrite --plan")
    assert (plan["target"], plan["replaces"]) == (str(tmp_path / "image.ome.zarr"), True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pool a.nc b.zarr --upload", "exists"),
        ("pool a.nc b.nc --upload --overwrite", "one more of the sources"),
        ("pool a.nc a.nc --upload --overwrite", "would change the input"),
        ("pool absent.nc c.nc --upload", "no file 'absent.nc'"),
        ("pool a.nc c.nc --upload --variables ice", "'ice'"),
        ("pool a.nc c.nc --workers 2", "its own workers"),
        ("pool a.nc c.nc --upload --idempotency-key é", "printable ASCII"),
        ("jobs delete nothing", "no job 'nothing'"),
        ("jobs show nothing", "no job 'nothing'"),
        ("jobs list --status done", "successful"),
    ],
)
def test_a_refusal_leaves_nothing(command, guarded, client, line, cause):
    for name in ("a.nc", "b.nc"):
        ocean().to_netcdf(name)
    ocean().to_zarr("b.zarr")
    before = uploads(guarded), len(client.jobs())
    with pytest.raises(xpool.PoolingError, match=cause):
        command(line)
    assert (uploads(guarded), len(client.jobs())) == before


def test_a_wrong_token_names_the_variable(command, monkeypatch):
    monkeypatch.setenv("XPOOL_TOKEN", "wrong")
    with pytest.raises(xpool.PoolingError, match="Set XPOOL_TOKEN"):
        command("jobs list")


def test_jobs(command, client, guarded):
    ocean().to_netcdf(guarded.data / "odd\x1b[2J.nc")
    done = client.submit(source="odd\x1b[2J.nc", **SMALL)
    assert command(f"jobs fetch {done.id} got.zarr") == "Wrote got.zarr\n"
    assert_same_bits(xr.load_dataset("got.zarr").sst, xpool.pool(ocean(), **SMALL).sst)
    assert command(f"jobs show {done.id} --json") == done.wait().document
    assert "successful" in command(f"jobs show {done.id}")

    long = client.submit(**LONG_JOB)
    assert [job["jobID"] for job in command("jobs list --status accepted,running --json")] == [
        long.id
    ]
    assert command(f"jobs cancel {long.id} --json")["status"] == "dismissed"
    _, newest, older = map(str.split, command("jobs list --limit 2").splitlines())
    assert newest[:3] == [long.id, "pool", "dismissed"]
    assert older[-1] == r"odd\x1b[2J.nc"


def test_a_scheduler_chains_jobs_and_retries_them(command, guarded):
    line = "pool sst.nc first.nc --no-wait --idempotency-key night-1"
    printed = command(line)
    assert printed == f"{guarded.job(printed.strip())['jobID']}\n"
    assert command(f"pool job:{printed.strip()} second.nc") == "Wrote second.nc\n"
    twice = xpool.pool(xpool.pool(ocean(), **SMALL), **SMALL)
    assert_same_bits(xr.load_dataset(guarded.data / "second.nc").sst, twice.sst)
    assert command(line) == printed
    assert command(f"{line} --json") == guarded.job(printed.strip())
    assert command(f"{line} --overwrite --plan")["replaces"]


def test_a_retry_that_uploads_again_finds_its_job(command, guarded, client):
    ocean(seed=3).to_zarr("mine.zarr")
    blocker, before = client.submit(**LONG_JOB), uploads(guarded)
    line = "pool mine.zarr later.nc --upload --no-wait --idempotency-key"
    waiting = command(f"{line} night-2 --like job:{blocker.id}")
    assert command(f"{line} night-2 --like job:{blocker.id}") == waiting
    assert len(uploads(guarded) - before) == 1
    blocker.cancel()

    job = client.job(command(f"{line} night-3")).wait()
    assert command(f"{line} night-3").strip() == job.id
    command(f"jobs fetch {job.id} later.nc")
    assert_same_bits(xr.load_dataset("later.nc").sst, xpool.pool(ocean(seed=3), **SMALL).sst)
    for left in uploads(guarded) - before:
        client.delete_upload(left.name)


def test_jobs_are_found_and_deleted(command, client, guarded):
    kept = client.submit(source="sst.nc", name="kept\x1b[2J", **SMALL).wait()
    written = command("pool sst.nc named.nc --name written --json")["jobID"]
    _, row = map(str.split, command("jobs list --name 'kept\x1b[2J' --source sst.nc").splitlines())
    assert (row[0], row[-2]) == (kept.id, r"kept\x1b[2J")
    assert [job["jobID"] for job in command("jobs list --target named.nc --json")] == [written]
    assert command("jobs list --name written --source other.nc --json") == []
    assert ["name", "written"] in map(str.split, command(f"jobs show {written}").splitlines())
    for job in (kept.id, written):
        assert command(f"jobs delete {job} --json")["status"] == "dismissed"
    assert not (guarded.data / ".xpool/store/results" / kept.id).exists()
    assert (guarded.data / "named.nc").exists()


def test_a_job_outlives_its_command(guarded, client, tmp_path):
    ocean(times=200, rows=100).to_netcdf(tmp_path / "long.nc")
    line = "-m xpool pool long.nc out.zarr --window 1 --engine numpy --chunks time=1,lat=1 --upload"
    popen = {"cwd": tmp_path, "env": os.environ | {"XPOOL_TOKEN": TOKEN}, "stderr": subprocess.PIPE}
    before = uploads(guarded)
    with python(*line.split(), "--server", guarded.url, **popen) as process:
        [job] = until(lambda: client.jobs("running"))
        guarded.wait_for_blocks(job.id)
        process.send_signal(signal.SIGTERM)
        assert f"xpool jobs show {job.id}" in process.communicate(timeout=60)[1]
    assert (job.status, len(uploads(guarded) - before)) == ("running", 1)
    job.cancel()
    until(lambda: uploads(guarded) == before)
