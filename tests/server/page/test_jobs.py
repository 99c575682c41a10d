"""The list of jobs, and what a job's row and view say about it."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.server.guarded import JOB
from tests.server.page.visitor import Visitor

pytestmark = pytest.mark.slow


def rows(visitor):
    return visitor.page.get_by_role("complementary").get_by_role("listitem")


def row(visitor, job_id):
    return rows(visitor).locator(f"a[href$='{job_id}']")


def cancelled(service, **inputs):
    job_id = service.submit(source="long.zarr", window=1, chunks={"time": 1, "lat": 1}, **inputs)
    service.http.post(f"/jobs/{job_id}/cancel").raise_for_status()
    return job_id


def download_link(visitor):
    return visitor.status.get_by_role("link", name="Download").first


def test_search_and_status_find_jobs_that_are_not_loaded(visitor):
    service = visitor.service
    finished, deleted = (service.run(**JOB, name="Région <north> 100%") for _ in range(2))
    stopped = cancelled(service, name="région south")
    service.http.delete(f"/jobs/{deleted}").raise_for_status()
    *_, newest = [service.submit(**JOB) for _ in range(20)]
    expect(row(visitor, newest)).to_be_visible()
    expect(row(visitor, finished)).to_have_count(0)

    visitor.field("Search jobs").fill("REGION")
    expect(rows(visitor)).to_have_count(3)
    for status, job_id in {
        "Finished": finished,
        "Stopped": stopped,
        "Result gone": deleted,
    }.items():
        visitor.field("Status of jobs").select_option(label=status)
        expect(rows(visitor)).to_have_text([re.compile(job_id[:8])])
    visitor.field("Search jobs").fill("région south")
    expect(visitor.page.get_by_text("No job matches.")).to_be_visible()
    visitor.field("Status of jobs").select_option(label="All")
    visitor.field("Search jobs").fill("<north> 100%")
    expect(rows(visitor)).to_have_count(2)


def test_rows_tell_jobs_apart(visitor):
    service = visitor.service
    shutil.copy(service.data / "sst.nc", service.data / "more")
    differences = {
        "in more": {"source": "more/sst.nc"},
        "variables sst": {"variables": ["sst"]},
        "box 0, -40, 90, 40": {"bbox": [0, -40, 90, 40]},
        "select time=2020-01-02": {"select": {"time": "2020-01-02"}},
        "mask sst>0": {"mask": "sst>0"},
        "weights area": {"weights": "area"},
        "target apart.nc": {"target": "apart.nc"},
        "format netcdf": {"format": "netcdf"},
        "then weights area": {"then": {"window": 2, "weights": "area"}},
    }
    jobs = {words: service.submit(**JOB | more) for words, more in differences.items()}
    twins = [service.submit(**JOB) for _ in range(2)]
    for words, job_id in jobs.items():
        expect(row(visitor, job_id)).to_contain_text(words)
    for job_id in twins:
        expect(row(visitor, job_id)).to_contain_text(job_id[:8])
        expect(row(visitor, job_id).locator("time")).to_have_text(re.compile(r"\d:\d\d:\d\d"))
    visitor.page.set_viewport_size({"width": 360, "height": 640})
    assert visitor.page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("fate", ["Deleted", "Replaced"])
def test_a_result_that_goes_says_so_in_every_tab(visitor, fate):
    service = visitor.service
    inputs = JOB | ({"target": "twice.nc", "overwrite": True} if fate == "Replaced" else {})
    job_id = service.run(**inputs)
    visitor.visit(job_id)
    tabs = [visitor, Visitor(visitor.page.context.new_page(), service)]
    tabs[1].visit(job_id)
    for tab in tabs:
        expect(download_link(tab)).to_be_visible()
        expect(tab.pictures).to_be_visible()

    if fate == "Replaced":
        service.run(**inputs)
    else:
        visitor.page.once("dialog", lambda dialog: dialog.accept())
        visitor.press("Delete result")
    for tab in tabs:
        expect(tab.status.get_by_role("status")).to_have_text(fate)
        expect(row(tab, job_id)).to_contain_text(fate)
        expect(download_link(tab)).to_be_hidden()
        expect(tab.pictures).to_be_hidden()
        expect(tab.status.get_by_role("button")).to_have_text(["Edit as new job"])
        expect(tab.status.get_by_role("alert")).to_have_count(0)
    assert not tabs[1].complaints


def test_a_row_says_that_its_result_is_replaced_while_another_view_is_open(visitor):
    inputs = JOB | {"target": "again.nc", "overwrite": True}
    job_id = visitor.service.run(**inputs)
    expect(row(visitor, job_id)).to_contain_text("Finished")
    visitor.service.run(**inputs)
    expect(row(visitor, job_id)).to_contain_text("Replaced")


def test_an_upload_has_its_name_in_a_browser_that_did_not_send_it(visitor):
    service, name = visitor.service, "<i>mer</i> (été) & 海.nc"
    content = (service.data / "sst.nc").read_bytes()
    source = service.http.post("/uploads", params={"name": name}, content=content).json()["source"]
    job_id = service.run(**JOB | {"source": source})
    service.http.delete(f"/uploads/{source}").raise_for_status()
    visitor.visit(job_id)
    expect(visitor.page.get_by_role("heading", name=name)).to_be_visible()
    expect(visitor.page.get_by_role("region", name="Details")).to_contain_text(name)
    visitor.field("Search jobs").fill("海")
    expect(rows(visitor)).to_have_text([re.compile(re.escape(name))])
    assert visitor.page.evaluate("localStorage.length") == 0


@pytest.mark.parametrize("route", ["**/results?*", "**/preview?*"])
@pytest.mark.parametrize("status", [None, 502])
def test_a_view_asks_again_for_what_a_break_kept_from_it(visitor, route, status):
    def fail(request):
        request.fulfill(status=status, body="Bad gateway") if status else request.abort()

    job_id = visitor.service.run(**JOB)
    visitor.page.route(route, fail)
    visitor.visit(job_id)
    notice = visitor.page.get_by_role("article").get_by_text("The service")
    expect(notice).to_be_visible()
    visitor.page.unroute(route)
    assert visitor.picture("Result of sst").shape[:2] == (10, 18)
    expect(notice).to_have_count(0)
    expect(download_link(visitor)).to_be_visible()
