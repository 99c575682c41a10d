"""Opening and downloading results."""

import io
import pickle
import zipfile

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.client.proxy import Handler, answering, break_off
from tests.samples import assert_same_bits, ocean

pytestmark = pytest.mark.slow


SMALL = {"window": 2, "engine": "numpy"}
EXPECTED = xpool.pool(ocean(), **SMALL)
FORMATS = [{"format": name} for name in ("zarr", "netcdf", "geotiff")] + [{"zarr_format": 2}]


def finished(client, **inputs):
    return client.submit(source="sst.nc", **SMALL, **inputs).wait()


def north_up(dataset):
    """Its one variable's values, which a GeoTIFF may store in another order."""
    [array] = dataset.values()
    return array.sortby(array.dims[-2], ascending=False).values


@pytest.mark.parametrize("output", FORMATS, ids=str)
def test_open_fetches_only_what_is_used(proxy, output):
    source = ocean(times=16, rows=400, columns=400)
    inputs = {"window": 1, "engine": "numpy", "target_chunks": {"time": 1}, **output}
    job = proxy.client.submit(source=proxy.client.upload(source), **inputs).wait()
    proxy.sent = 0
    result = job.open()
    proxy.client.close()
    [array] = pickle.loads(pickle.dumps(result)).values()
    assert array.chunks
    plane = north_up(array[5].to_dataset())
    np.testing.assert_array_equal(plane, north_up(source.isel(time=5)))
    # The service's links lead past the proxy, and were not followed.
    assert plane.nbytes / 2 < proxy.sent < source.nbytes / 3
    np.testing.assert_array_equal(north_up(result), north_up(source))


@pytest.mark.parametrize(("name", "suffix"), [("zarr", "zarr"), ("netcdf", "nc")])
def test_an_opened_result_names_its_url_as_its_source(proxy, name, suffix):
    job = finished(proxy.client, format=name)
    url = f"{proxy.url}/jobs/{job.id}/results/result.{suffix}"
    assert job.open().encoding["source"] == url


@pytest.mark.parametrize("name", ["zarr", "ome-zarr"])
def test_every_level_of_an_opened_pyramid_names_its_url(proxy, name):
    client = proxy.client
    source = client.upload(xr.DataArray(np.eye(4), dims=("y", "x"), name="data"))
    job = client.submit("pyramid", source=source, levels=2, format=name, engine="numpy").wait()
    [url] = {node.encoding["source"] for node in job.open().subtree}
    assert url.startswith(f"{proxy.url}/jobs/{job.id}/results/result.")


def test_an_ome_pyramid_keeps_its_missing_cells(client):
    pixels = xr.DataArray(np.eye(4, dtype="uint8") * 9, dims=("y", "x"), name="data")
    options = {"levels": 2, "nodata": 0, "format": "ome-zarr", "engine": "numpy"}
    tree = client.submit("pyramid", source=client.upload(pixels), **options).wait().open()
    np.testing.assert_array_equal(tree["1/data"], [[9, np.nan], [np.nan, 9]])


@pytest.mark.parametrize("name", ["zarr", "ome-zarr", "geotiff"])
def test_a_pyramid_opens_as_a_tree(client, name):
    values = np.random.default_rng(0).random((2, 40, 72), "float32")
    coords = {"y": np.arange(40.0)[:: -1 if name == "geotiff" else 1], "x": np.arange(72.0)}
    source = xr.DataArray(values, coords, ("c", "y", "x")).to_dataset(name="data")
    options = {"levels": 3, "engine": "numpy"}
    job = client.submit("pyramid", source=client.upload(source), format=name, **options)
    tree, expected = job.wait().open(), xpool.pyramid(source, **options)
    assert isinstance(tree, xr.DataTree)
    assert sorted(tree) == ["0", "1", "2"]
    for level in tree:
        assert tree[level]["data"].chunks
        for variable in ("data", "y", "x"):
            np.testing.assert_array_equal(tree[level][variable], expected[level][variable])


@pytest.mark.parametrize("name", ["zarr", "netcdf", "geotiff"])
def test_a_removed_result_never_reads_as_missing_values(client, name):
    source = client.upload(ocean(times=8, rows=400, columns=400))
    job = client.submit(source=source, window=1, engine="numpy", format=name).wait()
    result = job.open()
    job.delete()
    with pytest.raises(xpool.ServiceError, match="removed"):
        result.load()


