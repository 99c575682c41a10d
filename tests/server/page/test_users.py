"""The page, for a user and for the administrator."""

import pytest
from playwright.sync_api import expect

from tests.server.guarded import JOB
from tests.server.page.visitor import PREFIX, Visitor
from tests.server.team import TOKEN, new_user, serving_users
from xpool.server.users import remove_user


@pytest.mark.slow
def test_the_page_shows_who_is_signed_in_and_the_administrator_sees_owners(browser, data):
    with serving_users(data, "--root-path", PREFIX) as admin, browser.new_context() as context:
        ann, bob = (new_user(admin, name) for name in ("ann", "bob"))
        ann.run(**JOB, name="of the first"), bob.run(**JOB, name="of the second")
        visitor = Visitor(page := context.new_page(), admin)
        links, jobs = page.get_by_role("navigation"), page.get_by_role("complementary")
        visitor.sign_in(ann.token)
        expect(links).to_contain_text("Signed in as ann")
        expect(jobs.get_by_role("listitem")).to_have_count(1)
        expect(links.get_by_role("link", name="Dashboard")).to_be_hidden()
        visitor.choose("sst.nc")

        remove_user(data / "users", "ann")
        visitor.sign_in(TOKEN)
        expect(links).to_contain_text("Signed in as admin")
        expect(jobs.get_by_role("listitem")).to_contain_text(["bob · ", "ann · "])
        expect(visitor.field("Source")).to_have_value("")
        expect(links.get_by_role("link", name="Dashboard")).to_be_visible()
        jobs.get_by_role("listitem").first.click()
        expect(page.get_by_role("region", name="Details")).to_contain_text("Ownerbob")
        page.set_viewport_size({"width": 360, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert not visitor.complaints
