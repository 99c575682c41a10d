"""Choosing data on the page, in Chromium: the picker, the table, and files that change."""

import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect

import xpool
from tests.harness import serving
from tests.samples import assert_same_bits, ocean
from tests.server.page.visitor import PREFIX, TOKEN, Visitor

pytestmark = pytest.mark.slow


def test_each_grid_of_a_staggered_model_can_be_pooled_and_ticks_stay(visitor):
    rho, u = (("eta_rho", "xi_rho"), np.ones((8, 12))), (("eta_u", "xi_u"), np.ones((8, 11)))
    model = xr.Dataset({"temp": rho, "salt": rho, "u": u, "ubar": u, "hc": 5.0})
    model.to_netcdf(visitor.service.data / "roms.nc")
    visitor.choose("roms.nc")
    visitor.field("salt").uncheck()
    visitor.field("hc").uncheck()
    visitor.set(Rows="eta_u")
    expect(visitor.field("Columns")).to_have_value("xi_u")
    expect(visitor.plan).to_contain_text("u mean4 \u00d7 5")
    expect(visitor.field("hc")).not_to_be_checked()
    assert visitor.sent()["variables"] == ["u", "ubar"]
    visitor.set(Columns="xi_rho")
    expect(visitor.plan).to_contain_text("temp mean4 \u00d7 6")
    expect(visitor.field("salt")).not_to_be_checked()
    assert visitor.run()["inputs"]["variables"] == ["temp"]


def test_the_table_follows_the_window_whatever_is_ticked_or_refused(visitor):
    sea = ocean().assign(ice=ocean().sst, u=(("time", "y_u", "x_u"), np.ones((3, 4, 6))))
    sea.to_netcdf(visitor.service.data / "grids.nc")
    visitor.choose("grids.nc")
    visitor.press("Daily")
    expect(visitor.field("u")).to_be_checked()
    visitor.field("ice").uncheck()
    visitor.set(Window="2")
    expect(visitor.plan).to_contain_text("sst mean3 \u00d7 10 \u00d7 18")
    expect(visitor.field("u")).to_be_disabled()
    visitor.set(Window="y_u=2, x_u=2")
    expect(visitor.plan).to_contain_text("u mean3 \u00d7 2 \u00d7 3")
    visitor.page.get_by_role("radio", name="Gradient").check()
    visitor.set(Window="2")
    expect(visitor.field("Rows")).to_have_value("lat")
    expect(visitor.field("ice")).not_to_be_checked()


def test_dimensions_that_are_refused_can_be_chosen_again(visitor):
    ocean().to_netcdf(path := visitor.service.data / "renamed.nc")
    visitor.choose("renamed.nc")
    visitor.set(Rows="time")
    expect(visitor.plan).to_contain_text("1 \u00d7 20 \u00d7 18")
    path.unlink()
    ocean().rename(time="day").to_netcdf(path)
    visitor.field("Source").press("Enter")
    expect(visitor.error_of("Rows")).to_contain_text("no dimension 'time'")
    visitor.press("Automatic")
    expect(visitor.plan).to_contain_text("3 \u00d7 10 \u00d7 18")


@pytest.mark.parametrize("width", [1280, 400])
def test_the_first_click_after_typing_a_path_runs_the_job(visitor, width):
    visitor.page.set_viewport_size({"width": width, "height": 2000})
    visitor.field("Source").fill("more/mixed.nc")
    visitor.page.get_by_role("button", name="Run job").click(delay=1000)
    expect(visitor.status).to_contain_text("Finished")


def test_a_file_that_changed_is_read_again(visitor):
    def save(dataset):
        dataset.to_netcdf(new := visitor.service.data / ".new")
        new.replace(visitor.service.data / "changing.nc")

    save(ocean())
    visitor.choose("changing.nc")
    expect(visitor.plan).to_contain_text("3 \u00d7 10 \u00d7 18")
    save(ocean(times=4))
    visitor.field("Source").press("Enter")
    expect(visitor.page.get_by_role("row", name="sst degC")).to_contain_text("time 4")
    save(ocean(times=5).rename(sst="heat"))
    visitor.set(Window="4")
    expect(visitor.field("heat")).to_be_checked()
    save(ocean(times=6))
    visitor.page.evaluate("window.dispatchEvent(new Event('focus'))")
    expect(visitor.plan).to_contain_text("6 \u00d7 5 \u00d7 9")


def test_the_picker_lists_uploads(visitor):
    content = (visitor.service.data / "sst.nc").read_bytes()
    sent = visitor.service.http.post("/uploads?name=from afar.nc", content=content).json()
    visitor.press("Browse…")
    visitor.press("Uploads")
    visitor.page.get_by_role("button", name="from afar.nc").click()
    expect(visitor.page.get_by_text("Uploaded from afar.nc")).to_be_visible()
    expect(visitor.field("Source")).to_have_value(sent["source"])


def test_a_folder_is_narrowed_in_any_case_and_joined_on_several_workers(
    browser, data, folder, tmp_path
):
    sea = ocean(times=16)
    (folder / "run [1]").mkdir()
    for day in range(16):
        sea.isel(time=[day]).to_netcdf(tmp_path / "day.nc")
        name = f"{('Sea', 'SEA', 'sea')[day % 3] if day < 12 else 'other'}_{day}.nc"
        (folder / "run [1]" / name).write_bytes((tmp_path / "day.nc").read_bytes())
    flags = ("--workers", 2, "--root-path", PREFIX, "--data", folder)
    with serving(data, *flags, token=TOKEN) as service, browser.new_context() as context:
        visitor = Visitor(context.new_page(), service)
        visitor.sign_in()
        visitor.press("Browse…")
        visitor.press("run [1]")
        join = visitor.page.get_by_role("button", name="Join all")
        expect(join).to_contain_text("16 files")
        visitor.field("Name begins with").fill("sEa")
        expect(join).to_contain_text("12 files")
        join.click()
        visitor.set(Format="netcdf")
        visitor.run()
        expected = xpool.pool(sea.isel(time=slice(12)), window=2)
        assert_same_bits(xr.load_dataset(visitor.download(tmp_path)).sst, expected.sst)
        assert not visitor.complaints
