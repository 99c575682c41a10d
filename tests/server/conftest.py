import httpx
import pytest

from tests.fixtures import write_samples
from tests.harness import serving
from tests.server.guarded import PREFIX, TOKEN
from tests.server.proxy import reverse_proxy

_FLAGS = (
    *("--workers", 1, "--root-path", f"{PREFIX}/", "--log-format", "json"),
    *("--max-body", "1MiB", "--max-upload", "2MiB"),
)


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A service with a token and low limits. Its `url` and `http` lead through a reverse proxy."""
    folder = tmp_path_factory.mktemp("guarded")
    data, log = write_samples(folder / "data"), folder / "log"
    with (
        log.open("w") as stderr,
        serving(data, *_FLAGS, token=TOKEN, stderr=stderr) as service,
        reverse_proxy(httpx.URL(service.url).port, PREFIX) as url,
    ):
        service.direct, service.log = service.url, log
        service.url = service.http.base_url = url
        yield service


@pytest.fixture
def stranger(guarded):
    """A client that has not signed in, and keeps cookies."""
    with httpx.Client(base_url=guarded.url, timeout=60, trust_env=False) as client:
        yield client
