"""What an append reads, writes and refuses, as a source changes from night to night."""

import os
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr

from tests.appending.nights import (
    DAYS,
    MONTHLY,
    append,
    assert_as_one_job,
    assert_same,
    grow_store,
    in_one_job,
    run,
    stamps,
    stored,
    write_days,
)
from tests.running import After, job, run_once
from tests.samples import leftovers, ocean
from xpool import PoolingError
from xpool.errors import ConflictError
from xpool.execution.run import reusing, run_job
from xpool.execution.threads import local_threads
from xpool.execution.watching import Watcher
from xpool.planning.plan import make_plan
from xpool.planning.submission import dry_run
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver

WEEK = {"window": {"time": 7}, "stride": 1}


@pytest.fixture
def days(tmp_path):
    return tmp_path / "days"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "grown.zarr"


def opened(plan):
    return [int(path.stem[3:]) for path in plan.sources.files]


def work(plan):
    return plan.document().append.kept, plan.document().append.computed


def assert_refused(match, source, target, **options):
    before = stamps(target)
    with pytest.raises(PoolingError, match=match):
        append(source, target, **options)
    assert stamps(target) == before


@pytest.mark.parametrize(
    "layout",
    [{}, {"zarr_format": 2}, {"target_chunks": {"time": 2}, "target_shards": {"time": 4}}],
    ids=["3", "2", "sharded"],
)
def test_one_command_makes_extends_and_then_leaves_the_target(folder, days, tmp_path, layout):
    target = folder / "grown.zarr"
    assert work(append(write_days(days, [0]), target, **layout)) == (0, 1)
    source = write_days(days, range(1, 6))
    assert work(append(source, target, **layout)) == (1, 5)
    assert_as_one_job(source, target, tmp_path, **layout)
    before = stamps(target)
    again = append(source, target, **layout)
    assert (again.is_done, again.document().blocks, stamps(target)) == (True, 0, before)
    assert work(append(source, target, overwrite=True, **layout)) == (0, 6)
    assert not leftovers(tmp_path)


@pytest.mark.parametrize(
    ("options", "first_read", "steps"),
    [
        ({}, 34, (34, 1)),
        (MONTHLY, 31, (1, 1)),
        (WEEK, 28, (28, 1)),
        (WEEK | {"padding": 3}, 28, (31, 4)),
        ({"window": {"time": 4}, "ceil_mode": True}, 32, (8, 1)),
        ({"window": {"time": 4}}, 34, (8, 0)),
        ({"window": "1D"}, 34, (34, 1)),
        ({"window": "1D", "then": WEEK}, 28, (28, 1)),
        (MONTHLY | {"weights": "duration"}, 31, (1, 1)),
        ({"window": {"time": "all"}}, 0, (0, 1)),
    ],
)
def test_only_the_files_under_new_windows_are_opened(days, target, options, first_read, steps):
    append(write_days(days, range(34)), target, **options)
    plan = append(source := write_days(days, [34]), target, **options)
    assert (opened(plan), work(plan)) == ([*range(first_read, 35)], steps)
    assert opened(append(source, target, **options)) == [34]


def test_a_store_is_read_and_watched_only_at_its_end(tmp_path, target):
    append(source := grow_store(tmp_path / "sst.zarr", 20), target)
    expected = in_one_job(grow_store(source, 22), tmp_path)
    spoil = After(0, lambda: (source / "sst/c/3/0/0").write_bytes(b"no chunk"))
    run_once(job(source, target, append="time"), spoil)
    assert_same(stored(target), expected)

    last = grow_store(source, 23) / "sst/c/22/0/0"
    with pytest.raises(PoolingError, match="changed while the job ran"):
        run_once(job(source, target, append="time"), After(0, lambda: os.utime(last, (0, 0))), "2")


def test_the_plan_has_only_the_work_that_is_left(days, target):
    options = {"target_chunks": {"time": 3}}
    append(write_days(days, range(9)), target, **options)
    before = stamps(target)
    plan = dry_run(append(write_days(days, [9]), target, plan_only=True, **options))
    assert (plan.blocks, plan.decoded_bytes, plan.replaces) == (1, DAYS.sst[0].nbytes, False)
    assert stamps(target) == before


