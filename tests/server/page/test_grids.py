"""Grids on the page, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.samples import other_grid

pytestmark = pytest.mark.slow


def test_only_the_chosen_grid_is_sent_and_not_the_first_window(visitor):
    visitor.choose("sst.nc")
    visitor.set(Grid="size", Size="4x5")
    expect(visitor.plan).to_contain_text("3 \u00d7 4 \u00d7 5")
    visitor.set(Grid="resolution", Resolution="1,5")
    expect(visitor.plan).to_contain_text("Resolution cannot be '1,5'")
    visitor.set(Resolution="22.5")
    assert visitor.sent() == {"source": "sst.nc", "resolution": 22.5}
    visitor.press("Reset")
    assert visitor.sent() == {"source": "sst.nc", "window": 2}


@pytest.mark.parametrize(
    ("inputs", "summary"),
    [
        (
            {"resolution": [20, 22.5], "align": "center", "overlap": "touch", "min_coverage": 0.5},
            "auto at resolution 20\u00d722.5",
        ),
        (
            {"window": "1D", "size": {"lat": 7, "lon": 9}, "then": {"like": "grid.nc"}},
            "then auto on the grid of grid.nc",
        ),
    ],
)
def test_a_grid_survives_editing_a_job(visitor, inputs, summary):
    other_grid().to_netcdf(visitor.service.data / "grid.nc")
    inputs = {"source": "sst.nc", "engine": "numpy", **inputs}
    visitor.visit(visitor.service.run(**inputs))
    expect(visitor.page.locator("#job-summary")).to_contain_text(summary)
    visitor.press("Edit as new job")
    expect(visitor.plan).to_contain_text("Blocks")
    assert visitor.sent() == inputs
    assert visitor.run()["inputs"] == inputs
    assert visitor.picture("Source of sst").shape[:2] == (20, 36)
