"""The manual's examples run as they are written, and give what the text says."""

import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.docs.pages import PAGES, ROOT, blocks, run_commands
from tests.harness import serving

pytestmark = pytest.mark.slow
URL = "http://127.0.0.1:8000"
# What the text states or implies: a result, its variable and that one's shape.
SHAPES = {
    "README.md": [("era5-daily.zarr", "t2m", (3, 28, 50)), ("scene-300m.tif", "data", (3, 60, 60))],
    "docs/climate.md": [
        ("extremes.nc", "t2m_max", (3, 79, 145)),
        ("seasons.nc", "sst", (5, 180, 360)),
        ("coarse.nc", "sst", (12, 72, 144)),
        ("nino34.nc", "sst", (12, 1, 1)),
        ("trailing.nc", "sst", (12, 180, 360)),
        ("smooth.nc", "sst", (12, 180, 360)),
        ("cycle.nc", "t2m", (24, 79, 145)),
    ],
    "docs/earth-observation.md": [
        ("100m.tif", "data", (3, 180, 180)),
        ("heights.tif", "data", (2, 60, 60)),
        ("shares.tif", "data", (4, 60, 60)),
        ("composite.tif", "data", (3, 600, 600)),
        ("relief.tif", "data", (1, 600, 600)),
    ],
    "docs/microscopy.md": [
        ("cubes.zarr", "data", (2, 16, 64, 64)),
        ("projection.tif", "data", (2, 256, 256)),
    ],
    "docs/machine-learning.md": [
        ("small.npy", "data", (8, 3, 32, 32)),
        ("moments.nc", "data_std", (1, 3, 1, 1)),
        ("gradient.npy", "data", (8, 3, 96, 96)),
    ],
    "docs/windows.md": [("peaks.nc", "sst", (4, 1, 1))],
}


def examples(page, *, on_service):
    """tests/deploy has the deployment page's, and tests/kernels/test_torch.py the layer's."""
    return [
        (language, code)
        for language, code in blocks(page)
        if language in ("sh", "python") and page != "docs/deployment.md"
        if (URL in code) == on_service and "import torch" not in code
    ]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    subprocess.run([sys.executable, ROOT / "examples/write_samples.py", folder], check=True)
    return folder


@pytest.fixture(autouse=True)
def folder(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "data"))
    return tmp_path / "data"


@pytest.mark.parametrize("page", [one for one in PAGES if examples(one, on_service=False)])
def test_page(page):
    names = {}
    for language, code in examples(page, on_service=False):
        if language == "python":
            exec(code, names)
        else:
            run_commands(code)
    for result, variable, shape in SHAPES.get(page, ()):
        assert xpool.open(result)[variable].shape == shape, result


def test_examples_that_need_a_service(folder):
    with serving(folder, "--workers", 1) as service:
        for language, code in (one for page in PAGES for one in examples(page, on_service=True)):
            if language == "python":
                exec(code.replace(URL, service.url), {})
                continue
            _, url, _, header, _, body = shlex.split(code.replace("\\\n", ""))
            job = service.http.post(
                url.removeprefix(URL), headers=[header.split(": ")], content=body
            )
            assert service.wait(job.json()["jobID"])["status"] == "successful"


def test_the_valid_areas_keep_the_global_mean():
    run_commands(
        "xpool pool sst.nc coarse.nc --resolution 2.5 --weights area --reduction mean,count"
    )
    fine, coarse = xr.load_dataset("sst.nc").sst, xr.load_dataset("coarse.nc")
    before = fine.weighted(np.cos(np.radians(fine.lat))).mean(("lat", "lon"))
    after = coarse.sst_mean.weighted(coarse.sst_count).mean(("lat", "lon"))
    np.testing.assert_allclose(after, before, rtol=1e-5)


def test_a_dilation_gives_the_daily_cycle():
    t2m = xpool.open("era5/*.nc").t2m.load()
    cycle = xpool.pool(t2m, window={"time": 3}, dilation=24, stride=1)
    np.testing.assert_allclose(cycle, t2m.groupby("time.hour").mean(), rtol=1e-6)