def test_chunks_are_small_whatever_the_first_nights_length(tmp_path):
    large = ocean(times=3, rows=1024, columns=1024)
    for name, source, stop, chunks in [
        ("one", DAYS, 1, (1024, 2, 3)),
        ("many", DAYS, 70, (1024, 2, 3)),
        ("large", large, 3, (1, 512, 512)),
    ]:
        append(grow_store(tmp_path / f"{name}.zarr", stop, source), tmp_path / f"out/{name}.zarr")
        assert zarr.open_array(tmp_path / f"out/{name}.zarr/sst").chunks == chunks


def test_full_chunks_and_the_grid_are_not_written_again(days, target):
    append(write_days(days, range(5)), target, target_chunks={"time": 2})
    before = stamps(target)
    append(write_days(days, [5, 6]), target, target_chunks={"time": 2})
    written = {key for key, stamp in stamps(target).items() if stamp != before.get(key)}
    assert {key for key in written if "/c/" in key} == {"sst/c/2/0/0", "sst/c/3/0/0", "time/c/0"}


@pytest.mark.parametrize("options", [{}, {"window": "1D"}, {"reduction": "max"}])
def test_naming_only_each_new_file_gives_the_whole_series(days, target, tmp_path, options):
    for day in range(4):
        source = DAYS.assign_attrs(history=f"Day {day}", batch=day // 2, time_coverage_end=day)
        everything = write_days(days, [day], source)
        append(days / f"day{day:03}.nc", target, **options)
    assert_as_one_job(everything, target, tmp_path, **options)
    assert append(days / "day003.nc", target, **options).is_done
    assert append(everything, target, **options).is_done


def test_a_rolling_archive_needs_only_the_last_window(days, target, tmp_path):
    options = {"window": "5D"}
    append(source := write_days(days, range(12)), target, **options)
    expected = in_one_job(write_days(days, [12]), tmp_path, **options)
    for day in range(10):
        (days / f"day{day:03}.nc").unlink()
    append(source, target, **options)
    assert_same(stored(target), expected)
    write_days(days, [13])
    match = "from 2020-01-11 on, but it begins at 2020-01-14. Name the earlier files"
    assert_refused(match, days / "day013.nc", target, **options)


@pytest.mark.parametrize("kept", [1, 3])
def test_one_file_that_holds_the_latest_days(target, tmp_path, kept):
    for stop in range(kept, 6):
        DAYS.isel(time=slice(stop - kept, stop)).to_netcdf(tmp_path / "latest.nc")
        plan = append(tmp_path / "latest.nc", target)
    assert work(plan) == (4, 1)
    assert_as_one_job(write_days(tmp_path / "days", range(5)), target, tmp_path)


@pytest.mark.parametrize("nights", [(0, 1, 3), (0, 2, 3)])
def test_files_with_a_scalar_time_and_a_scalar_that_varies(days, target, tmp_path, nights):
    days.mkdir()
    for day in range(4):
        DAYS.isel(time=day).assign_coords(orbit=7 * day).to_netcdf(days / f"day{day:03}.nc")
        if day in nights:
            plan = append(days / "*.nc", target)
    assert (opened(plan)[0], stored(target).orbit.values.tolist()) == (
        nights[1] + 1,
        [0, 7, 14, 21],
    )
    assert_as_one_job(days / "*.nc", target, tmp_path)


@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_files_that_are_each_packed_in_their_own_way(days, target, tmp_path, reduction):
    for day in range(4):
        packing = {"dtype": "i2", "scale_factor": 0.01 * (day + 1), "_FillValue": -9999}
        source = write_days(days, [day], encoding={"sst": packing}, format="NETCDF3_CLASSIC")
        plan = append(source, target, reduction=reduction)
        assert_as_one_job(source, target, tmp_path, reduction=reduction)
    assert (opened(plan), work(plan)) == ([3], (3, 1))


def test_a_change_of_type_rebuilds_the_target_if_all_files_are_there(days, target, tmp_path):
    append(write_days(days, range(3)), target)
    source = write_days(days, [3], DAYS.astype("f8"))
    assert_refused("'sst' change .* Name the earlier files", days / "day003.nc", target)
    assert "built anew" in append(source, target).warnings[0]
    assert_as_one_job(source, target, tmp_path)


def test_a_rewritten_or_renamed_file_is_computed_again(days, target, tmp_path):
    append(source := write_days(days, range(6)), target)
    plan = append(write_days(days, [3], DAYS + 1), target)
    assert (opened(plan), work(plan)) == ([3, 4, 5], (3, 3))
    assert "file for 2020-01-04 has changed" in plan.warnings[0]
    assert_as_one_job(source, target, tmp_path)
    write_days(days, [4], DAYS + 2)
    (days / "day004.nc").rename(days / "fin004.nc")
    assert work(append(source, target)) == (4, 2)
    assert_as_one_job(source, target, tmp_path)
    (days / "day001.nc").chmod(0o400)
    assert append(source, target).is_done


def test_a_store_that_was_made_anew_is_computed_again(tmp_path, target):
    append(source := grow_store(tmp_path / "sst.zarr", 5), target)
    shutil.rmtree(source)
    assert work(append(grow_store(source, 6, DAYS + 1), target)) == (0, 6)
    assert_as_one_job(source, target, tmp_path)


def test_an_appended_target_is_the_source_of_another(days, target, tmp_path):
    for day in range(3):
        append(write_days(days, [day]), target, **MONTHLY)
        append(target, tmp_path / "years.zarr", window="YS")
    assert_as_one_job(target, tmp_path / "years.zarr", tmp_path, window="YS")


def test_other_weights_in_the_same_file_compute_all_again(days, target, tmp_path):
    options = {"weights": {"source": str(tmp_path / "weights.nc")}}
    for day in range(2):
        (DAYS.lat * 0 + DAYS.lon + 99 * day).rename("w").to_netcdf(tmp_path / "weights.nc")
        append(source := write_days(days, [day]), target, **options)
    assert_as_one_job(source, target, tmp_path, **options)


CHANGES = {
    "it has 2020-01-03 where the target was made from 2020-01-04": lambda d: write_days(d, [2]),
    "it has 2020-01-05 where the target was made from 2020-01-04": lambda d: (
        d / "day003.nc"
    ).unlink(),
    "it ends at 2020-01-04, and the target already reaches 2020-01-05": lambda d: (
        d / "day004.nc"
    ).unlink(),
}


@pytest.mark.parametrize("cause", CHANGES, ids=["inserted", "removed", "shorter"])
def test_another_past_is_refused_until_overwrite(days, target, tmp_path, cause):
    append(source := write_days(days, [0, 1, 3, 4]), target)
    CHANGES[cause](days)
    assert_refused(f"{cause}.* set overwrite", source, target)
    append(source, target, overwrite=True)
    assert_as_one_job(source, target, tmp_path)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (DAYS.assign_coords(lon=DAYS.lon + 1), "another grid or other constants, in 'lon'"),
        (DAYS.isel(lat=slice(2)), "another grid, as '(sst|lat)' is"),
        (DAYS.assign(ice=DAYS.sst), "has 'ice'"),
        (DAYS.assign(sst=DAYS.sst.assign_attrs(units="K")), "'sst' has another units"),
        (DAYS.assign_coords(time=DAYS.time - np.timedelta64(9, "D")), "2019-12-25"),
    ],
)
def test_a_file_of_another_kind_is_refused(days, target, other, cause):
    append(write_days(days, range(2)), target)
    write_days(days, [2], other)
    assert_refused(cause, days / "day002.nc", target)


