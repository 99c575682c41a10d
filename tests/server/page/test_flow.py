"""The page's whole flow, in Chromium, on a real service with a token and a path prefix."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect

import xpool
from tests.harness import LONG_JOB
from tests.samples import assert_same_bits, ocean
from tests.server.page.visitor import TOKEN


def test_from_sign_in_to_download(stranger, tmp_path):
    page = stranger.page
    stranger.sign_in("a guess")
    expect(page.get_by_role("alert")).to_contain_text("The token is wrong")
    stranger.sign_in()

    stranger.press("Browse…")
    stranger.press("more")
    page.get_by_role("button", name="mixed.nc").click()
    row = page.get_by_role("row", name="sst degC")
    expect(row).to_contain_text("time 3 lat 20 lon 36")
    expect(row).to_contain_text("float32")
    expect(page.get_by_role("row", name="zonal")).to_contain_text("Left out")
    expect(stranger.plan).to_contain_text("Left out 'zonal'")

    stranger.unfold("Performance")
    stranger.set(Window="2x3", Reduction="max", Engine="numpy")
    expect(stranger.plan).to_contain_text("3 \u00d7 10 \u00d7 12")
    stranger.run()
    expect(stranger.status).to_contain_text("Left out 'zonal'")
    expect(
        page.get_by_role("complementary").get_by_role("link", name="mixed.nc").first
    ).to_contain_text("Finished")

    expected = xpool.pool(ocean(), "max", window=(2, 3), engine="numpy").sst
    stranger.pictures.get_by_role("combobox").select_option("ice")
    assert stranger.picture("Result of ice").shape[:2] == (10, 12)
    stranger.field("time").press("End")
    expect(stranger.pictures).to_contain_text("2020-01-03")
    land = ocean().sst[2].isnull().to_numpy()
    np.testing.assert_array_equal(stranger.picture("Source of ice")[..., 3] == 0, land[::-1])
    expect(stranger.pictures.get_by_alt_text("Colour bar")).to_have_count(1)

    assert_same_bits(xr.load_dataset(stranger.download(tmp_path)).sst, expected)

    stranger.press("Sign out")
    expect(stranger.field("Token")).to_be_visible()
    assert page.request.get(f"{stranger.url}jobs").status == 401


@pytest.mark.slow
def test_watching_and_cancelling(visitor):
    visitor.choose(LONG_JOB["source"])
    visitor.unfold("Performance")
    visitor.set(Window="1", Engine="numpy", Block_size="time=1, lat=1")
    job = visitor.run(until="Running")
    assert job["inputs"] == LONG_JOB
    expect(visitor.status).to_contain_text(" left")
    expect(visitor.status).to_contain_text(re.compile(r"[1-9]\d* of 20000 blocks"))
    visitor.page.get_by_role("link", name="New job").click()
    # The row is drawn anew while the button is down.
    visitor.page.locator(f"[href='#job/{job['jobID']}']").click(delay=2000)
    visitor.press("Cancel")
    expect(visitor.status.get_by_role("status")).to_have_text("Stopped")
    assert visitor.service.job(job["jobID"])["status"] == "dismissed"


@pytest.mark.slow
def test_an_upload_is_pooled_and_removed(visitor, tmp_path):
    ocean(seed=4).to_netcdf(tmp_path / "my sea.nc")
    with visitor.page.expect_file_chooser() as chooser:
        visitor.press("Upload…")
    chooser.value.set_files(tmp_path / "my sea.nc")
    visitor.set(Format="netcdf")
    job = visitor.run()
    expect(visitor.page.get_by_role("heading", name="my sea.nc")).to_be_visible()
    pooled = xr.load_dataset(visitor.download(tmp_path))
    assert_same_bits(pooled.sst, xpool.pool(ocean(seed=4), window=2).sst)

    visitor.page.get_by_role("link", name="New job").click()
    visitor.press("Remove from the service")
    expect(visitor.field("Source")).to_be_empty()
    visitor.visit(job["jobID"])
    expect(visitor.pictures).to_contain_text("The source cannot be shown. The upload 'my sea.nc'")
    assert visitor.picture("Result of sst").shape[:2] == (10, 18)

    visitor.page.once("dialog", lambda dialog: dialog.accept())
    visitor.press("Delete result")
    expect(visitor.pictures).to_be_hidden()
    assert visitor.service.job(job["jobID"])["status"] == "dismissed"


@pytest.mark.slow
def test_a_gradient_from_an_earlier_result(visitor):
    earlier = visitor.service.run(source="sst.zarr", window=2)
    visitor.choose("sst.nc")
    visitor.page.get_by_role("radio", name="Gradient").check()
    expect(visitor.field("Gradient of the result")).to_have_attribute("aria-invalid", "true")
    visitor.page.get_by_role("button", name="Browse…").last.click()
    visitor.press("Results of jobs")
    visitor.page.get_by_role("dialog").get_by_role("button", name="sst.zarr: ").first.click()
    job = visitor.run()
    assert (job["processID"], job["inputs"]["grad"]) == ("backward", f"job:{earlier}")
    assert visitor.picture("Gradient of sst").shape[:2] == (20, 36)
    expect(visitor.pictures.get_by_alt_text("Colour bar")).to_have_count(2)


@pytest.mark.slow
def test_a_pyramid_and_its_levels(visitor):
    visitor.choose("sst.nc")
    visitor.page.get_by_role("radio", name="Pyramid").check()
    expect(visitor.field("Window")).to_have_count(0)
    visitor.set(Levels="3")
    assert visitor.run()["inputs"] == {"source": "sst.nc", "levels": 3}
    assert visitor.picture("Level 2 of sst").shape[:2] == (5, 9)
    visitor.pictures.get_by_role("combobox", name="Level").select_option("1")
    assert visitor.picture("Level 1 of sst").shape[:2] == (10, 18)


@pytest.mark.slow
def test_a_failed_job_is_corrected(visitor):
    visitor.choose("more/mixed.nc")
    visitor.field("ice").uncheck()
    visitor.unfold("Missing data and weights")
    visitor.set(Weights="ice")
    failed = visitor.run(until="Failed")
    expect(visitor.status.get_by_role("alert")).to_have_text(failed["message"])
    visitor.page.reload()
    visitor.press("Edit as new job")
    visitor.unfold("Missing data and weights")
    expect(visitor.field("Weights")).to_have_value("ice")
    visitor.set(Weights="area")
    assert visitor.run()["inputs"] == failed["inputs"] | {"weights": "area"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_command_submits_the_same_job(visitor):
    name = "it's $HOME `here`.nc"
    shutil.copy(visitor.service.data / "sst.nc", visitor.service.data / name)
    visitor.choose(name)
    visitor.set(Window="3", Stride="2")
    visitor.unfold("The same with curl")
    command = visitor.plan.locator("pre").inner_text()
    assert TOKEN not in command
    environment = {"PATH": os.environ["PATH"], "XPOOL_TOKEN": TOKEN}
    subprocess.run(command, shell=True, check=True, env=environment, capture_output=True)
    (job,) = visitor.service.http.get("/jobs?limit=1").json()["jobs"]
    assert job["inputs"] == {"source": name, "window": 3, "stride": 2}


@pytest.mark.slow
def test_a_jobs_name_is_shown_as_text(visitor):
    name = "<b>Night</b> & day"
    visitor.visit(visitor.service.run(source="sst.nc", window=2, engine="numpy", name=name))
    expect(visitor.page.get_by_role("heading", name=name)).to_be_visible()
    expect(visitor.page.get_by_role("link", name=name)).to_contain_text("sst.nc: 2")


@pytest.mark.slow
def test_a_lost_answer_makes_no_second_job(visitor):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    before = len(visitor.service.http.get("/jobs").json()["jobs"])
    visitor.choose("sst.nc")
    visitor.page.route("**/jobs", lose_the_answer, times=1)
    expect(visitor.plan).to_contain_text("Blocks")
    visitor.press("Run job")
    expect(visitor.plan).to_contain_text("The job may not have started")
    visitor.press("Run job")
    expect(visitor.status).to_contain_text("Finished")
    assert len(visitor.service.http.get("/jobs").json()["jobs"]) == before + 1


@pytest.mark.slow
def test_watching_goes_on_after_a_break_and_a_new_sign_in(visitor):
    job_id = visitor.service.submit(**LONG_JOB)
    visitor.page.route("**/events", lambda route: route.abort(), times=1)
    visitor.visit(job_id)
    expect(visitor.status).to_contain_text("Running")
    visitor.page.context.clear_cookies()
    visitor.sign_in()
    visitor.service.http.post(f"/jobs/{job_id}/cancel").raise_for_status()
    expect(visitor.status).to_contain_text("Stopped")


@pytest.mark.slow
def test_without_a_token_there_is_no_sign_in(browser, service):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(service.url)
        expect(page.get_by_role("heading", name="New job")).to_be_visible()
        expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
        page.get_by_role("button", name="Browse…").click()
        expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_count(2)


@pytest.fixture
def days(guarded):
    (folder := guarded.data / "days").mkdir(exist_ok=True)
    for day in range(3):
        sea = ocean().isel(time=[day])
        xr.Dataset({"land": ocean().sst[0].isnull().drop_vars("time"), "sst": sea.sst}).to_netcdf(
            folder / f"{day}.nc"
        )


@pytest.mark.slow
def test_a_result_for_each_file_is_planned_and_listed(visitor, days):
    visitor.choose("days/*.nc")
    visitor.unfold("Output")
    visitor.set(Target="each/{stem}.nc")
    visitor.field("Leave out a file whose result exists").check()
    expect(visitor.plan).to_contain_text("3, each with its own result")
    visitor.run()
    expect(visitor.page.get_by_role("heading", level=1)).to_have_text("days/*.nc")
    visitor.unfold("Results (3)")
    expect(visitor.status.get_by_text("each/2.nc")).to_be_visible()
    visitor.press("Edit as new job")
    expect(visitor.plan).to_contain_text("every result exists")


@pytest.mark.slow
def test_appending_a_file_is_planned_and_shown(visitor, days):
    inputs = {"window": "1D", "target": "grown.zarr", "append": "time", "engine": "numpy"}
    visitor.visit(visitor.service.run(source=["days/0.nc", "days/1.nc"], **inputs))
    visitor.press("Edit as new job")
    visitor.choose("days/2.nc")
    expect(visitor.plan).to_contain_text("(keeps 2 steps, and gets 1)")
    visitor.run()
    expect(visitor.pictures).to_contain_text("only a part of what the target was made from")
    assert visitor.picture("Result of sst").shape[:2] == (20, 36)
    visitor.page.get_by_role("link", name="New job").click()
    expect(visitor.plan).to_contain_text("Kept by the service")
