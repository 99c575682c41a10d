"""Where the client's token goes."""

import os
import pickle

import cloudpickle
import pytest

import xpool
from tests.client.conftest import TOKEN
from tests.client.proxy import answering, proxy_to
from xpool.storage import connections

NO_JOBS = answering(200, (), b'{"jobs": [], "links": []}')


@pytest.fixture
def servers(monkeypatch):
    """A stand-in for a service, and one for a proxy."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with proxy_to("http://127.0.0.1:1") as service, proxy_to("http://127.0.0.1:1") as proxy:
        service.faults.append(NO_JOBS)
        proxy.faults.append(NO_JOBS)
        yield service, proxy


def list_jobs(url):
    with xpool.Client(url, TOKEN, patience=0) as client:
        return client.jobs()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1"])
@pytest.mark.parametrize("variable", ["http_proxy=http", "ALL_PROXY=socks5", "all_proxy=socks4"])
def test_a_loopback_service_is_reached_directly(servers, monkeypatch, host, variable):
    service, proxy = servers
    name, scheme = variable.split("=")
    monkeypatch.setenv(name, f"{scheme}://127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv("no_proxy", "fd00::/8,[::1]")
    list_jobs(f"http://{host}:{service.server_port}")
    assert service.seen and not proxy.seen


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("", False),
        ("fd00::/8", False),
        ("a, 127.0.0.0/8", True),
        ("127.0.0.1", True),
        ("a,*", True),
    ],
)
def test_another_service_is_reached_as_the_variables_say(servers, monkeypatch, no_proxy, is_direct):
    service, proxy = servers
    monkeypatch.setattr(connections, "_is_this_machine", lambda host: False)
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv("no_proxy", no_proxy)
    list_jobs(service.url)
    assert (bool(service.seen), bool(proxy.seen)) == (is_direct, not is_direct)


def test_an_unusable_proxy_is_named_without_its_password(servers, monkeypatch):
    monkeypatch.setattr(connections, "_is_this_machine", lambda host: False)
    monkeypatch.setenv("all_proxy", "socks4://me:hunter2@127.0.0.1:1")
    with pytest.raises(xpool.PoolingError, match="all_proxy") as refused:
        list_jobs(servers[0].url)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_a_lazy_result_travels_without_the_token(client, format):
    inputs = {"source": "sst.nc", "variables": ["sst"], "window": 2, "engine": "numpy"}
    result = client.submit(**inputs, format=format).wait().open()
    sent = cloudpickle.dumps(result)
    assert TOKEN.encode() not in sent
    assert pickle.loads(sent).equals(result)
