import json
from pathlib import Path

import pytest

from tests.execution.parts import SLOW_SOURCE


@pytest.fixture
def blocks(data, tmp_path, monkeypatch):
    """Lists the blocks of the slow job that Dask workers have written, with their process ids."""
    SLOW_SOURCE.to_zarr(data / "slow.zarr")
    log = tmp_path / "blocks"
    log.touch()
    monkeypatch.setenv("BLOCK_LOG", str(log))
    preload = [str(Path(__file__).with_name("preload.py"))]
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", json.dumps(preload))

    def written():
        lines = [line.split() for line in log.read_text().splitlines()]
        return [(int(step), int(pid)) for name, step, pid in lines if name == "slow"]

    return written
