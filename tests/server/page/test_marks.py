"""Refusals on the page, in Chromium: at the right field, in its words, and only while they hold."""

import pytest
import xarray as xr
from playwright.sync_api import expect

from tests.samples import ocean

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def odd_files(guarded):
    data = guarded.data
    (data / "cut.nc").write_bytes((data / "sst.nc").read_bytes()[:5000])
    xr.ones_like(ocean()).assign(other=ocean().sst).to_netcdf(data / "two.nc")
    xr.ones_like(ocean(rows=10)).to_netcdf(data / "coarse.nc")
    ocean().assign(tide=("time", [1.0, 2.0, 3.0])).to_netcdf(data / "tides.nc")


def expect_only(visitor, label, text):
    expect(visitor.error_of(label)).to_contain_text(text)
    expect(visitor.page.locator("[aria-invalid]")).to_have_count(1)


def test_errors_stand_beside_their_fields(visitor):
    visitor.press("Run job")
    expect(visitor.error_of("Source")).to_contain_text("Choose data first")
    visitor.choose("absent.nc")
    expect(visitor.error_of("Source")).to_contain_text("There is no file 'absent.nc'")
    visitor.choose("sst.nc")
    visitor.unfold("Edges and padding", "Output")
    visitor.set(Window="0", Padding="wide")
    expect(visitor.error_of("Window")).to_contain_text("Window cannot be 0")
    expect(visitor.plan).to_contain_text("Padding cannot be")
    expect(visitor.error_of("Padding")).to_contain_text("Padding cannot be 'wide'")

    # These are found only from the data.
    visitor.set(Window="500", Padding="")
    expect(visitor.error_of("Window")).to_contain_text("500")
    visitor.unfold("Missing data and weights")
    visitor.set(Window="2", Reduction_per_variable="salt=max")
    expect(visitor.error_of("Reduction per variable")).to_contain_text("no such variable")
    visitor.set(Reduction_per_variable="", Target="sst.zarr")
    expect(visitor.error_of("Target")).to_contain_text("exists")
    visitor.press("Run job")
    expect(visitor.field("Target")).to_be_focused()
    visitor.press("Reset")
    expect(visitor.plan).to_contain_text("Blocks")
    expect(visitor.page.locator("[aria-invalid]")).to_have_count(0)


def test_a_broken_source_stays_marked_and_other_marks_follow_their_fields(visitor):
    visitor.choose("cut.nc")
    damaged = "Cannot read 'cut.nc': it is truncated or damaged. Copy or download it again."
    expect(visitor.error_of("Source")).to_have_text(damaged)
    visitor.set(Window="time=1.5")
    expect(visitor.error_of("Window")).to_contain_text("Window cannot be 'time=1.5'")
    expect(visitor.error_of("Window")).to_contain_text("time=MS, lat=2")
    expect(visitor.error_of("Source")).to_have_text(damaged)
    visitor.set(Window="3")
    expect_only(visitor, "Source", damaged)
    visitor.press("Run job")
    expect(visitor.field("Source")).to_be_focused()
    expect_only(visitor, "Source", damaged)


def test_each_fault_of_a_gradient_has_its_field(visitor):
    gone = visitor.service.run(source="sst.nc", window=2, engine="numpy")
    visitor.choose("sst.nc")
    visitor.set(Reduction="mode")
    visitor.page.get_by_role("radio", name="Gradient").check()
    visitor.set(Gradient_of_the_result=f"job:{gone}")
    expect_only(visitor, "Reduction", "mode has no gradient")
    visitor.set(Reduction="mean")
    visitor.service.http.delete(f"/jobs/{gone}").raise_for_status()
    for grad, cause in {
        "absent.nc": "There is no file",
        f"job:{gone}": "is deleted",
        "cut.nc": "truncated or damaged",
        "coarse.nc": "has shape (time: 3, lat: 10, lon: 36)",
    }.items():
        visitor.set(Gradient_of_the_result=grad)
        expect_only(visitor, "Gradient of the result", cause)


def test_faults_that_only_the_data_shows_have_their_fields(visitor):
    visitor.choose("tides.nc")
    visitor.unfold("Edges and padding", "Missing data and weights")
    visitor.set(File_of_the_weights="two.nc")
    expect_only(visitor, "File of the weights", "has 2 variables. Name one of 'sst', 'other'")
    visitor.set(File_of_the_weights="coarse.nc")
    expect_only(visitor, "File of the weights", "grid")
    visitor.set(File_of_the_weights="", Dilation="100")
    expect_only(visitor, "Dilation", "or “Keep a last window that only partly fits”.")
    visitor.set(Dilation="")
    visitor.field("sst").uncheck()
    expect_only(visitor, "All variables", "nothing to pool")
    visitor.field("sst").check()
    visitor.press("Add a step")
    step = visitor.page.get_by_role("group", name="Step 2")
    step.get_by_label("Window", exact=True).fill("15")
    expect(step).to_contain_text("In step 2: No window fits")
    expect(visitor.page.locator("[aria-invalid]")).to_have_count(1)


def test_a_menu_is_not_marked_for_the_field_beside_it(visitor):
    visitor.choose("sst.nc")
    visitor.set(Reduction="mean", More_statistics="mx")
    expect_only(visitor, "More statistics", "mx")
    visitor.set(More_statistics="", Window="1D", Grid="resolution")
    expect_only(visitor, "Resolution", "Fill this in")


def test_names_in_messages_become_labels_but_users_text_does_not(visitor):
    script = """async (text) => (await import("./static/labels.js")).withLabels(text)"""
    for message, expected in {
        "min_count 9 cannot be met.": "“Fewest valid cells” 9 cannot be met.",
        "In step 2: size is 0. Set dtype.": "In step 2: Size is 0. Set Type.",
        "It's not 'my bbox file', or /a/bbox/b. The size stays.": None,
    }.items():
        assert visitor.page.evaluate(script, message) == (expected or message)


def test_an_upload_is_called_by_its_name(visitor, tmp_path):
    def upload(name, content):
        (tmp_path / name).write_bytes(content)
        visitor.page.locator("#field-source-file").set_input_files(tmp_path / name)

    upload("nothing.nc", b"")
    expect(visitor.page.get_by_role("alert")).to_contain_text("'nothing.nc' is empty")
    upload("my notes.nc", b"no data")
    expect(visitor.error_of("Source")).to_contain_text("Cannot read 'my notes.nc': it is not")
    visitor.page.reload()
    expect(visitor.page.get_by_text("Uploaded my notes.nc")).to_be_visible()


def test_the_plan_is_made_when_a_lost_connection_returns(visitor):
    visitor.choose("sst.nc")
    expect(visitor.plan).to_contain_text("3 \u00d7 10 \u00d7 18")
    visitor.page.context.set_offline(True)
    visitor.set(Window="4")
    expect(visitor.plan).to_contain_text("The service does not answer")
    expect(visitor.field("sst")).to_be_checked()
    visitor.page.context.set_offline(False)
    expect(visitor.plan).to_contain_text("3 \u00d7 5 \u00d7 9")
    expect(visitor.page.get_by_text("does not answer")).to_have_count(0)
