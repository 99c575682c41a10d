"""A real S3 server on loopback, which `.ci/with-s3` starts."""

import os
from contextlib import suppress
from uuid import uuid4

import pytest
import s3fs

from xpool.storage.paths import locate

SECRET = "xpool-test-secret"


def environment(endpoint):
    """All that a process needs to reach the server, and to look nowhere else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "xpool-test",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


# For every test and the processes that it starts. Nothing can listen on port 0.
os.environ.update(environment(os.environ.get("XPOOL_TEST_S3", "http://127.0.0.1:0")))


def open_uploads(folder):
    """The keys of the multipart uploads that are unfinished below a folder."""
    keys = (one["Key"] for one in folder.fs.list_multipart_uploads("xpool"))
    return sorted(key for key in keys if f"xpool/{key}".startswith(f"{folder.path}/"))


@pytest.fixture(scope="session")
def s3_endpoint():
    if "XPOOL_TEST_S3" not in os.environ:
        pytest.skip("no S3 server: run the tests as `.ci/with-s3 make test`")
    s3 = s3fs.S3FileSystem(skip_instance_cache=True)
    with suppress(FileExistsError):
        s3.call_s3("create_bucket", Bucket="xpool")
    return os.environ["XPOOL_TEST_S3"]


@pytest.fixture
def s3(s3_endpoint):
    """An empty folder in a bucket."""
    return locate(f"s3://xpool/{uuid4().hex}")
