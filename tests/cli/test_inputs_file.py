"""--inputs, --dry-run and --memory-limit."""

import json

import pytest
import xarray as xr
from typer.testing import CliRunner

import xpool
from tests.samples import assert_same_bits, ocean
from xpool.cli import make_app

OPTIONS = {"window": {"lat": 2, "lon": 3}, "reduction": "max", "engine": "numpy"}
INPUTS = {"source": "sst.nc", "target": "out.nc", **OPTIONS}


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ocean().to_netcdf("sst.nc")


def pool(line, saved=None):
    stdin = saved if isinstance(saved, bytes) else json.dumps(saved)
    return CliRunner().invoke(make_app("pool"), ["pool", *line.split()], stdin)


@pytest.mark.parametrize(
    "saved",
    [
        INPUTS,
        {"process": "pool", "inputs": INPUTS},
        {"jobID": "1f", "processID": "pool", "status": "failed", "inputs": INPUTS},
        json.dumps(INPUTS, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(INPUTS).encode("utf-16"),
    ],
)
def test_the_inputs_alone(saved):
    assert pool("--inputs -", saved).stdout == "Wrote out.nc\n"
    assert_same_bits(xr.load_dataset("out.nc").sst, xpool.pool(ocean(), **OPTIONS).sst)


def test_flags_and_paths_override_them(tmp_path):
    (tmp_path / "job.json").write_text(json.dumps(INPUTS | {"source": "absent.nc"}))
    assert pool("sst.nc low.nc --inputs job.json --reduction min").exit_code == 0
    expected = xpool.pool(ocean(), **OPTIONS | {"reduction": "min"})
    assert_same_bits(xr.load_dataset("low.nc").sst, expected.sst)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b'{"window": 2,}', "not valid JSON (Expecting property name"),
        (b'{"window": 2, "window": 3}', "'window'"),
        ([2], "must hold a JSON object"),
        ({"process": "pyramid", "inputs": {}}, "is for the process 'pyramid'"),
        ({"windw": 2}, "Unknown name 'windw'"),
    ],
)
def test_bad_inputs(saved, cause):
    error = pool("sst.nc out.nc --inputs -", saved).exception
    assert isinstance(error, xpool.PoolingError)
    assert cause in str(error)


@pytest.mark.parametrize(
    ("line", "saved"), [("sst.nc --inputs -", INPUTS), ("--inputs -", OPTIONS), ("--window 2", {})]
)
def test_paths_are_given_all_or_not_at_all(line, saved):
    result = pool(line, saved)
    assert result.exit_code == 2
    assert "Give SOURCE TARGET" in result.stderr


def test_a_dry_run_lists_the_files_though_the_target_exists(tmp_path):
    for day in range(2):
        ocean().isel(time=[day]).to_netcdf(f"day{day}.nc")
    assert pool("day*.nc all.zarr --window 2 --engine numpy").exit_code == 0
    plan = json.loads(pool("day*.nc all.zarr --window 2 --dry-run").stdout)
    assert plan["files"] == [f"{tmp_path}/day{day}.nc" for day in range(2)]
    assert plan["replaces"]
    assert "all.zarr exists" in plan["warnings"][0]


def test_a_memory_limit_makes_the_blocks_smaller():
    large = xr.Dataset({"a": (("y", "x"), xr.DataArray(0.0).expand_dims(y=4000, x=4000).data)})
    large.to_zarr("large.zarr", encoding={"a": {"chunks": (500, 500)}})

    def memory(flags):
        plan = pool(f"large.zarr out.zarr --window 3 --stride 1 --workers 1 --plan {flags}").stdout
        return json.loads(plan)["variables"]["a"]["memory_per_block"]

    assert memory("--memory-limit 256MiB") <= 2**25 < memory("")


@pytest.mark.parametrize("size", ["8", "lots", "1,5GB"])
def test_a_memory_limit_needs_its_unit(size):
    error = pool(f"sst.nc out.nc --window 2 --memory-limit {size}").exception
    assert "with its unit" in str(error)
