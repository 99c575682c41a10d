"""Generated requests get no 5xx, and no answer that the OpenAPI document does not describe."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fixtures import write_samples
from tests.harness import serving
from tests.server.guarded import TOKEN

CONFIG = Path(__file__).with_name("schemathesis.toml")


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_schemathesis_finds_nothing(tmp_path):
    seed, examples = os.environ.get("XPOOL_TEST_FUZZ", "1,20").split(",")
    with serving(write_samples(tmp_path / "data"), "--workers", 1, token=TOKEN) as service:
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "--config-file", CONFIG),
            *("run", f"{service.url}/openapi.json", "--suppress-health-check", "all"),
            *("--header", f"Authorization: Bearer {TOKEN}", "--request-timeout", "120"),
            *("--seed", seed, "--max-examples", examples, "--generation-database", "none"),
        ]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(ended.stdout, ended.stderr)
        assert ended.returncode == 0
        assert service.http.get("/jobs").json()["jobs"]
