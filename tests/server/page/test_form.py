"""The form, in Chromium: what it makes of typed text, and who can use it."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from playwright.sync_api import expect

from tests.samples import ocean
from tests.server.page.visitor import TOKEN
from xpool.schema.request import OPTIONS, PROCESSES, options_of
from xpool.schema.step import GRIDS
from xpool_kernels.reductions import REDUCTIONS

pytestmark = pytest.mark.slow


MARKUP = '<img src=x onerror="window.ran=1"><b>bold'


@pytest.mark.parametrize("process", PROCESSES)
def test_the_form_has_the_inputs_and_reductions_of_the_process(visitor, process):
    page = visitor.page
    visitor.choose("sst.nc")
    page.locator(f"[name=process][value={process}]").check()
    expect(visitor.field("Rows")).to_be_visible()
    controls = page.locator(".field:not([hidden]) [id^=field-][name]")
    names = set()
    for grid in GRIDS if process != "pyramid" else [None]:
        if grid:
            visitor.set(Grid=grid)
        names.update(controls.evaluate_all("all => all.map(one => one.name)"))
    expected = {
        field
        for name, option in options_of(process).items()
        for field in (name, *(f"{name}_{role}" for role in option.parts))
    }
    # Two are chosen in the table of variables, and a step is added by a button.
    assert names == expected - {"dims", "variables", "then"}
    offered = visitor.field("Reduction").locator("option:enabled")
    assert offered.evaluate_all("all => all.map(one => one.value)") == [
        "auto",
        *(name for name, one in REDUCTIONS.items() if one.has_gradient or process != "backward"),
    ]


def test_a_reduction_without_a_gradient_is_refused_and_not_replaced(visitor):
    visitor.choose("sst.nc")
    visitor.set(Reduction="median", Format="netcdf")
    visitor.page.locator("[name=process][value=pyramid]").check()
    expect(visitor.field("Format")).to_have_value("")
    visitor.page.locator("[name=process][value=backward]").check()
    visitor.field("Gradient of the result").fill("sst.nc")
    expect(visitor.plan).to_contain_text("median")
    expect(visitor.plan).not_to_contain_text("Blocks")
    expect(visitor.field("Reduction")).to_have_value("median")


def test_the_page_and_the_flags_read_text_alike(visitor):
    script = """async ([reader, text]) => (await import("./static/typed.js"))[reader].read(text)"""
    examples = {
        "plain": ["mean"],
        "location": ["days/*.nc"],
        "number": ["2", "-9999", "1e3", "0.5", "lowest"],
        "sizes": [
            *("3", "2x3", "2 X 3", "(2, 3)", "(3,)", "1,0,2,1", "-25 34 -5 7.5", "max", "1 day"),
            *("1Dx2xall", "time=MS, x=2", "time=1D,2", '{"time": 2}', "{time", "2x"),
        ],
        "lengths": ["1.5", "1x1.25", "1,1.25", "1,5", "1, 5", "(1,5)", "lat=1,lon=2", "1,000.5"],
        "widths": ["1", "1,0,2,1", "same", "6:0", "1:0,2,3,4", "time=6:0; lat=same"],
        "names": ["area", "area, duration"],
        "labels": ["time=2020-06..2020-08T12:00, z=500,0.5", "id=[007, 1.50]", "500", '{"a": 1}'],
        "mapping": ["time=1, lat=512", "sst=max,*=mean"],
        "reductions": ["p90", "min, max", "[max]", "a=min+p2.5,*=sum", "a=min, max; b=[std]"],
        "factors": ["2", "auto", "z=2, y=2", "y=2,x=2 / z=2", '[{"z": 2}]', "1x2x2"],
        "numbers": ["7", "[10, 20 -3]", "1.5,x"],
        "footprint": ["disc", "[[0, 1.5], [1, 1]]", "[[1"],
    }
    parts = [part for one in OPTIONS.values() for part in one.parts.values()]
    for option in (*OPTIONS.values(), *parts):
        reader = option.syntax.page_reader
        # The table of variables gives lists, and no text.
        for text in examples[reader] if option.section is not None else ():
            assert visitor.page.evaluate(script, [reader, text]) == option.syntax.parse(text)


def test_a_name_is_given_once(visitor):
    visitor.choose("sst.nc")
    visitor.unfold("Missing data and weights", "Performance")
    visitor.set(Block_size="lat=4, lat=8", Reduction="sum", Reduction_per_variable="*=max")
    expect(visitor.error_of("Block size")).to_contain_text("'lat' is named more than once")
    expect(visitor.error_of("Reduction per variable")).to_contain_text("but Reduction is sum")
    visitor.set(Block_size="lat=4.0", Reduction_per_variable="sst=max, sst=min")
    visitor.press("Run job")
    expect(visitor.field("Reduction per variable")).to_be_focused()
    visitor.set(Reduction_per_variable="sst=MAX")
    expect(visitor.plan).to_contain_text("Blocks")


def test_the_reduction_of_each_variable_is_shown(visitor):
    sea = ocean().assign(wind=lambda one: one.sst.assign_attrs(standard_name="wind_from_direction"))
    sea.to_netcdf(visitor.service.data / "wind.nc")
    visitor.choose("wind.nc")
    expect(visitor.field("Reduction")).to_have_value("auto")
    expect(visitor.page.get_by_role("cell", name="circmean")).to_be_visible()
    expect(visitor.plan).to_contain_text("wind circmean")
    visitor.set(Reduction="max")
    expect(visitor.plan).to_contain_text("wind max")


def test_a_channels_last_array_asks_for_its_dimensions(visitor):
    np.save(visitor.service.data / "photo.npy", np.ones((20, 30, 3), "float32"))
    visitor.choose("photo.npy")
    expect(visitor.field("Rows")).to_have_value("")
    visitor.field("Rows").select_option(index=1)
    visitor.field("Columns").select_option(index=2)
    expect(visitor.plan).to_contain_text("10 \u00d7 15 \u00d7 3")


def test_markup_in_names_and_attributes_stays_text(visitor):
    page, attrs = visitor.page, {"units": MARKUP, "long_name": MARKUP, MARKUP: MARKUP}
    sea = ocean().assign(**{f"{MARKUP} left": lambda one: one.sst.mean("lon")})
    sea = sea.assign_coords(time=[MARKUP, "b", "c"]).assign_attrs(attrs)
    sea.sst.attrs = attrs
    sea.rename(sst=MARKUP, time=f"{MARKUP} time").to_zarr(visitor.service.data / f"{MARKUP}.zarr")

    visitor.press("Browse…")
    page.get_by_role("dialog").get_by_role("button", name=MARKUP).click()
    expect(page.get_by_role("rowheader").first).to_contain_text(MARKUP)
    expect(visitor.plan).to_contain_text(f"{MARKUP} left")
    visitor.unfold("Attributes", "Performance")
    expect(page.get_by_role("term").get_by_text(MARKUP).first).to_be_visible()
    visitor.set(Engine="numpy")
    visitor.run()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}.zarr")
    expect(visitor.pictures.locator("output")).to_have_text(MARKUP)
    expect(page.locator("img[src=x], b:text-matches('^bold')")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_a_plan_names_its_target_and_a_new_job_has_none(visitor):
    def assert_new_job_has_no_target():
        visitor.page.get_by_role("link", name="New job").click()
        expect(visitor.plan).to_contain_text("Kept by the service")
        expect(visitor.field("Target")).to_be_empty()
        expect(replace).not_to_be_checked()

    visitor.choose("sst.nc")
    visitor.unfold("Output", "Performance")
    visitor.set(Target="once.zarr", Engine="numpy")
    (replace := visitor.field("Replace the target if it exists")).check()
    expect(visitor.plan).to_contain_text("once.zarr (new)")
    visitor.run()
    assert_new_job_has_no_target()

    visitor.page.go_back()
    visitor.press("Edit as new job")
    expect(visitor.field("Target")).to_have_value("once.zarr")
    expect(replace).not_to_be_checked()
    replace.check()
    expect(visitor.plan).to_contain_text("This job replaces")
    assert_new_job_has_no_target()


def test_inputs_of_every_syntax_survive_editing_a_job(visitor):
    inputs = {
        "source": ["more/mixed.nc"],
        "target": "edited.zarr",
        "reduction": {"*": "sum", "ice": "max"},
        "window": [3, 2],
        "stride": 2,
        "dilation": [1, 2],
        "padding": [[1, 0], [2, 1]],
        "padding_mode": ["edge", "wrap"],
        "ceil_mode": True,
        "skipna": False,
        "min_count": 2,
        "nodata": -999,
        "decode": False,
        "weights": {"source": "ones.nc", "variable": "sst"},
        "dtype": "float64",
        "dims": ["lon", "lat"],
        "variables": ["sst", "ice"],
        "group": "/",
        "engine": "numpy",
        "format": "zarr",
        "chunks": {"time": 2},
        "target_chunks": {"time": 1, "lat": 4},
        "codec": "zstd",
        "zarr_format": 2,
        "overwrite": True,
    }
    xr.ones_like(ocean()).to_netcdf(visitor.service.data / "ones.nc")
    visitor.visit(visitor.service.run(**inputs))
    visitor.press("Edit as new job")
    visitor.field("Replace the target if it exists").check()
    assert visitor.run()["inputs"] == inputs


@pytest.mark.parametrize(
    "inputs",
    [
        {
            "window": {"time": "2D", "lon": 3},
            "stride": {"lon": 1},
            "padding": {"lon": [2, 0]},
            "padding_mode": {"lon": "wrap"},
            "closed": "right",
            "weights": ["area", "duration"],
            "select": {"time": ["2020-01-01", "2020-01-02", "2020-01-03"], "lat": "-60..60"},
            "bbox": [-25, -50.5, 145, 72],
            "mask": {"source": "sst.zarr", "variable": "sst>5"},
            "then": {
                "window": [2],
                "dims": ["lat"],
                "reduction": "max",
                "then": {"window": "all", "variables": ["sst"], "skipna": False},
            },
        },
        {
            "window": [2, 3, 3],
            "dims": ["time", "lat", "lon"],
            "padding": [[1, 0], "same", 1],
            "padding_mode": ["edge", "clipped", "wrap"],
            "select": {"lon": [5, 15, 25]},
            "mask": "sst>5",
        },
        {
            "window": [2, 1, 3],
            "dims": ["time", "lat", "lon"],
            "reduction": {"*": ["min", "p2.5"], "sst": ["mode"]},
            "footprint": [[1, 0, 0.5]],
            "then": {"window": 3, "reduction": "p90", "footprint": "disc"},
        },
    ],
    ids=["maps and steps", "lists", "statistics"],
)
def test_windows_subsets_and_steps_survive_editing_a_job(visitor, inputs):
    inputs = {"source": "sst.nc", "engine": "numpy", **inputs}
    visitor.visit(visitor.service.run(**inputs))
    visitor.press("Edit as new job")
    expect(visitor.plan).to_contain_text("Blocks")
    assert visitor.sent() == inputs
    assert visitor.run()["inputs"] == inputs
    expect(visitor.pictures).to_contain_text("inside the result's window")


def test_a_step_is_added_refused_and_removed(visitor):
    visitor.choose("more/mixed.nc")
    expect(visitor.field("zonal")).to_be_disabled()
    visitor.set(Window="1D", Reduction="max")
    expect(visitor.field("zonal")).to_be_checked()
    visitor.press("Add a step")
    step = visitor.page.get_by_role("group", name="Step 2")
    expect(window := step.get_by_label("Window", exact=True)).to_be_focused()
    expect(visitor.plan).to_contain_text("3 \u00d7 10 \u00d7 18")
    expect(visitor.page.locator("#dataset")).to_contain_text("Pool alongtime (3)")
    window.fill("0")
    expect(step).to_contain_text("In step 2: Window cannot be 0")
    visitor.page.locator("[name=process][value=pyramid]").check()
    expect(visitor.plan).to_contain_text("Blocks")
    visitor.page.locator("[name=process][value=pool]").check()
    visitor.press("Remove the last step")
    expect(visitor.plan).to_contain_text("Alongtime")


def test_text_is_read_as_people_type_it(visitor):
    def sent(kind, text):
        script = """async ([kind, text]) => {
            const kinds = await import("./static/typed.js");
            return JSON.stringify(kinds[kind].read(text));
        }"""
        return visitor.page.evaluate(script, [kind, text]).replace('"', "'")

    for text in (
        "2x3",
        "2 X 3",
        "2\u00d73",
        "2,3",
        "2; 3",
        "[2, 3]",
        "(2 3)",
        "2\u00a03",
        "\uff12\uff58\uff13",
    ):
        assert sent("sizes", text) == "[2,3]", text
    assert sent("widths", "1 0 2 1") == "[[1,0],[2,1]]"
    assert sent("sizes", "same") == "'same'"
    assert sent("number", "\u22129999") == "-9999"
    assert sent("number", "1e20") == "100000000000000000000"
    assert sent("number", "-9223372036854775807") == "-9223372036854775807"
    assert sent("number", "1,5") == "'1,5'"
    assert sent("mapping", "time = 1; lat:512,") == "{'time':1,'lat':512}"
    assert sent("location", '"my sea.nc"') == "'my sea.nc'"
    assert sent("location", "[ab]*.nc") == "'[ab]*.nc'"


def test_a_group_and_other_dimensions_can_be_chosen(visitor):
    tree = xr.DataTree.from_dict({"a": ocean(), "b": ocean(times=4)})
    tree.to_netcdf(visitor.service.data / "groups.nc")
    visitor.choose("groups.nc")
    expect(visitor.error_of("Group")).to_contain_text("Set group to one of 'a', 'b'")
    visitor.set(Group="b")
    visitor.field("Group").press("Enter")
    visitor.set(Rows="time")
    expect(visitor.plan).to_contain_text("2 \u00d7 20 \u00d7 18")
    inputs = visitor.run()["inputs"]
    assert (inputs["group"], inputs["dims"]) == ("b", ["time", "lon"])
    assert visitor.picture("Result of sst").shape[:2] == (2, 18)


def test_by_keyboard_alone_on_a_phone_s_width(stranger):
    page, keys = stranger.page, stranger.page.keyboard
    page.set_viewport_size({"width": 320, "height": 640})

    def reach(locator):
        expect(locator).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        for _ in range(60):
            if locator.evaluate("element => element === document.activeElement"):
                return
            keys.press("Tab")
        pytest.fail(f"Tab never reaches {locator}")

    expect(stranger.field("Token")).to_be_focused()
    keys.type(f"{TOKEN}\n")
    for name in ("Browse…", "more", "mixed.nc"):
        reach(page.get_by_role("button", name=re.compile(f"^{name}")))
        keys.press("Enter")
    reach(stranger.field("ice"))
    keys.press("Space")
    reach(stranger.field("Window"))
    keys.type("4\n")
    expect(stranger.pictures).to_contain_text("5 \u00d7 9 cells")
    reach(stranger.field("time"))
    keys.press("ArrowRight")
    expect(stranger.pictures).to_contain_text("2020-01-02")
    reach(page.get_by_role("link", name="Download"))


def test_daily_statistics_on_a_grid_over_a_box_need_no_fold(visitor, tmp_path):
    hours = pd.date_range("2020-01-01", periods=8, freq="6h")
    ocean(times=8, rows=180, columns=360).assign_coords(time=hours).to_netcdf(
        visitor.service.data / "hours.nc"
    )
    visitor.choose("hours.nc")
    visitor.press("Daily")
    visitor.set(Grid="resolution", Resolution="1.5", Box="0, 30, 45, 60")
    visitor.set(Reduction="mean", More_statistics="max")
    for name in ("sst_mean mean", "sst_max max"):
        shape = "2 \u00d7 20 \u00d7 30time \u00d7 lat \u00d7 lon"
        expect(visitor.plan).to_contain_text(name + shape)
    expect(visitor.page.locator("details[open]")).to_have_count(0)
    visitor.set(Format="netcdf")
    visitor.run()
    result = xr.load_dataset(visitor.download(tmp_path))
    assert result.sst_max.shape == result.sst_mean.shape == (2, 20, 30)


@pytest.mark.parametrize(("dtype", "nodata"), [("int64", 1 - 2**63), ("uint64", 2**64 - 2)])
def test_a_long_missing_marker_keeps_its_digits(visitor, dtype, nodata):
    np.save(visitor.service.data / f"{dtype}.npy", np.ones((4, 4), dtype))
    inputs = {"source": f"{dtype}.npy", "window": 2, "nodata": nodata, "engine": "numpy"}
    visitor.visit(visitor.service.run(**inputs))
    expect(visitor.page.get_by_role("region", name="Details")).to_contain_text(str(nodata))
    visitor.press("Edit as new job")
    assert visitor.run()["inputs"] == inputs


def test_a_reload_keeps_the_form(visitor):
    visitor.choose("more/mixed.nc")
    visitor.field("ice").uncheck()
    visitor.set(Grid="size", Size="4x5", Reduction="max")
    visitor.press("Add a step")
    visitor.unfold("Edges and padding")
    visitor.set(Dilation="half typed")
    expect(visitor.error_of("Dilation")).to_be_visible()
    before = visitor.sent()
    assert before.keys() == {"source", "variables", "size", "reduction", "dilation", "then"}
    visitor.page.reload()
    expect(visitor.error_of("Dilation")).to_contain_text("'half typed'")
    expect(visitor.field("ice")).not_to_be_checked()
    assert visitor.sent() == before
