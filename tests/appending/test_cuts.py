"""An append that is cut off leaves a target that opens, and the next run completes it."""

import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from tests.appending.nights import (
    DAYS,
    append,
    assert_same,
    in_one_job,
    stored,
    write_days,
)
from tests.running import job, run_once
from tests.samples import leftovers
from xpool.execution.watching import StoppedError, Watcher
from xpool.results.staging import discard_staging
from xpool.results.targets import check_target
from xpool.schema.formats import FORMATS

# The last period changes, in a chunk that it shares with a finished one, and another begins.
OPTIONS = {"window": "2D", "reduction": ["min", "max"], "target_chunks": {"time": 2, "lat": 2}}
FLAGS = "--window=2D --reduction=min,max --target-chunks=time=2,lat=2 --engine=numpy --append=time"
KILLED_AT_A_RENAME = """
import os, runpy, signal, sys
left = [int(sys.argv.pop(1))]
def hook(event, arguments):
    if event == "os.rename" and "grown.zarr" in str(arguments[1]):
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
        left[0] -= 1
sys.addaudithook(hook)
runpy.run_module("xpool", run_name="__main__")
"""


class CutOff(Watcher):
    """Stops a job before one of the writes to its target."""

    def __init__(self, writes):
        super().__init__()
        self.writes, self.is_publishing = writes, False

    def will_publish(self):
        self.is_publishing = True

    def check(self):
        self.writes -= self.is_publishing
        if self.writes < 0:
            raise StoppedError


def is_killed(renames, source, target):
    words = [str(renames), "pool", str(source), str(target), *FLAGS.split()]
    ended = subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, *words], check=False)
    assert ended.returncode in (0, -signal.SIGKILL)
    return bool(ended.returncode)


def assert_old_or_new(target, old, new):
    found = stored(target)
    assert found.sizes["time"] in (old.sizes["time"], new.sizes["time"])
    before = old.reindex(time=found.time)
    after = new.isel(time=slice(found.sizes["time"]))
    for name, one in found.data_vars.items():
        is_new = (one == after[name]) | (one.isnull() & after[name].isnull())
        is_old = (one == before[name]) | (one.isnull() & before[name].isnull())
        assert (is_new | (is_old & found.time.isin(old.time))).all()
    check_target(target, FORMATS["zarr"], overwrite=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "zarr_format"), [("disk", 2), ("disk", 3), ("s3", 3)], indirect=["folder"]
)
def test_publishing_is_cut_off_before_each_write(folder, tmp_path, zarr_format):
    options = OPTIONS | {"zarr_format": zarr_format}
    days = sorted(map(str, write_days(tmp_path / "days", range(7)).parent.iterdir()))
    old, new, newer = (in_one_job(days[:stop], tmp_path, **options) for stop in (3, 5, 7))
    for writes in count():
        append(days[:3], target := folder / f"{writes}.zarr", **options)
        spec = job(days[:5], target, append="time", **options)
        try:
            run_once(spec, CutOff(writes))
            break
        except StoppedError:
            assert_old_or_new(target, old, new)
        if writes % 3 == 0:  # As a service carries on.
            run_once(spec)
        elif writes % 3 == 1:
            discard_staging(target, "job")
            append(days[:5], target, **options)
        else:  # The next night has come.
            append(days, target, **options)
        assert_same(stored(target), newer if writes % 3 == 2 else new)
        check_target(target, FORMATS["zarr"], overwrite=True)
    assert writes > 7


@pytest.mark.slow
def test_the_command_is_killed_at_each_change_to_its_target(tmp_path):
    append(source := write_days(tmp_path / "days", range(3)), tmp_path / "first.zarr", **OPTIONS)
    old = stored(tmp_path / "first.zarr")
    new = in_one_job(write_days(tmp_path / "days", [3, 4]), tmp_path, **OPTIONS)
    for renames in count():
        target = shutil.copytree(tmp_path / "first.zarr", tmp_path / f"{renames}/grown.zarr")
        if not is_killed(renames, source, target):
            break
        assert_old_or_new(target, old, new)
        append(source, target, **OPTIONS)
        assert_same(stored(target), new)
    assert renames > 10
    assert not leftovers(tmp_path)


@pytest.mark.slow
def test_the_command_is_killed_between_the_two_renames_of_a_rebuild(tmp_path):
    append(write_days(tmp_path / "days", range(3)), target := tmp_path / "grown.zarr", **OPTIONS)
    source = write_days(tmp_path / "days", [3], DAYS.astype("f8"))
    assert is_killed(0, source, target)
    assert not target.exists()
    append(write_days(tmp_path / "days", [4]), target, **OPTIONS)
    assert_same(stored(target), in_one_job(source, tmp_path, **OPTIONS))


def test_a_period_that_a_cut_append_changed_is_not_trusted(tmp_path):
    source, target = write_days(tmp_path / "days", range(3)), tmp_path / "grown.zarr"
    append(source, target, **OPTIONS)
    new = in_one_job(write_days(tmp_path / "days", [3]), tmp_path, **OPTIONS)
    with pytest.raises(StoppedError):
        run_once(job(source, target, append="time", **OPTIONS), CutOff(2))
    discard_staging(target, "job")
    assert not stored(target).equals(new)
    assert append(source, target, **OPTIONS).document().append.kept == 1
    assert_same(stored(target), new)