def test_other_options_are_named(days, target):
    append(write_days(days, [0]), target)
    match = 'reduction was the default and is "max"'
    assert_refused(match, source := write_days(days, [1]), target, reduction="max")
    assert_refused("window was 2 and is 1", source, target, window=1)
    assert_refused("zarr_format was the default and is 2", source, target, zarr_format=2)
    assert work(append(source, target, chunks={"lat": 2}, name="Tuesday")) == (1, 1)


def test_another_grid_in_the_file_of_like_is_refused(days, target, tmp_path):
    options = {"window": None, "like": str(tmp_path / "grid.nc")}
    ocean(rows=2, columns=3).to_netcdf(tmp_path / "grid.nc")
    append(write_days(days, [0]), target, **options)
    ocean(rows=2, columns=2).to_netcdf(tmp_path / "grid.nc")
    assert_refused("another grid, in 'lon'", write_days(days, [1]), target, **options)


def test_steps_without_a_coordinate_need_all_their_files(days, target, tmp_path):
    bare = DAYS.drop_vars("time")
    append(write_days(days, [0], bare), target)
    source = write_days(days, [1], bare)
    assert_refused("'time' has no coordinate", days / "day001.nc", target)
    assert work(append(source, target)) == (1, 1)
    assert_as_one_job(source, target, tmp_path)


