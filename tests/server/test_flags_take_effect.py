"""A service whose data and store are in a bucket, and whose limits are low."""

import pytest

from tests.harness import LONG_JOB, refusal, serving
from tests.s3 import SECRET
from tests.server.guarded import JOB


@pytest.mark.slow
def test_urls_and_limits(data, s3, tmp_path):
    content, log = (data / "sst.nc").read_bytes(), tmp_path / "log"
    (s3 / "data/far.nc").write_bytes(content)
    flags = ("--workers", 1, "--store", s3 / "store", "--max-jobs", 1, "--max-queue", 1)
    variables = {"XPOOL_DATA": f".:{s3}/data", "XPOOL_MAX_WINDOW": "5"}
    with (
        log.open("w") as stderr,
        serving(data, *flags, variables=variables, stderr=stderr) as service,
    ):
        upload = service.http.post("/uploads", content=content).json()["source"]
        jobs = [service.run(**JOB | {"source": one}) for one in (upload, f"{s3}/data/far.nc")]
        assert service.open(jobs[0]).sst.equals(service.open(jobs[1]).sst)
        kept = s3 / "store/uploads" / upload.removeprefix("upload:") / "upload"
        assert kept.read_bytes() == content
        assert service.http.delete(f"/uploads/{upload}").status_code == 204
        assert not kept.exists()

        assert "--max-window" in refusal(service.post(**JOB | {"window": 6}), 422)
        service.wait_for_blocks(service.submit(**LONG_JOB))
        service.submit(**JOB)
        busy = service.post(**JOB)
        refusal(busy, 429)
        assert int(busy.headers["retry-after"]) > 0
        assert SECRET not in service.http.get("/jobs").text
    assert SECRET not in log.read_text()
