"""A chunk that is missing from one of xpool's own results is a fault, and never fill."""

import json

import numpy as np
import pytest
import xarray as xr
import zarr

from tests.formats.helpers import load, opened, run, upload, zipped
from tests.samples import ocean
from xpool import PoolingError
from xpool.cli.running import run_here
from xpool.formats.zarr.completeness import HAS_FILL_CHUNKS, check_complete
from xpool.formats.zarr.marker import MARKER
from xpool.schema.request import JobSpec
from xpool.storage import open_store
from xpool.storage.paths import DataRoots

LOST = "has lost a chunk"


@pytest.fixture(params=[2, 3])
def version(request):
    return request.param


@pytest.fixture(params=["with arrays", "of the first release"])
def write(request, tmp_path, version):
    """Makes a result, with either kind of marker."""

    def write(source, process="pool", name="out.zarr", **inputs):
        source.to_netcdf(tmp_path / "in.nc")
        inputs |= {"window": 1} if process == "pool" else {"levels": 2}
        inputs = {"target_chunks": {"time": 2}, "zarr_format": version, "engine": "numpy"} | inputs
        inputs |= {"source": str(tmp_path / "in.nc"), "target": str(tmp_path / name)}
        run_here(
            JobSpec(process=process, inputs=inputs), plan_only=False, scheduler=None, threads=1
        )
        if request.param == "of the first release":
            marker = tmp_path / name / MARKER
            marker.write_text(json.dumps({"members": json.loads(marker.read_text())["members"]}))
            for note in list((tmp_path / name).rglob(HAS_FILL_CHUNKS)):
                note.unlink()
        return tmp_path / name

    return write


def sparse():
    """With chunks that hold only the fill value."""
    source = ocean(times=5).assign_coords(crs=0)
    source.sst[2:] = np.nan
    return source.assign(ice=source.sst[4].drop_vars("time"), none=("empty", np.zeros(0)))


def lose_chunk(array):
    min(one for one in array.rglob("[0-9]*") if one.is_file()).unlink()


def assert_whole(store, group=None):
    check_complete(open_store(store), open_store(store).files())
    opened(store, group).load()


def assert_lost(store, group=None):
    with pytest.raises(PoolingError, match=LOST):
        opened(store, group).load()
    with pytest.raises(PoolingError, match=LOST):
        check_complete(open_store(store), open_store(store).files())


@pytest.mark.parametrize("name", ["sst", "time", "ice"])
def test_a_result_is_whole_until_it_loses_a_chunk(write, name):
    result = write(sparse())
    assert_whole(result)
    opened(zipped(result)).load()
    lose_chunk(result / name)
    assert_lost(result)
    assert_lost(result / name)
    with pytest.raises(PoolingError, match=LOST):
        opened(zipped(result)).load()
    (result / MARKER).unlink()
    assert_whole(result)


def test_in_an_object_store(write, s3):
    result = write(ocean(), "pyramid")
    lose_chunk(result / "1/sst")
    result = upload(result, s3)
    opened(result).load()
    for store, group in ((result, "1"), (result / "1", None), (result / "1/sst", None)):
        assert_lost(store, group)


def test_a_level_of_a_pyramid_however_it_is_named(write):
    result = write(ocean(), "pyramid")
    level = load(result, group="0")
    (level.sst * np.nan).to_dataset(name="added").to_zarr(result, group="0", mode="a")
    assert_whole(result)
    lose_chunk(result / "1/sst")
    for store, group in ((result, "1"), (result / "1", None), (result / "1/sst", None)):
        assert_lost(store, group)


def test_ome_zarr(write):
    result = write(ocean(), "pyramid", "out.ome.zarr", zarr_format=3)
    assert_whole(result)
    lose_chunk(result / "0")
    assert_lost(result)
    assert_lost(result / "0")


def test_a_data_root_may_begin_inside_a_result(write):
    level = write(ocean(), "pyramid") / "1"
    opened(level, bounds=DataRoots((level,))).load()


@pytest.mark.parametrize("role", ["source", "grad", "weights"])
def test_any_input_of_a_job(write, tmp_path, role):
    result = write(abs(ocean()).fillna(1))
    lose_chunk(result / "sst")
    given = {"source": str(result)} if role == "weights" else result
    inputs = {"source": tmp_path / "in.nc", "target": tmp_path / "next.nc", role: given}
    with pytest.raises(PoolingError, match=LOST):
        run(**inputs, window=1)


def test_appended_steps_may_omit_chunks_but_the_earlier_ones_may_not(write):
    result = write(sparse())
    steps = load(result)
    later = steps.assign_coords(time=steps.time + np.timedelta64(9, "D"))
    (later * np.nan).to_zarr(result, append_dim="time")
    assert_whole(result)
    assert opened(result).sizes["time"] == 10
    lose_chunk(result / "sst")
    assert_lost(result)


def test_adding_an_array_may_drop_the_fill_chunks_of_all_others(write):
    result = write(sparse())
    dataset = load(result)
    dataset.assign(added=dataset.sst * np.nan).to_zarr(result, mode="a")
    assert_whole(result)
    assert_whole(result / "sst")
    assert_whole(result / "added")


def test_an_array_without_fill_chunks_stays_protected_beside_an_added_one(tmp_path, version):
    ocean().to_netcdf(tmp_path / "in.nc")
    result = run(tmp_path / "in.nc", tmp_path / "out.zarr", zarr_format=version)
    xr.Dataset({"added": ("n", [np.nan])}).to_zarr(result, mode="a")
    assert_whole(result)
    lose_chunk(result / "sst")
    assert_lost(result)


def test_an_array_that_replaces_one_of_the_results_is_not_xpools(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((8, 8)))
    result = run(tmp_path / "in.npy", tmp_path / "out.zarr")
    zarr.create_array(result / "data", data=np.zeros((4, 4)), chunks=(1, 4), overwrite=True)
    zarr.consolidate_metadata(result)
    assert_whole(result)
