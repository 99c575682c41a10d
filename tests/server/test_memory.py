"""Requests that open sources share the service's memory."""

import threading
import time

import anyio
import pytest
import zarr

from tests.formats.helpers import opened
from xpool.errors import UnavailableError
from xpool.formats import detect
from xpool.server.threads import ThreadLimit


def store(path, steps=1, notes=1):
    group = zarr.create_group(path, attributes={"notes": [0] * notes})
    group.create_array("v", shape=(2, 2), dtype="f4", dimension_names=("y", "x"))
    group.create_array("time", shape=(steps,), dtype="f8", dimension_names=("time",))
    return path


def four_at_once(work):
    async def run():
        limit = ThreadLimit(4)
        async with anyio.create_task_group() as group:
            for _ in range(4):
                group.start_soon(limit.run, work)

    anyio.run(run)


@pytest.mark.slow
@pytest.mark.parametrize("large", [{"steps": 2**21}, {"notes": 10**5}])
def test_large_sources_are_open_one_at_a_time(tmp_path, large):
    source, held, seen = store(tmp_path, **large), [], []

    def look():
        held.append(opened(source))
        time.sleep(0.1)
        seen.append(len(held))
        held.pop()

    four_at_once(look)
    assert seen == [1] * 4


def test_ordinary_sources_are_open_side_by_side(tmp_path):
    source, all_open = store(tmp_path), threading.Barrier(4)
    four_at_once(lambda: (opened(source), all_open.wait(30)))


@pytest.mark.slow
def test_a_lack_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def too_much(*_):
        return bytearray(2**60)

    monkeypatch.setattr(detect, "with_own_dims", too_much)
    with pytest.raises(UnavailableError, match="not enough memory"):
        opened(store(tmp_path))
    with pytest.raises(UnavailableError, match="out of memory"):
        anyio.run(ThreadLimit(1).run, too_much)
