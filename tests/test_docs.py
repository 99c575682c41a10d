"""The examples in the docs run as they are written."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio

from tests.harness import serving

ROOT = Path(__file__).parents[1]
URL = "http://127.0.0.1:8000"


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run(language, code, names):
    if language == "python":
        exec(code, names)
        return
    for words in map(shlex.split, code.splitlines()):
        assert words[0].endswith("xpool")
        subprocess.run([sys.executable, "-m", "xpool", *words[1:]], check=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    sst = runpy.run_path(str(ROOT / "examples/write_sst.py"))["made_up_sst"]()
    sst.to_netcdf("sst.nc")
    sst.to_netcdf("data/sst.nc")
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 500000, 0, -30, 6000000)}
    with rasterio.open(
        "cover.tif", "w", "GTiff", 50, 42, 1, dtype="uint8", nodata=0, **grid
    ) as cover:
        cover.write(np.random.default_rng(0).integers(0, 40, (1, 42, 50), "uint8"))
        cover.write_colormap(1, {code: (code, 99, 0, 255) for code in range(40)})
    return tmp_path


@pytest.mark.parametrize(
    "page",
    [
        "docs/python.md",
        "docs/kernels.md",
        pytest.param("docs/recipes.md", marks=pytest.mark.slow),
        pytest.param("docs/windows.md", marks=pytest.mark.slow),
        pytest.param("docs/grids.md", marks=pytest.mark.slow),
        pytest.param("docs/pyramids.md", marks=pytest.mark.slow),
        pytest.param("docs/microscopy.md", marks=pytest.mark.slow),
        pytest.param("docs/statistics.md", marks=pytest.mark.slow),
        pytest.param("docs/subsets.md", marks=pytest.mark.slow),
    ],
)
def test_page(page):
    names = {}
    assert blocks(page)
    for language, code in blocks(page):
        if URL not in code:
            run(language, code, names)


def test_readme_and_client(folder):
    _, (_, curl), *examples = blocks("README.md")
    examples += [block for block in blocks("docs/python.md") if URL in block[1]]
    words = shlex.split(curl.replace("\\\n", ""))
    with serving(folder / "data", "--workers", 1) as service:
        for language, code in examples:
            run(language, code.replace(URL, service.url), {})
        path = words[1].removeprefix(URL)
        job = service.http.post(path, headers=[words[3].split(": ")], content=words[5]).json()
        assert service.wait(job["jobID"])["status"] == "successful"
        assert service.open(job["jobID"]).sst.shape == (4, 72, 144)
