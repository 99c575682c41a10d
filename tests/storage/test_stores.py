"""Every store keeps the same promises."""

import pickle
from uuid import uuid4

import aiohttp
import botocore.exceptions
import pytest
from upath import UPath

from tests.formats.helpers import zipped
from xpool import PoolingError
from xpool.errors import UnavailableError
from xpool.storage import holds_anything, open_store
from xpool.storage.faults import storage_faults
from xpool.storage.files import File
from xpool.storage.stores import ByteRange
from xpool.storage.zipped import ZipStore

CONTENT = {"a/b/0": b"0123456789", "a/empty": b"", "zarr.json": b"{}"}


def filled(path):
    store = open_store(path)
    (store / "a/b").make_folder()
    for key, data in CONTENT.items():
        (store / key).write(data)
    return store


@pytest.fixture(params=["disk", "s3", "other bucket"])
def store(request, tmp_path):
    """The last takes the ways of gs:// and az://, which have none of S3's own calls."""
    if request.param == "other bucket":
        return filled(UPath(f"memory://bucket/{uuid4().hex}"))
    return filled(request.getfixturevalue("s3") if request.param == "s3" else tmp_path / "in")


def assert_readable(store):
    assert (sorted(store.files()), (store / "a").folders()) == ([*CONTENT], ["b"])
    parts = [("b/0", 2, 5), ("b/0", -2, None), ("b/0", 8, 99), ("empty", 0, 9), ("absent", 0, 9)]
    found = []
    (store / "a").read_ranges((ByteRange(*one) for one in parts), lambda _, d: found.append(d), 9)
    assert found == [b"234", b"89", b"89", b"", None]


def test_reading(store):
    assert_readable(store)
    entries, has_more = (store / "a").scan("", 9)
    assert (sorted(entries), has_more) == ([("b", None), ("empty", 0)], False)
    assert store.scan("", 1)[1]
    assert store.present(["zarr.json", "zarr.xml"], "zarr") == {"zarr.json"}
    assert store.member("a/b/0").size() == 10
    assert store.member("../in/../..") is None


def test_reading_a_zip(tmp_path):
    assert_readable(ZipStore.of(File.at(zipped(filled(tmp_path / "in").path))))


def test_a_file_reads_alike_after_pickling(store):
    with pickle.loads(pickle.dumps(File.at(store.path / "a/b/0"))).open() as stream:
        stream.seek(-4, 2)
        assert (stream.readinto(buffer := bytearray(3)), stream.read()) == (3, b"9")
    assert buffer == b"678"


def test_changing(store):
    file = store / "a/b/0"
    before = file.stamp()
    file.write(b"new", durably=True)
    assert file.stamp().proves_change(before)
    file.put_at(store.path / "moved")
    for _ in range(2):
        file.delete()
    assert (file.read(), file.stamp(), file.is_file()) == (None, None, False)
    assert (store / "moved").read() == b"new"
    store.remove_folder()
    assert not holds_anything(store.path)


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (ConnectionResetError(), UnavailableError),
        (aiohttp.ClientPayloadError(), UnavailableError),
        (botocore.exceptions.ReadTimeoutError(endpoint_url=""), UnavailableError),
        (botocore.exceptions.EndpointConnectionError(endpoint_url=""), UnavailableError),
        (botocore.exceptions.NoCredentialsError(), PoolingError),
        (namesake := type("ClientError", (Exception,), {})(), type(namesake)),
    ],
)
def test_faults_are_told_by_their_types(error, raised):
    with pytest.raises(raised) as caught, storage_faults():
        raise error
    assert caught.type is raised
