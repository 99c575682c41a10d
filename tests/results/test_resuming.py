"""A job that is stopped or cut off carries on, on a disk and on S3."""

import os
import shutil
from itertools import count

import pytest
import s3fs
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

import xpool
from tests.running import After, job, load, run, run_once
from tests.samples import assert_same_bits, ocean
from xpool.errors import ConflictError
from xpool.execution.watching import StoppedError, Watcher
from xpool.formats.zarr.reader import is_store
from xpool.planning.blocks import numbered
from xpool.planning.sweeps import Sweep
from xpool.results import locks
from xpool.results.journal import Journal
from xpool.results.staging import discard_staging, staged, staging_folder
from xpool.storage import open_store

SOURCE = ocean(times=12, rows=8, columns=10)
POOLED = xpool.pool(SOURCE, window=2, engine="numpy").sst
BY_STEP = {"chunks": {"time": 1}}


@pytest.fixture
def source(tmp_path):
    SOURCE.to_zarr(tmp_path / "sst.zarr", encoding={"sst": {"chunks": (1, 8, 10)}})
    return tmp_path / "sst.zarr"


@pytest.fixture
def written(monkeypatch):
    """The time step of each block that is written."""
    steps, run = [], Sweep.run

    def logged(self, number, *arguments):
        run(self, number, *arguments)
        steps.append(numbered(self.tiling.grid, self.tiling.block, number)["time"].start)

    monkeypatch.setattr(Sweep, "run", logged)
    return steps


def stopped(spec, blocks=6, **options):
    watcher = After(blocks)
    with pytest.raises(StoppedError):
        run_once(spec, watcher, **options)
    return watcher.reports[-1]


def others(folder, target):
    return [key for key in open_store(folder).files() if key.split("/")[0] != target.name]


@pytest.mark.parametrize("name", ["out.zarr", "out.nc"])
def test_finished_blocks_are_not_done_again(source, folder, name, written):
    spec = job(source, folder / name, **BY_STEP)
    done = stopped(spec)
    assert not (folder / name).exists()
    written.clear()
    watcher = After(99)
    run_once(spec, watcher, threads=3)
    assert (watcher.reports[0], sorted(written)) == (done, list(range(done, 12)))
    assert_same_bits(load(folder / name).sst, POOLED)
    discard_staging(folder / name, "job")
    assert others(folder, folder / name) == []


def test_the_command_starts_afresh_for_other_options_or_a_changed_source(source, tmp_path):
    stopped(job(source, tmp_path / "a.zarr", reduction="max", **BY_STEP), job_id=None)
    assert_same_bits(run(source, tmp_path / "a.zarr", **BY_STEP).sst, POOLED)

    stopped(job(source, tmp_path / "b.zarr", **BY_STEP), job_id=None)
    (SOURCE * 2).to_zarr(source, mode="w", encoding={"sst": {"chunks": (1, 8, 10)}})
    assert_same_bits(run(source, tmp_path / "b.zarr", **BY_STEP).sst, POOLED * 2)


def test_a_service_job_fails_if_its_source_changed_between_runs(source, tmp_path):
    spec = job(source, tmp_path / "out.zarr", **BY_STEP)
    stopped(spec)
    (SOURCE * 2).to_zarr(source, mode="w")
    with pytest.raises(xpool.PoolingError, match="changed while the job ran"):
        run_once(spec)


def test_a_result_that_was_removed_before_its_job_ended_is_made_again(source, folder):
    spec = job(source, folder / "out.zarr")
    run_once(spec)
    open_store(folder / "out.zarr").remove_folder()
    run_once(spec)
    assert_same_bits(load(folder / "out.zarr").sst, POOLED)


def test_an_unreadable_journal_costs_only_the_work(source, tmp_path):
    spec = job(source, tmp_path / "out.zarr", **BY_STEP)
    stopped(spec)
    (staging_folder(tmp_path / "out.zarr") / "journal").write_bytes(b"")
    run_once(spec)
    assert_same_bits(load(tmp_path / "out.zarr").sst, POOLED)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (shutil.rmtree, "vanished while the job ran"),
        (lambda path: (SOURCE * 2).to_zarr(path, mode="w"), "changed while the job ran"),
        (lambda path: zarr.open_array(path / "sst").attrs.update(units="K"), "changed while"),
    ],
)
def test_a_store_that_changes_midway_fails_the_job(tmp_path, change, cause):
    source = tmp_path / "sst.zarr"
    SOURCE.to_zarr(source, consolidated=False)
    with pytest.raises(xpool.PoolingError, match=cause):
        run_once(job(source, tmp_path / "out.zarr", **BY_STEP), After(2, lambda: change(source)))
    assert not (tmp_path / "out.zarr").exists()


def test_any_file_of_a_series_that_changes_fails_the_job(folder, tmp_path):
    def write(part, data):
        data.isel(time=slice(4 * part, 4 * part + 4)).to_netcdf(tmp_path / "part.nc")
        (folder / f"{part}.nc").write_bytes((tmp_path / "part.nc").read_bytes())

    for part in range(3):
        write(part, SOURCE)
    spec = job(f"{folder}/*.nc", tmp_path / "out.zarr", **BY_STEP)
    with pytest.raises(xpool.PoolingError, match=r"'0.nc' changed while"):
        run_once(spec, After(8, lambda: write(0, SOURCE + 1)))


