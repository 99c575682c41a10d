import pytest


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    """An empty folder on each kind of storage."""
    if request.param == "s3":
        return request.getfixturevalue("s3")
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"
