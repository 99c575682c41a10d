"""Fixtures for the kernels' tests."""

import pytest


@pytest.fixture
def one_engine():
    """The engine for tests of many types, which Numba would take minutes to compile."""
    return "numpy"