class Crash(BaseException):
    pass


def crashing(monkeypatch, armed, after):
    """Once armed, so many changes to storage work, and no later one does."""
    left = [after]

    def guard():
        left[0] -= armed()
        if left[0] < 0:
            raise Crash

    for name in ("rename", "replace", "unlink", "rmdir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *a, real=real, **k: guard() or real(*a, **k))
    for name in ("pipe_file", "cp_file", "rm_file"):
        filesystem = s3fs.S3FileSystem
        real = getattr(filesystem, f"_{name}")

        async def call(*arguments, real=real, **keywords):
            try:
                guard()
            except Crash:
                raise RuntimeError("crash") from None
            return await real(*arguments, **keywords)

        for instance in filesystem._cache.values():
            monkeypatch.setattr(
                instance, name, s3fs.core.sync_wrapper(call.__get__(instance), instance)
            )


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", ["out.zarr", "out.nc"])
def test_a_crash_at_any_step_of_publishing_shows_no_mix_and_loses_nothing(source, folder, name):
    target, old = folder / name, xpool.pool(SOURCE, "max", window=2, engine="numpy").sst
    spec = job(source, target, overwrite=True, chunks={"time": 6})
    for steps in count():
        run(source, target, reduction="max", overwrite=True, chunks={"time": 4})
        watcher = Watcher()
        armed = []
        watcher.will_publish = lambda armed=armed: armed.append(1)
        with pytest.MonkeyPatch.context() as patch:
            crashing(patch, armed.__len__, steps)
            try:
                run_once(spec, watcher)
                break
            except (Crash, RuntimeError):
                pass
        if open_store(target).is_file() or is_store(target):
            found = load(target).sst
            assert found.equals(old) or found.equals(POOLED)
        run_once(spec)
        assert_same_bits(load(target).sst, POOLED)
        discard_staging(target, "job")
        assert others(folder, target) == []
    assert steps >= 3


def test_giving_up_between_the_two_renames_brings_the_old_result_back(
    source, tmp_path, monkeypatch
):
    target, real = tmp_path / "out.zarr", os.replace
    old = run(source, target, reduction="max")

    def replace(staged, to):
        if str(to) == str(target):
            raise PermissionError(13, "Permission denied")
        real(staged, to)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(PermissionError):
        run(source, target, overwrite=True)
    xr.testing.assert_identical(load(target), old)


def test_every_file_and_folder_is_synced_before_the_job_ends(source, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino) or fsync(file))
    for name in ("new/out.zarr", "new/out.nc"):
        run(source, tmp_path / name, **BY_STEP)
    made = [tmp_path, tmp_path / "new", *(tmp_path / "new").rglob("*")]
    assert len(made) > 30
    assert [path for path in made if path.stat().st_ino not in synced] == []


def test_a_target_that_appears_meanwhile_is_kept(source, folder):
    target = folder / "out.nc"
    with pytest.raises(ConflictError, match="exists"):
        run_once(job(source, target, **BY_STEP), After(2, lambda: target.write_text("another's")))
    assert target.read_text() == "another's"


def test_two_jobs_cannot_share_a_target(source, folder):
    target = folder / "out.zarr"

    def second():
        with pytest.raises(ConflictError, match="Another job is writing"):
            run(source, target, reduction="max")

    watcher = After(2, second)
    run_once(job(source, target, **BY_STEP), watcher)
    assert watcher.action is None
    assert_same_bits(load(target).sst, POOLED)


def test_a_lease_that_has_run_out_is_taken_and_its_old_holder_cannot_publish(s3, monkeypatch):
    with locks.locked(s3, "first", s3) as check:
        now = locks.time.time
        monkeypatch.setattr(locks, "time", type("Later", (), {"time": lambda: now() + 60}))
        with locks.locked(s3, "second", s3), pytest.raises(ConflictError):
            check()


def test_a_straggler_brings_nothing_back(source, folder, monkeypatch):
    target, run, late = folder / "out.zarr", Sweep.run, []

    def cancel_then_write(self, number, space, arrays):
        if not late:
            late.append(number)
            space.remove()
        run(self, number, space, arrays)

    monkeypatch.setattr(Sweep, "run", cancel_then_write)
    with pytest.raises(xpool.PoolingError, match="was removed"):
        run_once(job(source, target))
    assert [key.rpartition("/")[2] for key in open_store(folder).files()] == ["journal"]


def test_one_job_does_not_discard_the_work_of_the_next(source, tmp_path):
    stopped(job(source, tmp_path / "out.zarr", **BY_STEP), job_id="next")
    discard_staging(tmp_path / "out.zarr", "earlier")
    with staged(tmp_path / "out.zarr", "next") as staging:
        assert staging.journal.count_done(range(12)) >= 6


@given(st.permutations(range(12)), st.integers(0, 12), st.integers(0, 12))
def test_the_journal_knows_what_is_left(order, finished, first):
    journal = Journal.model_construct(done=[])
    for number in order[:finished]:
        journal.mark_done(number)
    left = sorted(number for number in order[finished:] if number >= first)
    assert list(journal.remaining(range(first, 12))) == left
    assert journal.count_done(range(first, 12)) == 12 - first - len(left)
    assert len(journal.done) <= 12 - finished + 1