def test_nor_does_a_proxy_that_has_lost_its_service(proxy):
    result = finished(proxy.client).open()
    proxy.faults += [answering(404)] * 50
    with pytest.raises(xpool.ServiceError, match="404"):
        result.load()


@pytest.mark.parametrize(("name", "path"), [("zarr", "new/a.zarr"), ("netcdf", "new/a.nc")])
def test_download_replaces_only_when_asked(client, tmp_path, name, path):
    job, path = finished(client, format=name), tmp_path / path
    assert finished(client, format=name, reduction="max").download(path) == path
    with pytest.raises(xpool.PoolingError, match="exists"):
        job.download(path)
    assert_same_bits(xr.load_dataset(path).sst, xpool.pool(ocean(), "max", **SMALL).sst)
    job.download(str(path), overwrite=True)
    assert_same_bits(xr.load_dataset(path).sst, EXPECTED.sst)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "path"),
    [("zarr", "a.zarr"), ("zarr", "a.zip"), ("netcdf", "a.nc"), ("geotiff", "a.tif")],
)
def test_a_download_replaces_no_additions(client, tmp_path, name, path):
    job, path = finished(client, format=name), tmp_path / path
    for _ in range(2):
        job.download(path, overwrite=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("sst/notes.txt", "mine")
    elif name == "netcdf":
        xr.Dataset({"mine": 1}).to_netcdf(path, mode="a")
    else:
        (path / "sst/notes.txt" if name == "zarr" else tmp_path / "a.tif.msk").write_text("mine")
    with pytest.raises(xpool.PoolingError, match="has gained"):
        job.download(path, overwrite=True)


def test_download_paths(client, tmp_path):
    job = finished(client)
    assert "zarr.json" in zipfile.ZipFile(job.download(tmp_path / "a.zarr.zip")).namelist()
    with pytest.raises(xpool.PoolingError, match="never replaced"):
        job.download(tmp_path, overwrite=True)
    with pytest.raises(xpool.PoolingError, match=r"is \.zarr, not \.nc"):
        job.download(tmp_path / "a.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zarr.zip"]


@pytest.mark.parametrize(("name", "path"), [("zarr", "a.zarr"), ("netcdf", "a.nc")])
def test_a_broken_download_is_repeated_or_leaves_nothing(proxy, tmp_path, name, path):
    job = finished(proxy.client, format=name)
    proxy.faults += [Handler.relay, break_off, answering(500)]
    with pytest.raises(xpool.ServiceError, match="500"):
        job.download(tmp_path / path)
    assert not list(tmp_path.iterdir())
    proxy.faults += [Handler.relay, break_off]
    assert_same_bits(xr.load_dataset(job.download(tmp_path / path)).sst, EXPECTED.sst)


def test_a_file_that_appears_during_a_download_stays(proxy, tmp_path):
    def write_then_relay(handler):
        (tmp_path / "a.nc").write_text("mine")
        handler.relay()

    job = finished(proxy.client, format="netcdf")
    proxy.faults += [Handler.relay, write_then_relay]
    with pytest.raises(xpool.PoolingError, match="exists"):
        job.download(tmp_path / "a.nc")
    assert (tmp_path / "a.nc").read_text() == "mine"


@pytest.mark.parametrize("name", ["a.zarr", "a.zip"])
def test_a_download_that_lacks_a_chunk_leaves_nothing(proxy, tmp_path, name):
    def omit_a_chunk(handler):
        whole, damaged = zipfile.ZipFile(io.BytesIO(handler.forward().content)), io.BytesIO()
        with zipfile.ZipFile(damaged, "w") as archive:
            for key in set(whole.namelist()) - {"sst/c/0/0/0"}:
                archive.writestr(key, whole.read(key))
        handler.answer(200, body=damaged.getvalue())

    job = finished(proxy.client)
    proxy.faults += [Handler.relay, omit_a_chunk]
    with pytest.raises(xpool.PoolingError, match="lost a chunk"):
        job.download(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_level_that_lost_a_chunk_is_not_uploaded(client, tmp_path):
    job = client.submit("pyramid", source="sst.nc", levels=2, engine="numpy").wait()
    level = job.download(tmp_path / "a.zarr") / "1"
    (level / "sst/c/0/0/0").unlink()
    with pytest.raises(xpool.PoolingError, match="lost a chunk"):
        client.upload(level)
