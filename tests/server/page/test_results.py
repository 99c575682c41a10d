"""A finished job's pictures, plots and downloads."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect

import xpool
from tests.execution.parts import free_port, scheduler, worker
from tests.harness import refusal, serving, until
from tests.samples import assert_same_bits, ocean
from tests.server.page.visitor import PREFIX, TOKEN, Visitor

pytestmark = pytest.mark.slow


JOB = {"source": "sst.nc", "window": 2, "engine": "numpy"}
POOLED = xpool.pool(ocean(), window=2, engine="numpy").sst


def see(visitor, **inputs):
    visitor.visit(visitor.service.run(**JOB | inputs))


def opened_as_the_page_says(visitor, folder):
    """The main download's name, and what the page's lines of Python make of it."""
    name = visitor.download(folder).name
    visitor.unfold("Open the download in Python")
    names = {}
    with chdir(folder):
        exec(visitor.status.locator("pre").inner_text(), names)
    return name, names["result"]


def test_pictures_and_downloads_come_while_every_worker_is_busy(browser, data, folder, tmp_path):
    ocean(times=8).rename(sst="held").to_zarr(data / "held.zarr")
    (folder / "data").mkdir()
    (folder / "data" / "far.nc").write_bytes((data / "sst.nc").read_bytes())
    (held := tmp_path / "held").mkdir()
    variables = {
        "XPOOL_DATA": f".:{folder}/data",
        "HELD_BLOCKS": str(held),
        "DASK_DISTRIBUTED__WORKER__PRELOAD": json.dumps([f"{Path(__file__).parent}/holding.py"]),
    }
    flags = ("--workers", 2, "--store", folder / "store", "--root-path", PREFIX)
    with (
        serving(data, *flags, token=TOKEN, variables=variables) as service,
        browser.new_context() as context,
    ):
        finished = service.run(**JOB | {"source": f"{folder}/data/far.nc"})
        busy = service.submit(**JOB | {"source": "held.zarr", "chunks": {"time": 1}})
        until(lambda: len([*held.iterdir()]) == 2)
        visitor = Visitor(context.new_page(), service)
        visitor.sign_in()
        visitor.visit(finished)
        expect(visitor.pictures.get_by_alt_text("Result of sst")).to_be_visible()
        name, result = opened_as_the_page_says(visitor, tmp_path)
        assert name == "far-pooled.nc"
        assert_same_bits(result.sst, POOLED)
        assert (service.job(busy)["progress"], visitor.complaints) == (0, [])
        held.rename(tmp_path / "released")
        assert service.wait(busy)["status"] == "successful"


def test_pictures_pass_a_scheduler_without_xpool_and_say_what_a_worker_lacks(data):
    port, without_xpool = free_port(), ("--preload", "import sys; sys.modules['xpool'] = None")
    with (
        scheduler(port, *without_xpool),
        serving(data, "--scheduler", f"tcp://127.0.0.1:{port}") as service,
    ):
        with worker(port):
            job = service.run(**JOB)
            assert service.http.get(f"/jobs/{job}/preview").json()["result"]["shape"] == [10, 18]
        until(lambda: not service.http.get("/ready").is_success)
        assert "No Dask worker" in refusal(service.http.get(f"/jobs/{job}/preview"), 503)
        (download,) = service.http.get(f"/jobs/{job}/downloads").json()["downloads"]
        assert download["name"] == "sst-pooled.zarr.zip"
        with worker(port, *without_xpool):
            until(lambda: service.http.get("/ready").is_success)
            assert "cannot import xpool" in refusal(service.http.get(f"/jobs/{job}/preview"), 422)


def test_the_slider_follows_a_level_that_has_fewer_slices(visitor):
    volume = xr.Dataset({"v": (("z", "y", "x"), np.ones((8, 8, 8)))})
    volume.to_netcdf(visitor.service.data / "more" / "volume.nc")
    inputs = {"source": "more/volume.nc", "dims": ["z", "y", "x"], "levels": 2, "engine": "numpy"}
    visitor.visit(visitor.service.run(process="pyramid", **inputs))
    levels = visitor.pictures.get_by_role("combobox", name="Level")
    levels.select_option("0")
    expect(visitor.field("z")).to_have_attribute("max", "7")
    visitor.field("z").press("End")
    levels.select_option("1")
    expect(visitor.field("z")).to_have_attribute("max", "3")
    expect(visitor.field("z")).to_have_value("0")


def test_the_slider_and_the_picture_agree_after_a_quick_change_and_back(visitor):
    see(visitor, source="more/mixed.nc", variables=["sst", "ice"])
    visitor.field("time").press("End")
    expect(visitor.pictures).to_contain_text("2020-01-03")
    waiting = []
    visitor.page.route("**/preview?variable=ice", lambda route: waiting.append(route))
    menu = visitor.pictures.get_by_role("combobox")
    menu.select_option("ice")
    menu.select_option("sst")
    until(lambda: menu.input_value() and waiting)
    waiting[0].continue_()
    expect(visitor.pictures).to_contain_text("2020-01-01")
    assert visitor.field("time").input_value() == "0"
    land = ocean().sst[0].isnull().to_numpy()
    np.testing.assert_array_equal(visitor.picture("Source of sst")[..., 3] == 0, land[::-1])


def test_classes_have_swatches(visitor):
    flags = {"flag_values": np.int8([1, 2, 3]), "flag_meanings": "open_water <b>ice</b> rock"}
    cover = xr.Dataset({"cover": (("y", "x"), np.int8([[1, 1, 2, 2]] * 4), flags)})
    cover.to_netcdf(visitor.service.data / "more" / "cover.nc")
    see(visitor, source="more/cover.nc")
    swatches = visitor.pictures.get_by_role("list", name="Classes").get_by_role("listitem")
    expect(swatches).to_have_text(["1 open water", "2 <b>ice</b>", "Missing"])
    red, green, blue, _ = visitor.picture("Result of cover")[0, 1]
    expect(swatches.nth(1).locator("i")).to_have_css(
        "background-color", f"rgb({red}, {green}, {blue})"
    )
    expect(visitor.pictures.get_by_alt_text("Colour bar")).to_have_count(0)


def test_a_time_series_is_a_line_with_gaps(visitor):
    sea = ocean(times=7)
    sea.sst[[2, 5]] = np.nan
    sea.to_netcdf(visitor.service.data / "more" / "gaps.nc")
    see(visitor, source="more/gaps.nc", window="all")
    plot = visitor.pictures.get_by_role("img", name="Result of sst along time")
    for words in ("2020-01-01", "2020-01-07", "time", "sst (degC)"):
        expect(plot).to_contain_text(words)
    assert plot.locator(".line").get_attribute("d").count("M") == 3
    visitor.field("time").press("End")
    expect(plot.locator(".mark")).to_have_attribute("x1", "100%")


def test_a_zonal_mean_is_a_line_along_latitude(visitor):
    see(visitor, window=[1, 36])
    plot = visitor.pictures.get_by_role("img", name="Result of sst along lat")
    expect(plot.locator(".across text")).to_have_text(["\N{MINUS SIGN}50", "0", "50"])
    assert plot.locator(".line").get_attribute("d").count("L") == 19


@pytest.mark.parametrize(
    ("inputs", "name", "cells"),
    [
        ({}, "sst-pooled.nc", lambda result: result.sst),
        ({"format": "netcdf"}, "sst-pooled.nc", lambda result: result.sst),
        ({"format": "geotiff"}, "sst-pooled.tif", lambda result: result),
        ({"format": "npy"}, "sst-pooled.npy", lambda result: result),
        ({"target": "more/l'été [1].zarr"}, "l'été [1].nc", lambda result: result.sst),
        ({"levels": 2}, "sst-pyramid.zarr.zip", lambda result: result["1"].sst),
        ({"levels": 2, "format": "ome-zarr"}, "sst-pyramid.zarr.zip", lambda result: result["1"]),
    ],
)
def test_the_download_opens_as_it_is(visitor, tmp_path, inputs, name, cells):
    how = {"process": "pyramid"} if "levels" in inputs else {"window": 2}
    visitor.visit(visitor.service.run(source="sst.nc", engine="numpy", **how, **inputs))
    saved, result = opened_as_the_page_says(visitor, tmp_path)
    assert saved == name
    with chdir(tmp_path):
        np.testing.assert_allclose(cells(result)[:], POOLED, rtol=1e-6)


def test_the_store_itself_is_offered_too(visitor, tmp_path):
    see(visitor)
    with visitor.page.expect_download() as started:
        visitor.page.get_by_role("link", name="Zarr as a zip").click()
    assert started.value.suggested_filename == "sst-pooled.zarr.zip"
    assert_same_bits(xr.open_zarr(f"zip::{started.value.path()}").sst.load(), POOLED)
