""".npy as a result, and .npz as a source."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import xpool
import xpool_kernels as k
from tests.formats.helpers import pooled, run
from tests.samples import ocean

RNG = np.random.default_rng(0)
SAVES = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])


def means(values):
    return k.pool(values, window=2, engine="numpy")


@pytest.mark.parametrize("chunks", [{}, {"batch": 2}, {"channel": 1, "y": 8}, {"y": 6, "x": 10}])
@pytest.mark.parametrize("dtype", ["float32", ">f8", "uint8"])
def test_a_result_is_what_numpy_saves(tmp_path, chunks, dtype):
    np.save(tmp_path / "in.npy", values := RNG.uniform(0, 200, (5, 3, 22, 26)).astype(dtype))
    run(tmp_path / "in.npy", tmp_path / "out.npy", chunks=chunks)
    np.save(tmp_path / "expected.npy", means(values))
    assert (tmp_path / "out.npy").read_bytes() == (tmp_path / "expected.npy").read_bytes()


def test_one_variable_of_a_labelled_file_is_unpacked(tmp_path):
    packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -999}
    source = ocean().assign(ice=ocean(seed=1).sst)
    source.to_netcdf(path := tmp_path / "in.nc", encoding={"sst": packing})
    with pytest.raises(xpool.PoolingError, match=r"one array, and the result has 'sst', 'ice'"):
        run(path, tmp_path / "both.npy")
    run(path, tmp_path / "peaks.npy", variables="sst", reduction="max")
    expected = xpool.pool(xr.load_dataset(path).sst, "max", window=2)
    np.testing.assert_allclose(np.load(tmp_path / "peaks.npy"), expected, 1e-6)
    run(path, tmp_path / "series.npy", variables="ice", window="all")
    np.testing.assert_allclose(
        np.load(tmp_path / "series.npy").ravel(), source.ice.mean(["lat", "lon"]), 1e-5
    )


def test_a_marker_of_missing_cells_is_named(tmp_path, capsys):
    np.save(tmp_path / "in.npy", np.array([[7, 7, 1, 7]] * 2, "uint8"))
    run(tmp_path / "in.npy", tmp_path / "out.npy", reduction="max", nodata=7)
    assert np.load(tmp_path / "out.npy").tolist() == [[7, 1]]
    assert "cannot say that 7 marks missing cells" in capsys.readouterr().err


def test_a_services_result_opens_and_is_drawn(service):
    with xpool.Client(service.url) as client:
        job = client.submit(source="sst.nc", window=2, engine="numpy", format="npy").wait()
        expected = means(xr.load_dataset(service.data / "sst.nc").sst)
        assert_array_equal(job.open().data, expected)
    assert service.http.get(f"/jobs/{job.id}/preview").status_code == 200


@SAVES
@pytest.mark.parametrize("chunks", [{}, {"dim_0": 1, "dim_2": 4}])
def test_images_are_pooled_and_their_labels_kept(tmp_path, save, chunks):
    images, labels = RNG.normal(size=(5, 2, 12, 12)), np.arange(5)
    masks = np.asfortranarray(RNG.normal(size=(5, 12, 12)))
    save(tmp_path / "set.npz", x=images, y=labels, masks=masks, names=np.array([*"abcde"]), seed=7)
    result = pooled(tmp_path / "set.npz", ".zarr", chunks=chunks)
    assert_array_equal(result["x"], means(images))
    assert_array_equal(result["masks"], means(masks))
    assert (result["y"].values.tolist(), result["seed"]) == ([0, 1, 2, 3, 4], 7)
    assert "".join(result["names"].values) == "abcde"


@SAVES
def test_arrays_of_other_sizes_and_one_picked_for_npy(tmp_path, save):
    train, test = RNG.normal(size=(6, 10, 10)), RNG.normal(size=(3, 8, 14))
    save(tmp_path / "set.npz", train, test)
    assert [*xpool.open(tmp_path / "set.npz")] == ["arr_0", "arr_1"]
    run(tmp_path / "set.npz", tmp_path / "test.npy", variables="arr_1")
    assert_array_equal(np.load(tmp_path / "test.npy"), means(test))


@SAVES
def test_pickles_are_never_read_and_damage_is_refused(tmp_path, save, capsys):
    save(path := tmp_path / "set.npz", x=np.ones((4, 4)), about={"made": "today"})
    assert [*pooled(path)] == ["x"]
    assert "Left out 'about'" in capsys.readouterr().err
    save(path, about={"made": "today"})
    with pytest.raises(xpool.PoolingError, match="only pickled"):
        pooled(path)
    save(path, x=RNG.normal(size=(40, 40)))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(xpool.PoolingError, match="truncated or damaged"):
        pooled(path)
