"""One result for each source file."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import xpool
from tests.harness import is_gone, python, until
from tests.running import After, job, load
from tests.samples import assert_same_bits, leftovers, ocean
from xpool.cli import running
from xpool.cli.running import run_here
from xpool.execution import one_file
from xpool.execution.each_file import run_files
from xpool.execution.threads import local_threads
from xpool.execution.watching import StoppedError, Watcher
from xpool.planning.submission import dry_run, plan_submitted
from xpool.results.ledger import Ledger, discard_ledger
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver
from xpool.storage import open_store


@pytest.fixture(autouse=True)
def days(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The tests' process has threads, so it must not fork. Whole commands do.
    monkeypatch.setattr(running, "local_processes", local_threads)
    (tmp_path / "in").mkdir()
    for day in range(4):
        ocean(seed=day).to_netcdf(f"in/day{day}.nc")


def run(source="in/*.nc", target="out/{stem}.nc", plan_only=False, **options):
    inputs = {"source": source, "target": target, "engine": "numpy", "window": 2}
    spec = JobSpec(inputs=inputs | options)
    return run_here(spec, plan_only=plan_only, scheduler=None, threads=1)


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def statuses(outcomes):
    return [one.status for one in outcomes.files]


def assert_pooled(place, seed, **options):
    expected = xpool.pool(ocean(seed=seed), **{"window": 2, "engine": "numpy"} | options)
    assert_same_bits(load(place).sst, expected.sst)


def command(*words, **popen):
    line = ["pool", *words, "--window", "2", "--engine", "numpy"]
    return python("-m", "xpool", *line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **popen)


def completed(*words):
    with command(*words) as process:
        out, errors = process.communicate(timeout=120)
    return process.returncode, out, errors


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("{stem}.zarr", "day{}.zarr"),
        ("{name}", "day{}.nc"),
        ("{parent}/{ Stem }/coarse.nc", "in/day{}/coarse.nc"),
    ],
)
def test_each_result_is_that_of_its_file(folder, template, name):
    assert statuses(run(target=f"{folder}/{template}")) == ["written"] * 4
    for day in range(4):
        assert_pooled(folder / name.format(day), day)
    assert not [key for key in open_store(folder).files() if ".xpool-" in key]


def test_each_result_can_be_appended_to(tmp_path):
    for steps in (2, 3, 3):
        for day in range(4):
            ocean(seed=day).isel(time=slice(steps)).to_netcdf(f"in/day{day}.nc")
        assert statuses(run(target="out/{stem}.zarr", append="time")) == ["written"] * 4
    assert_pooled(tmp_path / "out/day2.zarr", 2)


def test_a_link_lends_its_own_name(tmp_path):
    (tmp_path / "links").mkdir()
    for name in ("a [1].nc", "b.nc"):
        (tmp_path / "links" / name).symlink_to(tmp_path / "in/day2.nc")
    run(["links/*.nc", "links/b.nc"], "out/{name}")
    assert names("out") == ["a [1].nc", "b.nc"]
    assert_pooled(tmp_path / "out/a [1].nc", 2)


def test_each_file_has_its_own_mask(tmp_path):
    (tmp_path / "clouds").mkdir()
    for day in range(3):
        (ocean(seed=9 + day).sst > 15).astype("i1").to_netcdf(f"clouds/day{day}.nc")
    outcomes = run(mask={"source": "clouds/{name}"}, keep_going=True)
    assert statuses(outcomes) == ["written"] * 3 + ["failed"]
    assert "no file 'clouds/day3.nc'" in outcomes.files[3].message
    masked = ocean(seed=1).where(ocean(seed=10).sst > 15)
    xr.testing.assert_allclose(load(tmp_path / "out/day1.nc").sst, xpool.pool(masked, window=2).sst)


def test_existing_targets(tmp_path):
    run("in/day1.nc", window=4)
    with pytest.raises(xpool.PoolingError, match=r"day1.nc exists \(1 of 4 do\).*skip_existing"):
        run()
    assert names("out") == ["day1.nc"]
    assert statuses(run(skip_existing=True)) == ["written", "skipped", "written", "written"]
    assert_pooled(tmp_path / "out/day1.nc", 1, window=4)
    assert statuses(run(skip_existing=True)) == ["skipped"] * 4
    assert statuses(run(overwrite=True)) == ["written"] * 4
    assert_pooled(tmp_path / "out/day1.nc", 1)


def test_results_beside_their_sources_are_not_pooled_again():
    run(target="in/{stem}_coarse.nc")
    again = run(target="in/{stem}_coarse.nc", skip_existing=True)
    assert (statuses(again), len(names("in"))) == (["skipped"] * 4, 8)
    assert "Left out 'day0_coarse.nc'" in again.warnings[0]


@pytest.mark.parametrize(
    ("source", "target", "options", "cause"),
    [
        (["in/*.nc", "other/*.nc"], "out/{stem}.nc", {}, "would share the target .*day2.nc"),
        ("in/*.nc", "in/{name}", {"overwrite": True}, "would change"),
        ("in/*.nc", "{parent}", {}, "would share"),
        ("other/*.nc", "{parent}", {}, "would change"),
        ("in/*.nc", "out/{steem}.nc", {}, "unknown placeholder {steem}"),
        ("in/*.nc", "out/{file_name}.nc", {}, "unknown placeholder {file_name}"),
        ("in/*.nc", "out/{stem:03}.nc", {}, "unknown placeholder {stem:03}"),
        ("in/*.nc", "out/{}.nc", {}, "unknown placeholder {}"),
        ("in/*.nc", "out.nc", {"keep_going": True}, "keep_going is for one result for each"),
        ("in/*.nc", "out/{name}", {"skip_existing": True, "overwrite": True}, "contradict"),
        ("in/*.nc", "out/", {}, "give 'out/{stem}.nc'"),
        ("in/*.nc", "empty", {}, "give 'empty/{stem}.nc'"),
        ("in/*.tif", "out/{name}", {"keep_going": True}, "No file matches"),
    ],
)
def test_refusals_come_first(tmp_path, source, target, options, cause):
    for name in ("other", "empty"):
        (tmp_path / name).mkdir()
    ocean().to_netcdf("other/day2.nc")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(xpool.PoolingError, match=cause):
        run(source, target, **options)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_becomes_a_store_where_that_is_meant(tmp_path):
    (tmp_path / "empty").mkdir()
    run("in/day0.nc", "empty")
    assert xr.open_zarr("empty").sst.shape == (3, 10, 18)


def test_a_dry_run_lists_the_files_that_are_left(tmp_path):
    run("in/day0.nc")
    plan = dry_run(run(plan_only=True))
    assert plan.files == [f"{tmp_path}/in/day{day}.nc" for day in range(4)]
    assert plan.targets == [f"{tmp_path}/out/day{day}.nc" for day in range(4)]
    assert plan.replaces
    assert "day0.nc exists" in plan.warnings[0]
    left = dry_run(run(plan_only=True, skip_existing=True))
    assert (left.files, left.replaces, left.warnings) == (plan.files[1:], False, [])


def run_until(watcher, job_id, **options):
    with local_threads(1) as workers:
        spec = job("in/*.nc", "out/{stem}.nc", **options)
        plan = plan_submitted(spec, UnconfinedResolver(), workers.capacity())
        return run_files(plan, job_id, workers, watcher)


def test_an_interrupted_job_pools_only_what_is_left_or_has_changed(tmp_path):
    with pytest.raises(StoppedError):
        run_until(After(2), None)
    with pytest.raises(xpool.PoolingError, match="exists"):
        run(window=3)
    assert not dry_run(run(plan_only=True)).warnings
    first = (tmp_path / "out/day0.nc").stat()
    ocean(seed=7).to_netcdf("in/day1.nc")
    assert statuses(run()) == ["written"] * 4
    assert os.path.samestat(first, (tmp_path / "out/day0.nc").stat())
    for day, seed in enumerate([0, 7, 2, 3]):
        assert_pooled(tmp_path / f"out/day{day}.nc", seed)
    assert not leftovers(tmp_path)


def test_jobs_on_other_files_share_a_template():
    meanwhile = []
    watcher = After(1, lambda: meanwhile.append(run("in/day3.nc")))
    with local_threads(1) as workers:
        spec = job("in/day[012].nc", "out/{stem}.nc")
        plan = plan_submitted(spec, UnconfinedResolver(), workers.capacity())
        assert statuses(run_files(plan, None, workers, watcher)) == ["written"] * 3
    assert statuses(*meanwhile) == ["written"]


def test_a_result_that_another_job_has_replaced_does_not_count():
    with pytest.raises(StoppedError):
        run_until(After(1), None)
    run("in/day0.nc", "out/day0.nc", window=4, overwrite=True)
    assert "exists" in run(keep_going=True).files[0].message


@pytest.mark.parametrize("step", ["begin", "finish", "tidy"])
@pytest.mark.parametrize("job_id", [None, "job"])
def test_a_crash_between_any_two_records(tmp_path, monkeypatch, step, job_id):
    def crash(*_):
        raise StoppedError

    with monkeypatch.context() as patched, pytest.raises(StoppedError):
        patched.setattr(Ledger, step, crash)
        run_until(Watcher(), job_id)
    assert statuses(run_until(Watcher(), job_id)) == ["written"] * 4
    discard_ledger(tmp_path / "out/{stem}.nc", job("in/*.nc", "out/{stem}.nc"), job_id)
    assert names("out") == [f"day{day}.nc" for day in range(4)]


def test_a_crash_while_the_ledger_is_removed_leaves_nothing_for_good(tmp_path, monkeypatch):
    def crash(folder):
        raise StoppedError

    run_until(Watcher(), "job")
    with monkeypatch.context() as patched, pytest.raises(StoppedError):
        patched.setattr(shutil, "rmtree", crash)
        discard_ledger(tmp_path / "out/{stem}.nc", None, "job")
    assert leftovers(tmp_path)
    discard_ledger(tmp_path / "out/{stem}.nc", None, "job")
    assert not leftovers(tmp_path)


def test_large_files_are_cut_into_blocks_and_leave_nothing_when_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(one_file, "_LARGE_BYTES", 50_000)
    ocean(times=40, seed=1).to_netcdf("in/day1.nc")
    messages = []

    class Stopping(Watcher):
        def report(self, done, total, message):
            messages.append(message)
            if "blocks done" in message and " 0 of" not in message:
                self.stop.set()

    with pytest.raises(StoppedError):
        run_until(Stopping(), "job", chunks={"time": 1})
    assert messages[-1].startswith("3 of 4 files done. day1.nc: ")
    discard_ledger(tmp_path / "out/{stem}.nc", None, "job")
    assert names("out") == ["day0.nc", "day2.nc", "day3.nc"]
    run(skip_existing=True)
    expected = xpool.pool(ocean(times=40, seed=1), window=2, engine="numpy")
    assert_same_bits(load(tmp_path / "out/day1.nc").sst, expected.sst)


def test_warnings_name_their_files():
    for day in (1, 2):
        ocean().assign(note=("lat", np.array(["a"] * 20))).to_netcdf(f"in/day{day}.nc")
    (warning,) = run().warnings
    assert warning.startswith("In 'day1.nc' and 1 more: ")
    assert "'note'" in warning


def test_the_summary_names_every_file_that_failed(tmp_path):
    (tmp_path / "in/day1.nc").write_bytes(b"not NetCDF")
    line = "in/*.nc", "in/absent.nc", "out/{stem}.nc", "--keep-going"
    status, out, errors = completed(*line, "--json")
    summary, *named = errors[errors.index("Error: ") :].splitlines()
    assert (status, summary[:34]) == (1, "Error: Files: 3 written, 2 failed.")
    assert [one.split(":")[0] for one in named] == [
        f"{tmp_path}/in/{name}.nc" for name in ("day1", "absent")
    ]
    assert json.loads(out)["status"] == "failed"
    assert names("out") == ["day0.nc", "day2.nc", "day3.nc"]
    assert_pooled(tmp_path / "out/day3.nc", 3)


def test_without_keep_going_the_first_failure_ends_the_job(tmp_path):
    for day in range(4, 30):
        os.link("in/day1.nc", f"in/day{day}.nc")
    (tmp_path / "in/day0.nc").write_bytes(b"not NetCDF")
    outcomes = run()
    assert (statuses(outcomes)[0], statuses(outcomes)[-1]) == ("failed", "not reached")
    assert len(names("out")) == statuses(outcomes).count("written")
    assert "Set keep_going" in outcomes.summary()
    assert not leftovers(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_command_that_is_ended_carries_on(tmp_path, number):
    for day in range(4, 100):
        os.link("in/day3.nc", f"in/day{day}.nc")
    # A shell ignores Ctrl-C for what it starts in the background.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with command("in/*.nc", "out/{stem}.nc", start_new_session=True, preexec_fn=heed) as process:
        until((tmp_path / "out/day5.nc").exists)
        children = psutil.Process(process.pid).children()
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        errors = process.communicate()[1]
    until(lambda: all(map(is_gone, children)))
    assert "Traceback" not in errors
    assert not (tmp_path / "out/day99.nc").exists()
    assert completed("in/*.nc", "out/{stem}.nc")[:2] == (
        0,
        "Wrote out/{stem}.nc. Files: 100 written.\n",
    )
    assert len(names("out")) == 100
    assert_pooled(tmp_path / "out/day99.nc", 3)


@pytest.mark.slow
def test_a_file_that_kills_its_process_fails_alone(tmp_path, monkeypatch):
    deadly = (
        "import os, sys\n"
        "def hook(event, args):\n"
        "    if event == 'open' and str(args[0]).rstrip('/').endswith('in/day2.nc'):\n"
        "        os.kill(os.getpid(), 9)\n"
        "sys.addaudithook(hook)\n"
    )
    (tmp_path / "sitecustomize.py").write_text(deadly)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    status, _, errors = completed("in/*.nc", "out/{stem}.nc", "--keep-going")
    assert status == 1
    assert "day2.nc: One block keeps killing its worker" in errors
    assert names("out") == ["day0.nc", "day1.nc", "day3.nc"]
