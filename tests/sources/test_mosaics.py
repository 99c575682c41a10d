"""Tiles on one grid are one raster, by a glob or by a VRT."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xpool
from tests.formats.helpers import load, opened, pooled, run, upload, write_netcdf, write_tiff
from xpool import PoolingError
from xpool.errors import NotAllowedError
from xpool.formats.joining import count_covered
from xpool.storage.paths import DataRoots

needs_gdal = pytest.mark.skipif(
    not shutil.which("gdalbuildvrt") and not os.environ.get("XPOOL_TEST_GDAL"),
    reason="no gdalbuildvrt: run `apt-get install gdal-bin`",
)
# Top, left, height and width: with a seam, two overlaps and gaps, and in no order.
PLACES = [(9, 14, 8, 9), (0, 0, 9, 10), (0, 10, 9, 7), (5, 6, 7, 7), (20, 1, 3, 4)]


def tile(path, top, left, values, cell=30, crs="EPSG:32618", **profile):
    place = Affine(cell, 0, 5000 + 30 * left, 0, -cell, 9000 - 30 * top)
    return write_tiff(path, values, crs=crs, transform=place, **profile)


def tiles(folder, dtype="uint16", bands=2, places=PLACES, **profile):
    rng, paths = np.random.default_rng(1), []
    for number, (top, left, *shape) in enumerate(places):
        values = rng.integers(0, 5, (bands, *shape)).astype(dtype)
        if profile.get("nodata") is not None:
            values[values == 0] = profile["nodata"]
        paths.append(tile(folder / f"t{number}.tif", top, left, values, **profile))
    return paths


def build_vrt(paths, *flags):
    """The VRT, and the GeoTIFF that GDAL makes of it."""
    vrt = paths[0].with_name("all.vrt")
    subprocess.run(["gdalbuildvrt", "-q", *flags, vrt, *paths], check=True)
    rasterio.shutil.copy(vrt, whole := vrt.with_name("whole.tiff"), driver="GTiff")
    return vrt, whole


def assert_same_raster(ours, theirs):
    assert ours["data"].encoding["dtype"] == theirs["data"].encoding["dtype"]
    for name in ("data", "x", "y"):
        assert ours[name].values.tobytes() == theirs[name].values.tobytes()
    assert ours.spatial_ref.GeoTransform == theirs.spatial_ref.GeoTransform


@pytest.mark.slow
@needs_gdal
@pytest.mark.parametrize("reduction", ["mean", "max"])
@pytest.mark.parametrize(
    "profile",
    [
        {"nodata": 0},
        {"dtype": "int16", "nodata": -9999},
        {"dtype": "float32", "nodata": np.nan},
        {"dtype": "float64", "nodata": -1},
        {"dtype": "uint8", "bands": 4, "photometric": "RGB", "alpha": "YES"},
    ],
)
def test_a_mosaic_has_the_bits_of_gdals(tmp_path, profile, reduction):
    paths = tiles(tmp_path, **profile)
    vrt, whole = build_vrt(paths)
    job = {"window": 3, "stride": 2, "padding": 1, "reduction": reduction}
    expected = pooled(whole, **job)
    for source in (paths, tmp_path / "t*.tif", vrt):
        assert_same_raster(pooled(source, chunks={"y": 4, "x": 6, "band": 1}, **job), expected)


@needs_gdal
@pytest.mark.parametrize(
    "flags",
    [
        "-srcnodata 2",
        "-srcnodata 2 -vrtnodata 7",
        "-srcnodata 1 -b 2",
        "-srcnodata 1 -b 2 -b 1",
        "-srcnodata 1 -te 5090 8400 5900 8940",
    ],
)
def test_a_vrt_has_its_own_nodata_bands_and_extent(tmp_path, flags):
    vrt, whole = build_vrt(tiles(tmp_path), *flags.split())
    assert_same_raster(pooled(vrt, reduction="max"), pooled(whole, reduction="max"))


@needs_gdal
@pytest.mark.parametrize(
    ("stored", "asked"), [("int16", "Byte"), ("float32", "Int16"), ("float64", "Byte")]
)
def test_a_vrt_of_a_narrower_type_rounds_as_gdal_does(tmp_path, stored, asked):
    tile(path := tmp_path / "a.tif", 0, 0, np.array([[[300, -5, 2.5, -2.5, 1.7]]]).astype(stored))
    text = (vrt := build_vrt([path])[0]).read_text()
    vrt.write_text(re.sub(r'(?<= dataType=")\w+', asked, text))
    with rasterio.open(vrt) as theirs:
        assert xpool.open(vrt)["data"].values.tolist() == theirs.read().tolist()


def test_a_vrt_that_makes_a_band_of_each_file(tmp_path):
    paths = tiles(tmp_path, bands=1, places=[(0, 0, 6, 6)] * 3, nodata=0)
    vrt, whole = build_vrt(paths, "-separate")
    vrt.write_bytes(b'\xef\xbb\xbf<?xml version="1.0"?>\r\n' + vrt.read_bytes())
    assert_same_raster(pooled(vrt), pooled(whole))


@needs_gdal
def test_a_vrt_beside_its_tiles_on_any_storage(tmp_path, folder):
    (local := tmp_path / "tiles").mkdir()
    _, whole = build_vrt(tiles(local, nodata=0))
    there = upload(local, folder) if hasattr(folder, "fs") else local.rename(folder / "tiles")
    expected = opened(there / whole.name)["data"]
    assert_array_equal(opened(there / "all.vrt", bounds=DataRoots((folder,)))["data"], expected)


@needs_gdal
@pytest.mark.parametrize("by_vrt", [False, True])
def test_gaps_are_missing_though_no_value_is_nodata(tmp_path, by_vrt):
    paths = [tile(tmp_path / f"{n}.tif", 0, 4 * n, np.full((1, 2, 2), n, "u1")) for n in (0, 1)]
    source = build_vrt(paths)[0] if by_vrt else paths
    assert_array_equal(pooled(source)["data"], [[[0, np.nan, 1]]])
    with rasterio.open(run(source, tmp_path / "max.tif", reduction="max")) as result:
        assert result.dtypes == ("uint8",)
        assert result.read(masked=True).tolist() == [[[0, None, 1]]]


def test_tiles_that_differ_in_nodata_and_type(tmp_path):
    first = tile(tmp_path / "a.tif", 0, 0, np.uint8([[[0, 9, 5]]]), nodata=0)
    second = tile(tmp_path / "b.tif", 0, 1, np.int16([[[0, 9, 300]]]), nodata=9)
    assert_array_equal(xpool.open([first, second])["data"], [[[np.nan, 0, 5, 300]]])


@needs_gdal
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("t1.tif", "../t1.tif", r"'\.\./t1\.tif' is outside the data roots"),
        ("t1.tif", "gone.tif", r"'gone\.tif', which is not there"),
        ("t1.tif", "/vsizip/a.zip/t1.tif", "no plain file"),
        ("t0.tif", "all.vrt", "not a TIFF"),
        ("<NODATA>", "<ScaleRatio>2</ScaleRatio><NODATA>", "with ScaleRatio"),
        ("<VRTRasterBand ", '<VRTRasterBand subClass="VRTRawRasterBand" ', "VRTRawRasterBand"),
        ("<VRTDataset ", '<VRTDataset subClass="VRTWarpedDataset" ', "VRTWarpedDataset"),
        ('<DstRect xOff="14"', '<DstRect xOff="14.5"', r"'t0\.tif' is not on its grid"),
    ],
)
def test_a_vrt_that_is_no_plain_mosaic_in_the_roots_is_refused(tmp_path, old, new, message):
    (root := tmp_path / "root").mkdir()
    vrt, _ = build_vrt(paths := tiles(root, nodata=0))
    shutil.copy(paths[1], tmp_path)
    vrt.write_text(vrt.read_text().replace(old, new))
    with pytest.raises(NotAllowedError if "roots" in message else PoolingError, match=message):
        opened(vrt, bounds=DataRoots((root,)))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"left": 4.5}, "not on one grid: they are shifted by 0.5 of a cell along 'x'"),
        ({"left": 4000.25}, "shifted by 0.25"),
        ({"cell": 20}, "not on one grid: their cells are"),
        ({"crs": "EPSG:32619"}, "another CRS"),
        ({"crs": "EPSG:4326", "cell": 0.1}, "another CRS"),
    ],
)
def test_tiles_on_other_grids_are_refused(tmp_path, other, message):
    values = np.ones((1, 4, 4), "u1")
    tile(tmp_path / "a.tif", 0, 0, values)
    tile(tmp_path / "b.tif", **{"top": 0, "left": 4, "values": values} | other)
    with pytest.raises(PoolingError, match=rf"'a\.tif' and 'b\.tif'.*{message}"):
        xpool.open(tmp_path / "*.tif")


def test_one_crs_in_two_spellings(tmp_path):
    values = np.ones((1, 4, 4), "u1")
    tile(tmp_path / "a.tif", 0, 0, values)
    named = rasterio.CRS.from_epsg(32618).to_wkt().replace("WGS 84 / UTM zone 18N", "Ours")
    tile(tmp_path / "b.tif", 0, 4, values, crs=named.rpartition(",AUTHORITY")[0] + "]")
    assert xpool.open(tmp_path / "*.tif").sizes["x"] == 8


def test_two_files_of_one_place_among_tiles_are_named(tmp_path):
    tiles(tmp_path, places=[(0, 0, 2, 2), (0, 2, 2, 2), (0, 2, 2, 2)])
    with pytest.warns(UserWarning, match=r"'t2\.tif' covers the same cells as 't1\.tif'"):
        xpool.open(tmp_path / "t*.tif")


def field(lat, lon, days=2):
    values = np.random.default_rng(0).random((days, len(lat), len(lon)), "f4")
    time = ("time", np.arange(days), {"units": "days since 2000-01-01"})
    return xr.Dataset(
        {"v": (("time", "lat", "lon"), values)}, {"time": time, "lat": lat, "lon": lon}
    )


def cut(folder, whole, *parts):
    for number, part in enumerate(parts):
        whole.isel(part).to_netcdf(folder / f"in_{number}.nc")
    return folder / "in_*.nc"


@pytest.mark.parametrize(
    "stored",
    [np.float64, np.float32, lambda degrees: degrees.round(4)],
    ids=["f8", "f4", "rounded"],
)
def test_netcdf_tiles_far_apart(tmp_path, stored):
    whole = field(stored(60 - np.arange(7) / 120), stored(170 + np.arange(900) / 120))
    rows, columns = (slice(0, 6), slice(6, 7)), (slice(700, 900), slice(0, 150))
    source = cut(tmp_path, whole, *({"lat": y, "lon": x} for y in rows for x in columns))
    whole.v[..., 150:700] = np.nan
    result, expected = pooled(source, window=3), xpool.pool(whole, window=3, engine="numpy")
    assert_array_equal(result.v, expected.v)
    assert_allclose(result.lon, expected.lon, atol=1e-4, rtol=0)


def test_bounds_go_on_through_a_gap(tmp_path):
    whole = field(np.arange(2.0), np.arange(6.0))
    whole["lon_bnds"] = ("lon", "nv"), whole.lon.values[:, None] + [-0.5, 0.5]
    source = cut(tmp_path, whole, {"lon": slice(4, 6)}, {"lon": slice(0, 2)})
    assert pooled(source).lon_bnds.values.tolist() == [[-0.5, 1.5], [1.5, 3.5], [3.5, 5.5]]


def test_tiles_cut_from_a_raster_whose_transform_they_keep(tmp_path):
    whole = xpool.open(tile(tmp_path / "whole.tif", 0, 0, np.ones((1, 4, 8), "f4")))
    source = cut(tmp_path, whole, {"x": slice(6, 8)}, {"x": slice(2, 6)})
    assert pooled(source).spatial_ref.GeoTransform == "5060.0 60.0 0.0 9000.0 0.0 -60.0"


def test_a_series_of_mosaics(tmp_path):
    whole = field(np.arange(2.0), np.arange(4.0))
    parts = [{"time": [day], "lon": slice(x, x + 2)} for day in (1, 0) for x in (0, 2)]
    with pytest.warns(UserWarning, match="No file has 1 of the 4 combinations"):
        joined = xpool.open(cut(tmp_path, whole, *parts[1:]))
    whole.v[1, :, :2] = np.nan
    assert_array_equal(joined.v, whole.v)


def test_what_only_names_a_tile_is_left_out(tmp_path):
    for n in (0, 1):
        write_netcdf(tmp_path / f"{n}.nc", v=(("y", "x"), [[n]]), x=("x", [n]), number=((), n))
    with pytest.warns(UserWarning, match="Left out 'number'"):
        assert xpool.open(tmp_path / "*.nc").v.values.tolist() == [[0, 1]]


def test_uneven_strips_must_touch(tmp_path):
    whole = field(np.arange(9.0) ** 1.2, np.arange(2.0))
    source = cut(tmp_path, whole, {"lat": slice(4, 9)}, {"lat": slice(0, 4)})
    assert_array_equal(xpool.open(source).v, whole.v)
    with pytest.raises(PoolingError, match=r"'in_1\.nc' and 'in_0\.nc'.*a gap"):
        xpool.open(cut(tmp_path, whole, {"lat": slice(5, 9)}))


def test_the_gradient_of_a_mosaic(tmp_path):
    paths = [tile(tmp_path / f"{n}.tif", 0, 3 * n, np.ones((1, 2, 2), "f4")) for n in (0, 1)]
    grad = run(paths, tmp_path / "grad.nc", window=[2, 5])
    found = load(run(paths, tmp_path / "out.nc", grad=grad, window=[2, 5]))["data"]
    assert_array_equal(found.fillna(0)[0, 0], [1 / 8, 1 / 8, 0, 1 / 8, 1 / 8])


@settings(max_examples=100)
@given(
    st.lists(
        st.lists(
            st.lists(st.integers(0, 6), min_size=2, max_size=2).map(sorted), min_size=3, max_size=3
        ),
        min_size=1,
    )
)
def test_counting_covered_cells(boxes):
    covered = np.zeros((6, 6, 6), bool)
    for box in boxes:
        covered[tuple(slice(*ends) for ends in box)] = True
    assert count_covered(np.array(boxes)) == covered.sum()
