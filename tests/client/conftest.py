import pytest

import xpool
from tests.client.proxy import proxy_to
from tests.harness import serving
from tests.samples import ocean

TOKEN = "a-token-for-tests"


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A service with a token."""
    data = tmp_path_factory.mktemp("guarded")
    ocean().to_netcdf(data / "sst.nc")
    ocean(times=200, rows=100).to_zarr(data / "long.zarr")
    with serving(data, "--workers", 1, token=TOKEN) as service:
        yield service


@pytest.fixture
def client(guarded):
    with xpool.Client(guarded.url, TOKEN) as client:
        yield client


@pytest.fixture
def proxy(guarded):
    """The same service behind a proxy, with a client of its own."""
    with proxy_to(guarded.url) as proxy, xpool.Client(proxy.url, TOKEN) as proxy.client:
        yield proxy
