"""Appending through the command line, as the manual shows it, and through the service."""

import json

import pytest

from tests.appending.nights import MONTHLY, assert_as_one_job, stamps, write_days
from tests.docs.pages import blocks, run_commands

pytestmark = pytest.mark.slow


def test_the_recipe_runs_night_after_night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (nightly,) = (code for _, code in blocks("docs/batch.md") if "--append" in code)
    # These files name their dimensions in short.
    nightly = nightly.replace("latitude", "lat").replace("longitude", "lon").strip()
    write_days(tmp_path / "era5", range(32))
    run_commands(nightly)
    source = write_days(tmp_path / "era5", [32])
    assert json.loads(run_commands(f"{nightly} --plan"))["append"] == {"kept": 1, "computed": 1}
    run_commands(nightly)
    assert_as_one_job(source, tmp_path / "monthly.zarr", tmp_path, engine="numba", **MONTHLY)


def test_the_service_appends_and_keeps_the_result_of_a_job_until_it_changes(service, tmp_path):
    data = service.data
    inputs = {"source": "nights/*.nc", "target": "nights.zarr", "engine": "numpy"}
    inputs |= {"append": "time", **MONTHLY}
    write_days(data / "nights", range(3))
    first = service.run(**inputs)
    before = stamps(data / "nights.zarr")
    service.run(**inputs)
    assert stamps(data / "nights.zarr") == before
    assert service.open(first).sizes["time"] == 1

    source = write_days(data / "nights", range(3, 33))
    assert service.open(service.run(**inputs)).sizes["time"] == 2
    assert service.http.get(f"/jobs/{first}/results").status_code == 410
    assert_as_one_job(source, data / "nights.zarr", tmp_path, **MONTHLY)
    refused = service.http.post("/jobs", json={"inputs": inputs | {"reduction": "max"}})
    assert refused.status_code == 409
