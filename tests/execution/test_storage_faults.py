"""A full disk, and S3 as it works and as it fails."""

import io
import subprocess
import zipfile

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.execution.parts import SLOW_JOB, SLOW_SOURCE, SMALL_JOB, STEPS, assert_undisturbed, relay
from tests.harness import refusal, serving, until
from tests.running import load
from tests.s3 import SECRET
from tests.samples import assert_same_bits, ocean
from xpool.formats.zarr.reader import store_at
from xpool.storage import open_store

POOLED = xpool.pool(ocean(), window=2, engine="numpy").sst


@pytest.fixture
def small_disk(data):
    folder = data / "small"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", folder]).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
def test_a_full_disk_fails_its_job_after_a_few_tries_and_is_freed(data, small_disk):
    noise = np.random.default_rng(0).random((8, 200, 200))
    xr.Dataset({"a": (("t", "y", "x"), noise)}).to_zarr(data / "noise.zarr")
    inputs = {"source": "noise.zarr", "window": 1, "engine": "numpy", "chunks": {"t": 1}}
    with serving(data, "--workers", 1, "--max-jobs", 1) as service:
        job = service.submit(**inputs, target="small/out.zarr")
        until(lambda: "Trying again" in service.job(job)["message"])
        service.run(**SMALL_JOB)
        ended = service.wait(job)
        assert (ended["status"], ended["message"][:17]) == ("failed", "The disk is full.")
        until(lambda: not list(small_disk.iterdir()))

        (small_disk / "other").write_bytes(bytes(1_000_000))
        job = service.submit(**inputs | {"window": 2, "dtype": "float32"}, target="small/out.nc")
        until(lambda: "The disk is full" in service.job(job)["message"])
        (small_disk / "other").unlink()
        assert service.wait(job)["status"] == "successful"


@pytest.mark.slow
def test_a_full_state_disk_refuses_new_jobs_and_loses_none(data, small_disk, blocks):
    flags = ("--workers", 1, "--state", small_disk, "--store", data / "store")
    with serving(data, *flags, stderr=subprocess.DEVNULL) as service:
        done, job = service.run(**SMALL_JOB), service.submit(**SLOW_JOB)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "other").write_bytes(bytes(2**20))
        assert "Free space" in refusal(service.post(**SMALL_JOB), 503)
        assert service.http.delete(f"/jobs/{done}").json()["status"] == "dismissed"
        until(lambda: len(blocks()) >= STEPS)
        (small_disk / "other").unlink()
        assert service.wait(job)["status"] == "successful"
        assert_undisturbed(service.open(job))


@pytest.mark.slow
def test_a_service_with_its_data_and_store_on_s3(data, s3):
    ocean().to_zarr(store_at(s3 / "data/sst.zarr", read_only=False))
    (s3 / "secret.nc").write_bytes((data / "sst.nc").read_bytes())
    flags = ("--workers", 1, "--data", s3 / "data", "--store", s3 / "data/store")
    with serving(data, *flags) as service:
        options, http = {"window": 2, "engine": "numpy"}, service.http
        for outside in (
            f"{s3}/secret.nc",
            f"{s3}/data-2/a.nc",
            "store/results",
            str(data / "sst.nc"),
        ):
            refusal(service.post(source=outside, **options), 403)
        refusal(service.post(source="../secret.nc", **options), 422)

        service.run(source="sst.zarr", target=f"{s3}/data/out.zarr", **options)
        assert_same_bits(load(s3 / "data/out.zarr").sst, POOLED)

        upload = http.post("/uploads", content=(data / "sst.nc").read_bytes()).json()["source"]
        refusal(http.post("/uploads", content=b""), 422)
        kept = service.run(source=upload, **options)
        assert_same_bits(service.open(kept).sst, POOLED)
        archive = zipfile.ZipFile(io.BytesIO(http.get(f"{service.href(kept)}.zip").content))
        archive.extractall(data / "copy.zarr")
        assert_same_bits(load(data / "copy.zarr").sst, POOLED)

        file = service.run(source=f"job:{kept}", window=1, engine="numpy", format="netcdf")
        whole = http.get(service.href(file)).content
        assert_same_bits(xr.load_dataset(whole, engine="netcdf4").sst, POOLED)
        for wish, part in {"10-19": whole[10:20], "-5": whole[-5:], "7-": whole[7:]}.items():
            answer = http.get(service.href(file), headers={"Range": f"bytes={wish}"})
            assert (answer.status_code, answer.content) == (206, part)

        for route in (f"/jobs/{kept}", f"/jobs/{file}", f"/uploads/{upload}"):
            http.delete(route).raise_for_status()
        until(lambda: not list(open_store(s3 / "data/store").files()))


@pytest.mark.slow
def test_an_s3_outage_is_waited_out_or_ends_the_job_and_others_go_on(data, blocks, s3, s3_endpoint):
    SLOW_SOURCE.to_zarr(store_at(s3 / "slow.zarr", read_only=False))
    inputs = SLOW_JOB | {"source": f"{s3}/slow.zarr"}
    flags = ("--workers", 1, "--max-jobs", 1, "--max-retries", 2, "--data", ".", "--data", s3)
    with (
        relay(s3_endpoint) as link,
        (data / "log").open("w") as log,
        serving(data, *flags, variables={"AWS_ENDPOINT_URL": link.url}, stderr=log) as service,
    ):
        job = service.submit(**inputs, target=f"{s3}/out.zarr")
        until(lambda: len(blocks()) >= 10)
        link.is_up = False
        until(lambda: "out of reach" in service.job(job)["message"])
        link.is_up = True
        assert service.wait(job)["status"] == "successful"
        assert_undisturbed(load(s3 / "out.zarr"))
        assert len(blocks()) <= STEPS + 6

        before = len(blocks())
        job = service.submit(**inputs, target=f"{s3}/lost.zarr")
        until(lambda: len(blocks()) > before)
        link.is_up = False
        service.run(**SMALL_JOB)
        assert "out of reach" in refusal(service.post(**inputs), 503)
        ended = service.wait(job)
        assert (ended["status"], "out of reach" in ended["message"]) == ("failed", True)
        link.is_up = True
        until(
            lambda: (
                {key.split("/")[0] for key in open_store(s3).files()} == {"slow.zarr", "out.zarr"}
            )
        )
    assert SECRET not in (data / "log").read_text()
