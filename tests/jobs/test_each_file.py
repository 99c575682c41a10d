"""Jobs with one result for each source file, in the service."""

import json
import os
import subprocess
import sys

import pytest
import xarray as xr

import xpool
from tests.execution.parts import kill
from tests.harness import refusal, serving, until
from tests.samples import assert_same_bits, leftovers, ocean

pytestmark = pytest.mark.slow


JOB = {"source": "days/*.nc", "window": 2, "engine": "numpy"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for name in ("days", "bad", "many"):
        (root / name).mkdir()
    for day in range(3):
        ocean(seed=day).to_netcdf(root / f"days/day{day}.nc")
    for day in range(150):
        os.link(root / "days/day1.nc", root / f"many/{day}.nc")
    (root / "bad/broken.nc").write_bytes(b"no NetCDF")
    return root


@pytest.fixture(scope="module")
def service(root, tmp_path_factory):
    with serving(root, "--workers", 1, "--state", tmp_path_factory.mktemp("state")) as started:
        yield started


def assert_pooled(path, seed):
    expected = xpool.pool(ocean(seed=seed), window=2, engine="numpy")
    assert_same_bits(xr.load_dataset(path).sst, expected.sst)


def test_the_results_are_listed_and_the_key_holds_while_they_last(service, root):
    earlier = service.run(**JOB | {"source": "days/day0.nc", "target": "one/day0.nc", "window": 4})
    with xpool.Client(service.url) as client:
        inputs = JOB | {"target": "one/{name}", "overwrite": True, "idempotency_key": "night"}
        job = client.submit("pool", **inputs).wait()
        assert job.message == "Files: 3 written."
        assert service.http.get(service.href(job.id)).json()["files"] == job.files()
        for day, file in enumerate(job.files()):
            assert file["source"] == f"{root}/days/day{day}.nc"
            assert_pooled(file["target"], day)
        for use in (job.open, lambda: job.download(root / "copy.nc")):
            with pytest.raises(xpool.PoolingError, match="a result for each file"):
                use()
        assert "by a glob" in refusal(service.post(source=f"job:{job.id}", window=2), 422)
        refusal(service.http.get(f"/jobs/{earlier}/results"), 410)
        assert client.submit("pool", **inputs).id == job.id
        (root / "one/day2.nc").unlink()
        assert client.submit("pool", **inputs).wait().id != job.id


def test_workers_read_an_upload_and_stay_in_the_roots(service, root, tmp_path):
    weights = abs(ocean().sst[0].fillna(0).drop_vars("time"))
    with xpool.Client(service.url) as client:
        service.run(**JOB, target="two/{name}", weights={"source": client.upload(weights)})
    expected = xpool.pool(ocean(seed=2), window=2, weights=weights, engine="numpy")
    assert_same_bits(xr.load_dataset(root / "two/day2.nc").sst, expected.sst)
    (root / "three").mkdir()
    (root / "three/day1").symlink_to(tmp_path)
    assert "outside the data roots" in refusal(service.post(**JOB, target="three/{stem}/a.nc"), 403)


def test_refusals_at_submission(service):
    assert "'ice'" in refusal(service.post(**JOB, target="four/{name}", variables="ice"), 422)
    service.run(**JOB, target="four/{name}")
    assert "skip_existing" in refusal(service.post(**JOB, target="four/{name}"), 409)
    refusal(service.post("/plans", **JOB, target="four/{name}"), 409)
    line = "-m xpool pool days/*.nc four/{name} --window 2 --dry-run --server"
    plan = json.loads(subprocess.check_output([sys.executable, *line.split(), service.url]))
    assert "exists" in plan["warnings"][0]
    assert (len(plan["targets"]), plan["replaces"]) == (3, True)


def test_the_command_names_the_files_that_failed(service, root):
    line = "pool bad/*.nc days/*.nc five/{name} --window 2 --engine numpy --keep-going --json"
    command = [sys.executable, "-m", "xpool", *line.split(), "--server", service.url]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1
    assert f"{root}/bad/broken.nc: " in ended.stderr
    statuses = [one["status"] for one in json.loads(ended.stdout)["files"]]
    assert statuses == ["failed", "written", "written", "written"]


def test_a_cancelled_job_keeps_whole_results_and_nothing_else(service, root):
    job = service.submit(**JOB | {"source": "many/*.nc", "target": "six/{name}"})
    until((root / "six/2.nc").exists)
    assert service.http.post(f"/jobs/{job}/cancel").json()["status"] == "dismissed"
    until(lambda: not leftovers(root / "six"))
    written = [*(root / "six").glob("*.nc")]
    assert 3 <= len(written) < 150
    for path in written:
        assert_pooled(path, 1)


def test_a_job_outlives_its_service(root, tmp_path):
    flags = "--workers", 2, "--state", tmp_path
    with serving(root, *flags) as first:
        job = first.submit(**JOB | {"source": "many/*.nc", "target": "seven/{name}"})
        until((root / "seven/9.nc").exists)
        kill(first.process)
    before = (root / "seven/9.nc").stat()
    with serving(root, *flags) as second:
        assert second.wait(job)["message"] == "Files: 150 written."
        until(lambda: not leftovers(root / "seven"))
    assert os.path.samestat(before, (root / "seven/9.nc").stat())
    for day in range(150):
        assert_pooled(root / f"seven/{day}.nc", 1)
