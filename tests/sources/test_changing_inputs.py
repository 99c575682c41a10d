"""A result never mixes an input's old values with its new ones."""

import os
import shutil
import tracemalloc
from functools import partial

import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from tests.formats.helpers import write_tiff
from tests.running import After, job, load, run_once
from xpool import PoolingError
from xpool.execution.run import reusing, run_job
from xpool.execution.threads import local_threads
from xpool.execution.watching import StoppedError, Watcher
from xpool.formats.zarr.reader import store_at
from xpool.planning.plan import make_plan
from xpool.sources.opening import UnconfinedResolver
from xpool.storage import stamps
from xpool.storage.disk import DiskStore

STEPS = 12
BY_STEP = {"chunks": {"time": 1}}
CHANGED = "changed while the job ran"


def write_store(place, size=4, group=None, names=("v",)):
    """Its last step has no chunk."""
    values = np.ones((STEPS, size, size), "float32")
    values[-1] = np.nan
    dataset = xr.Dataset(dict.fromkeys(names, (("time", "y", "x"), values)))
    encoding = {name: {"chunks": (1, size, size), "compressors": None} for name in names}
    dataset.coords["time"] = np.arange(1, STEPS + 1)
    dataset.to_zarr(store_at(place, read_only=False), group=group, encoding=encoding, mode="a")
    return place


def assign(place, path, index, value):
    zarr.open_array(store_at(place / path, read_only=False))[index] = value