def test_a_target_that_was_made_without_append_is_rebuilt_once(days, target, tmp_path):
    run(write_days(days, range(3)), target)
    source = write_days(days, [3])
    assert_refused("without append, and by other options", source, target, reduction="max")
    assert_refused(r"from other steps \(in 'time'\)", days / "day003.nc", target)
    assert "this once" in append(source, target).warnings[0]
    assert work(append(write_days(days, [4]), target)) == (4, 1)
    assert_as_one_job(source, target, tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.nc", {}, "Only a Zarr store"),
        ("a.zarr", {"append": "day"}, "append names 'day', but the dimensions are"),
        ("a.zarr", {"append": "lat"}, "a grid cannot grow"),
        ("a.zarr", {"reduction": "fractions"}, "list them in classes"),
    ],
)
def test_what_cannot_grow_is_refused_on_the_first_night(days, tmp_path, name, options, message):
    with pytest.raises(PoolingError, match=message):
        append(write_days(days, [0], DAYS.round()), tmp_path / name, **options)
    assert not (tmp_path / name).exists()


def test_listed_classes_can_be_appended(days, target, tmp_path):
    options = {"reduction": "fractions", "classes": [0, 1, 2]}
    for day in range(2):
        append(source := write_days(days, [day], (DAYS // 10).clip(0, 2)), target, **options)
    assert_as_one_job(source, target, tmp_path, **options)


def test_append_needs_a_target():
    with pytest.raises(ValueError, match="append needs a Zarr store"):
        JobSpec(inputs={"source": "a.nc", "window": 2, "append": "time"})


def test_a_store_that_xpool_did_not_write_is_left_alone(days, target):
    DAYS.coarsen(lat=2, lon=2).mean().isel(time=[0]).to_zarr(target)
    assert_refused("is no zarr result as xpool left it", write_days(days, [0, 1]), target)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_what_users_added_is_neither_lost_nor_overwritten(days, target, tmp_path, zarr_format):
    options = {"zarr_format": zarr_format}
    append(write_days(days, [0]), target, **options)
    (target / "notes.txt").write_text("Mine")
    append(write_days(days, [1]), target, **options)
    source = write_days(days, [2])
    assert_refused("has gained 'notes.txt'", source, target, overwrite=True, **options)
    edited = shutil.copytree(target, tmp_path / "edited.zarr")
    zarr.open_array(edited / "sst").attrs["comment"] = "Mine"
    assert_refused("has gained steps or attributes in 'sst/", source, edited, **options)
    xr.Dataset({"mine": ("n", [1])}).to_zarr(target, mode="a")
    assert_refused("has gained 'mine'", source, target, **options)


def test_an_appended_result_notices_a_lost_chunk(days, target, tmp_path):
    for day in range(2):
        append(write_days(days, [day]), target, target_chunks={"time": 1})
    (target / "sst/c/1/0/0").unlink()
    with pytest.raises(PoolingError, match="has lost a chunk"):
        run(target, tmp_path / "coarser.zarr", window=1)


def test_a_plan_that_another_append_has_overtaken_is_made_again(days, target, tmp_path):
    append(write_days(days, [0]), target)
    spec = job(write_days(days, [1]), target, append="time")
    with local_threads(1) as workers:

        def plan_for(capacity):
            return make_plan(spec, UnconfinedResolver(), capacity)

        early = plan_for(workers.capacity())
        append(source := write_days(days, [2]), target)
        run_job(spec, reusing(early, plan_for), target, None, workers, Watcher())
    assert_as_one_job(source, target, tmp_path)


def test_a_target_that_is_removed_meanwhile_gets_no_stray_steps(days, target):
    append(write_days(days, [0]), target, target_chunks={"time": 1})
    spec = job(write_days(days, [1]), target, append="time", target_chunks={"time": 1})
    with pytest.raises(ConflictError, match="was removed meanwhile"):
        run_once(spec, After(1, lambda: shutil.rmtree(target)))
    assert not target.exists()
