"""Odd names are ordinary, and bad files are refused with their cause."""

import numpy as np
import pytest

from tests.formats.helpers import UTM, pooled, run, write_netcdf, write_tiff
from tests.labelled.helpers import by_two, globe
from xpool import PoolingError

NOISE = np.random.default_rng(0).random((1, 64, 64))


def write_npy(path):
    with path.open("wb") as file:
        np.save(file, NOISE)


def write_compressed(path, method):
    source = globe()[:1, :1].drop_vars(["lat", "lon"]).isel(lat=[0] * 64, lon=[0] * 64)
    encoding = {"data": {"zlib": True} if method == "to_netcdf" else {}}
    getattr(source.copy(data=NOISE[0]).rename("data"), method)(path, encoding=encoding)


WRITERS = {
    "netcdf": lambda path: write_compressed(path, "to_netcdf"),
    "zarr": lambda path: write_compressed(path, "to_zarr"),
    "tiff": lambda path: write_tiff(path, NOISE, compress="deflate", **UTM),
    "cog": lambda path: write_tiff(path, NOISE, "COG", **UTM),
    "npy": write_npy,
}


@pytest.mark.parametrize("kind", ["netcdf", "zarr", "tiff", "npy"])
@pytest.mark.parametrize("name", ["Données d'été [1] #2 50%!.NC", "no suffix"])
def test_the_content_tells_the_format_whatever_the_name(tmp_path, kind, name):
    WRITERS[kind](tmp_path / "in")
    (tmp_path / "in").rename(tmp_path / name)
    suffix = {"netcdf": "NC", "tiff": "TIF"}.get(kind, "Zarr")
    result = run(tmp_path / name, tmp_path / f"{name} é.{suffix}")
    assert result.is_dir() == (suffix == "Zarr")
    assert np.allclose(pooled(result, window=1)["data"], by_two(NOISE))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"\n<!DOCTYPE html><html>404</html>", "HTML page"),
        (b"<Error/>", "XML"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"\x1f\x8b\x08", "Unpack"),
        (b"GRIB", "GRIB message at byte 0 is truncated"),
        (b"\x0e\x03\x13\x01", "HDF4"),
        (b"PK\x03\x04", "truncated or damaged"),
        (b"lat,lon\n1,2", "not Zarr, NetCDF"),
    ],
)
def test_other_things_saved_as_netcdf(tmp_path, content, message):
    (tmp_path / "in.nc").write_bytes(content)
    with pytest.raises(PoolingError, match=rf"Cannot read '.*in\.nc'.*{message}"):
        run(tmp_path / "in.nc", tmp_path / "out.nc", plan_only=True)


@pytest.mark.parametrize("kind", ["netcdf", "tiff", "cog", "npy"])
@pytest.mark.parametrize("kept", [40, 9000, -10])
def test_truncated_files_are_refused_before_work(tmp_path, kind, kept):
    WRITERS[kind](path := tmp_path / "in")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(PoolingError, match="truncated"):
        run(path, tmp_path / "out.nc", plan_only=True)


@pytest.mark.parametrize("kind", ["netcdf", "zarr", "tiff"])
def test_a_corrupt_chunk_names_its_variable_and_leaves_no_result(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "in")
    chunk = path / "data/c/0/0" if kind == "zarr" else path
    whole = chunk.read_bytes()
    chunk.write_bytes(whole[:99] if kind == "zarr" else whole[:-9000] + bytes(9000))
    with pytest.raises(PoolingError, match="Variable 'data' cannot be read"):
        run(path, tmp_path / "out.zarr")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.nc", "There is no file"), ("*.tif", "No file matches"), ("folder", "no Zarr store")],
)
def test_missing_sources(tmp_path, name, message):
    (tmp_path / "folder").mkdir()
    with pytest.raises(PoolingError, match=message):
        pooled(tmp_path / name)


def test_a_file_without_a_plane(tmp_path):
    with pytest.raises(PoolingError, match=r"nothing to pool.*'v'"):
        pooled(write_netcdf(tmp_path / "in.nc", v=("time", [1, 2])))


def test_negative_weights_fail_the_job(tmp_path):
    path = write_netcdf(tmp_path / "in.nc", v=globe(), w=globe() - 1)
    with pytest.raises(PoolingError, match=r"'v'.*negative"):
        pooled(path, weights="w")
    assert list(tmp_path.iterdir()) == [path]
