import pytest
from playwright.sync_api import expect

from tests.fixtures import write_samples
from tests.harness import serving
from tests.samples import ocean
from tests.server.page.visitor import PREFIX, TOKEN, Visitor

# They wait for conditions, which on a loaded machine may take long.
_PATIENCE = 90_000
expect.set_options(timeout=_PATIENCE)


@pytest.fixture(scope="package")
def guarded(tmp_path_factory):
    """A service with a token, under a path prefix."""
    data = write_samples(tmp_path_factory.mktemp("page") / "data")
    (data / "more").mkdir()
    mixed = ocean().assign(ice=lambda sea: -sea.sst, zonal=lambda sea: sea.sst.mean("lon"))
    mixed.to_netcdf(data / "more" / "mixed.nc")
    with serving(data, "--workers", 1, "--root-path", PREFIX, token=TOKEN) as service:
        yield service


@pytest.fixture
def stranger(browser, guarded):
    """A visitor who has not signed in."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(_PATIENCE)
        visitor = Visitor(context.new_page(), guarded)
        yield visitor
        assert not visitor.complaints


@pytest.fixture
def visitor(stranger):
    stranger.sign_in()
    return stranger
