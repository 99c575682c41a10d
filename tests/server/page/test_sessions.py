"""Signing in and out, and pages that are open while the service restarts."""

import re
from contextlib import ExitStack
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from tests.harness import LONG_JOB, serving
from tests.server.page.visitor import PREFIX, TOKEN, Visitor
from tests.server.team import new_user, serving_users
from tests.server.test_dashboard import IS_LIVE, NEW_TASKS

pytestmark = pytest.mark.slow


class Restartable(ExitStack):
    """A service with two workers, which comes back on the same port."""

    def __init__(self, data):
        super().__init__()
        self._data, self._port = data, 0

    def start(self):
        flags = ("--workers", 2, "--root-path", PREFIX, "--port", self._port)
        service = self.enter_context(serving(self._data, *flags, token=TOKEN))
        self._port = urlsplit(service.url).port
        return service

    stop = ExitStack.close


@pytest.fixture
def host(data):
    with Restartable(data) as restartable:
        yield restartable


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


def test_a_jobs_view_and_a_dashboard_come_back_after_a_restart(host, tab):
    visitor = Visitor(tab, service := host.start())
    visitor.sign_in()
    visitor.visit(job_id := service.submit(**LONG_JOB))
    expect(visitor.status).to_contain_text(" left")
    tab.evaluate("window.returns = 0; addEventListener('reconnected', () => window.returns++)")
    dashboard = tab.context.new_page()
    dashboard.goto(f"{visitor.url}dashboard/")
    dashboard.wait_for_function(IS_LIVE)
    frozen = dashboard.get_by_role("alert").filter(has_text="not live")
    expect(frozen).to_have_count(0)

    host.stop()
    visitor.press("Cancel")
    notices = tab.get_by_text("The service does not answer").filter(visible=True)
    expect(notices).to_have_count(2)
    expect(frozen).to_be_visible()
    assert tab.evaluate("window.returns") == 0

    service = host.start()
    expect(notices).to_have_count(0)
    assert tab.evaluate("window.returns") == 1
    expect(frozen).to_have_count(0)
    dashboard.wait_for_function(IS_LIVE)
    dashboard.evaluate(f"window.earlier = {NEW_TASKS}")
    dashboard.wait_for_function(f"{NEW_TASKS}.length > 0")
    expect(visitor.status).to_contain_text(" left")
    visitor.press("Cancel")
    expect(visitor.status.get_by_role("status")).to_have_text("Stopped")
    assert service.job(job_id)["status"] == "dismissed"
    assert not visitor.complaints


def test_signing_out_of_a_service_that_is_down_says_so_and_follows(host, tab):
    visitor = Visitor(tab, host.start())
    visitor.sign_in()
    expect(tab.get_by_role("button", name="Sign out")).to_be_visible()
    (cookie,) = tab.context.cookies()
    host.stop()
    visitor.press("Sign out")
    expect(tab.get_by_role("alert")).to_contain_text("You are still signed in")
    host.start()
    expect(visitor.field("Token")).to_be_visible()
    tab.context.add_cookies([cookie])
    assert tab.request.get(f"{visitor.url}jobs").status == 401
    assert not visitor.complaints


def test_a_session_that_the_page_did_not_start_can_be_ended(stranger):
    page = stranger.page
    page.request.post(f"{stranger.url}login", data={"token": TOKEN})
    page.reload()
    stranger.choose("sst.nc")
    expect(stranger.plan.locator("pre")).to_contain_text("$XPOOL_TOKEN")
    stranger.press("Sign out")
    expect(stranger.field("Token")).to_be_visible()


def test_the_sign_in_forms_notice_of_a_break_clears(stranger):
    expect(stranger.field("Token")).to_be_visible()
    stranger.page.context.set_offline(True)
    stranger.sign_in()
    expect(stranger.page.get_by_role("alert")).to_contain_text("does not answer")
    stranger.page.context.set_offline(False)
    expect(stranger.page.get_by_text("does not answer").filter(visible=True)).to_have_count(0)


def test_a_dashboard_asks_to_sign_in_at_first_and_after_signing_out(tab, guarded):
    visitor = Visitor(tab, guarded)
    tab.goto(wanted := f"{visitor.url}dashboard/workers")
    for _ in range(2):
        visitor.sign_in()
        expect(tab).to_have_url(wanted)
        tab.wait_for_function(IS_LIVE)
        tab.request.post(f"{visitor.url}logout")


@pytest.mark.parametrize(
    "elsewhere",
    [
        "//{host}/dashboard/",
        "/dashboard/",
        "dashboard/../../x",
        "dashboard/%2e%2e/x",
        "javascript:1",
    ],
)
def test_signing_in_leads_nowhere_else(stranger, elsewhere):
    elsewhere = elsewhere.format(host=urlsplit(stranger.url).netloc)
    stranger.page.goto(f"{stranger.url}?next={quote(elsewhere)}")
    stranger.sign_in()
    expect(stranger.page.get_by_role("heading", name="New job")).to_be_visible()
    expect(stranger.page).to_have_url(stranger.url)


def test_a_user_who_wanted_the_dashboard_learns_whose_it_is(tab, data):
    with serving_users(data, "--root-path", PREFIX) as admin:
        visitor = Visitor(tab, admin)
        tab.goto(f"{visitor.url}dashboard/")
        visitor.sign_in(new_user(admin, "ann").token)
        expect(tab.get_by_role("alert")).to_have_text(re.compile("the administrator's"))
        expect(tab).to_have_url(visitor.url)