def overwrite_keeping_time(file):
    """As `cp -p` does, with a file of the same size and time."""
    before, ones = file.stat(), np.float32(1).tobytes()
    file.write_bytes(file.read_bytes().replace(ones, np.float32(2).tobytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def stop(spec, job_id):
    with pytest.raises(StoppedError):
        run_once(spec, After(4), job_id)


CHANGES = {
    "rewritten": lambda store: assign(store, "v", 0, 2),
    "deleted": lambda store: assign(store, "v", 0, np.nan),
    "added": lambda store: assign(store, "v", -1, 2),
    "relabelled": lambda store: assign(store, "time", 0, 0),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.slow
def test_chunks_that_change_during_a_job_or_between_its_tries(folder, tmp_path, change):
    stores = [write_store(folder / f"{name}.zarr") for name in ("during", "between", "command")]
    during, between, command = (job(one, tmp_path / f"out-{one.name}", **BY_STEP) for one in stores)
    with pytest.raises(PoolingError, match=f"during.zarr' {CHANGED}"):
        run_once(during, After(4, partial(CHANGES[change], stores[0])))

    stop(between, "job")
    stop(command, None)
    for store in stores[1:]:
        CHANGES[change](store)
    with pytest.raises(PoolingError, match=CHANGED):
        run_once(between)
    run_once(command, job_id=None)
    xr.testing.assert_equal(load(tmp_path / "out-command.zarr").v, load(stores[2]).v[:, :2, :2])


@pytest.mark.parametrize("role", ["grad", "weights"])
def test_the_other_inputs(folder, tmp_path, role):
    other = write_store(folder / "other.zarr", size=2 if role == "grad" else 4)
    given = str(other) if role == "grad" else {"source": str(other)}
    source, process = write_store(folder / "in.zarr"), "backward" if role == "grad" else "pool"
    spec = job(source, tmp_path / "out.zarr", process, **{role: given}, **BY_STEP)
    with pytest.raises(PoolingError, match=f"other.zarr' {CHANGED}"):
        run_once(spec, After(4, partial(assign, other, "v", 0, 2)))


def test_what_the_job_does_not_read_may_change(folder, tmp_path):
    source = write_store(folder / "in.zarr", group="a", names=("v", "w"))
    spec = job(source, tmp_path / "out.zarr", group="a", variables="v", **BY_STEP)

    def write_elsewhere(group):
        write_store(source, group=group)
        assign(source, "a/w", 0, 2)

    stop(spec, "job")
    write_elsewhere("b")
    watcher = After(8, partial(write_elsewhere, "c"))
    run_once(spec, watcher)
    assert watcher.reports == sorted(watcher.reports)
    assert watcher.reports[0] >= 4


def test_coordinates_that_change_after_planning(tmp_path):
    source, target = write_store(tmp_path / "in.zarr"), tmp_path / "out.zarr"
    spec = job(source, target)
    with local_threads(1) as workers:
        plan_for = partial(make_plan, spec, UnconfinedResolver())
        plan = plan_for(workers.capacity())
        assign(source, "time", 0, -5)
        run_job(spec, reusing(plan, plan_for), target, "job", workers, Watcher())
    assert load(target).time[0] == -5


def test_a_chunk_that_is_added_and_deleted_again(tmp_path):
    source = write_store(tmp_path / "in.zarr")

    def delete():
        assign(source, "v", -1, np.nan)

    def add():
        assign(source, "v", -1, 2)
        watcher.blocks, watcher.action = STEPS, delete

    run_once(job(source, tmp_path / "out.zarr", **BY_STEP), watcher := After(1, add))
    assert load(tmp_path / "out.zarr").v[-1].isnull().all()


@pytest.fixture(params=["chunk", "file"])
def source_and_file(request, tmp_path):
    store = write_store(tmp_path / "in.zarr")
    if request.param == "chunk":
        return store, store / "v/c/0/0/0"
    load(store).drop_encoding().to_netcdf(tmp_path / "in.nc")
    return tmp_path / "in.nc", tmp_path / "in.nc"


@pytest.mark.parametrize("renamed", [False, True])
def test_a_file_that_keeps_its_size_and_time(source_and_file, tmp_path, renamed):
    source, file = source_and_file
    spec = job(source, tmp_path / "out.zarr", **BY_STEP)
    stop(spec, "job")
    written = shutil.copy2(file, tmp_path / "copy") if renamed else file
    overwrite_keeping_time(written)
    written.replace(file)
    with pytest.raises(PoolingError, match=CHANGED):
        run_once(spec)


@pytest.mark.parametrize("action", ["read", "chmod", "link", "chmod and overwrite"])
def test_rights_and_links_fail_no_job_and_hide_no_change(source_and_file, tmp_path, action):
    source, file = source_and_file
    actions = {
        "read": file.read_bytes,
        "chmod": partial(file.chmod, 0o600),
        "link": partial(os.link, file, tmp_path / "link"),
        "chmod and overwrite": lambda: (file.chmod(0o600), overwrite_keeping_time(file)),
    }
    run_once(job(source, tmp_path / "out.zarr", **BY_STEP), After(STEPS, actions[action]))
    xr.testing.assert_equal(load(tmp_path / "out.zarr").v, load(source).v[:, :2, :2])


NODATA = (
    "<PAMDataset><PAMRasterBand band='1'><NoDataValue>1</NoDataValue></PAMRasterBand></PAMDataset>"
)


@pytest.mark.parametrize("name", ["in.tif.aux.xml", "in.tif.msk", "in.tfw"])
@pytest.mark.parametrize("removed", [False, True])
def test_a_tiffs_sidecars(folder, tmp_path, name, removed):
    tiff = write_tiff(tmp_path / "in.tif", np.ones((STEPS, 4, 4), "uint8"))
    (folder / "in.tif").write_bytes(tiff.read_bytes())
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(tiff, "r+") as raster:
        raster.write_mask(np.eye(4, dtype=bool))
    (tmp_path / "in.tif.aux.xml").write_text(NODATA)
    (tmp_path / "in.tfw").write_text("2\n0\n0\n-2\n10\n20\n")
    change = partial((folder / name).write_bytes, (tmp_path / name).read_bytes())
    if removed:
        change()
        change = (folder / name).unlink
    spec = job(folder / "in.tif", tmp_path / "out.zarr", chunks={"band": 1})
    with pytest.raises(PoolingError, match=CHANGED):
        run_once(spec, After(STEPS, change))


def test_statistics_that_a_viewer_leaves_fail_no_job(tmp_path):
    tiff = write_tiff(tmp_path / "in.tif", np.ones((1, 4, 4), "uint8"))

    def view():
        with rasterio.open(tiff) as raster:
            raster.stats()

    run_once(job(tiff, tmp_path / "out.zarr"), After(1, view))
    assert (tmp_path / "in.tif.aux.xml").exists()
    assert_array_equal(load(tmp_path / "out.zarr")["data"], 1)


def test_planning_lists_no_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(DiskStore, "array_stamps", None)
    with local_threads(1) as workers:
        spec = job(write_store(tmp_path / "in.zarr"), tmp_path / "out.zarr")
        make_plan(spec, UnconfinedResolver(), workers.capacity())


def test_listing_holds_no_names_and_leaves_a_loop_of_links(tmp_path):
    for number in range(5000):
        (tmp_path / f"{number}.0").touch()
    (tmp_path / "c").symlink_to(tmp_path)
    tracemalloc.start()
    stamps.total(DiskStore(tmp_path).array_stamps(2))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50_000
