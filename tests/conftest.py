"""Settings and fixtures for the whole test suite."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.browser import browser  # noqa: F401 (a fixture)
from tests.fixtures import (
    data,  # noqa: F401 (fixtures)
    service,  # noqa: F401 (fixtures)
)
from tests.s3 import s3, s3_endpoint  # noqa: F401 (fixtures)

# Every run draws the same examples. One may have to compile a kernel first, so none is timed.
settings.register_profile(
    "xpool",
    derandomize=True,
    deadline=None,
    database=None,
    # `engine` is function-scoped, but only a name: examples may share it.
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("xpool")


@pytest.fixture(params=["numba", "numpy"])
def engine(request):
    """Each engine's name in turn."""
    return request.param


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    """An empty folder on each kind of storage."""
    if request.param == "s3":
        return request.getfixturevalue("s3")
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


@pytest.fixture(scope="session")
def test_data():
    """The folder that holds the real files (`data/`) and the reference vectors (`vectors/`)."""
    folder = os.environ.get("XPOOL_TEST_DATA")
    if not folder:
        pytest.skip("set XPOOL_TEST_DATA to the folder that holds data/ and vectors/")
    return Path(folder)
