"""Transparency, masks, packed types and what a TIFF says of its bands."""

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.enums import ColorInterp
from rio_cogeo import cog_validate

from tests.formats.helpers import pooled, run
from tests.labelled.helpers import pool
from tests.labels.helpers import field, pyramid, stored, tiff
from xpool import PoolingError

SUFFIXES = pytest.mark.parametrize("suffix", [".nc", ".zarr"])


def rgba(path, alpha="YES"):
    """Three windows: opaque beside faint, opaque beside transparent, and transparent."""
    colour, opacity = [200, 100, 200, 9, 9, 9], [255, 85, 255, 0, 0, 0]
    cells = np.array([[colour] * 2] * 3 + [[opacity] * 2], "u1")
    return tiff(path, cells, photometric="RGB", alpha=alpha)


@pytest.mark.parametrize(
    ("reduction", "red", "alpha"),
    [
        ("auto", [175, 200, np.nan], [170, 127.5, 0]),
        ("median", [150, 200, np.nan], [170, 127.5, 0]),
    ],
)
@pytest.mark.parametrize("chunks", [{}, {"band": 1, "x": 2}])
def test_colours_count_by_their_opacity(tmp_path, reduction, red, alpha, chunks):
    path = rgba(tmp_path / "in.tif")
    image = rioxarray.open_rasterio(path, chunks=chunks or None)
    copy = run(path, tmp_path / "copy.nc", window=1, dtype="same")
    results = [pooled(one, reduction=reduction, chunks=chunks)["data"] for one in (path, copy)]
    for result in (*results, pool(image, reduction, window=2)):
        assert_array_equal(result[:, 0], [red] * 3 + [alpha])


def test_an_image_with_alpha_stays_one(tmp_path):
    path = rgba(tmp_path / "in.tif")
    pyramid(path, tmp_path / "cog.tif", levels=3)
    run(path, tmp_path / "least.tif", reduction="min")
    with rasterio.open(tmp_path / "cog.tif", overview_level=0) as level:
        assert (level.dtypes[0], level.colorinterp[3].name, level.nodata) == (
            "uint8",
            "alpha",
            None,
        )
        assert level.read(1, masked=True)[0].tolist() == [175, 200, None, None]
    with rasterio.open(tmp_path / "least.tif") as least:
        assert (least.dtypes[0], least.read(1).tolist()) == ("uint8", [[100, 200, 0]])


def test_transparent_pixels_get_no_gradient(tmp_path):
    path = rgba(tmp_path / "in.tif")
    np.save(tmp_path / "grad.npy", np.ones((4, 1, 3), "f4"))
    gradient = pooled(path, grad=tmp_path / "grad.npy")["data"]
    assert_allclose(gradient[0, 0], [0.375, 0.125, 0.5, 0, 0, 0])


def test_premultiplied_colours_are_not_weighted_twice(tmp_path):
    result = run(rgba(tmp_path / "in.tif", "PREMULTIPLIED"), tmp_path / "out.tif", dtype="same")
    assert pooled(result, window=1)["data"].color_interpretation.endswith("premultiplied_alpha")
    with rasterio.open(result) as image:
        assert (image.read(1)[0, 0], image.colorinterp[3].name) == (150, "alpha")


def masked(path, bands=1):
    def edit(raster):
        raster.write_mask(np.array([[0, 0, 0, 255]] * 2, "u1"))
        if bands == 1:
            raster.write_colormap(1, {0: (1, 2, 3), 255: (4, 5, 6)})

    return tiff(path, np.array([[[0, 0, 0, 255]] * 2] * bands, "u1"), edit)


@pytest.mark.parametrize("bands", [1, 3])
def test_a_masked_image_keeps_its_type_and_its_mask(tmp_path, bands):
    path = masked(tmp_path / "in.tif", bands)
    run(path, tmp_path / "out.tif", dtype="same")
    pyramid(path, tmp_path / "cog.tif", levels=2)
    assert cog_validate(tmp_path / "cog.tif", quiet=True)[0]
    for name, level in (("out.tif", -1), ("cog.tif", 0)):
        with rasterio.open(tmp_path / name, overview_level=level) as result:
            assert result.dtypes[0] == "uint8"
            assert result.read(masked=True).tolist() == [[[None, 255]]] * bands
    with rasterio.open(tmp_path / "cog.tif") as result:
        assert bands == 3 or result.colormap(1)[255][:3] == (4, 5, 6)


@SUFFIXES
def test_without_a_mask_the_type_widens_for_a_marker(tmp_path, suffix):
    result = stored(run(masked(tmp_path / "in.tif"), tmp_path / f"out{suffix}"), "data")
    assert (result.dtype, result.values.tolist()) == ("int16", [[[result._FillValue, 255]]])


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_every_overview_lies_where_its_windows_do(tmp_path, dtype):
    cells = np.arange(35).reshape(1, 5, 7).astype(dtype)
    pyramid(tiff(tmp_path / "in.tif", cells), tmp_path / "cog.tif", levels=3, reduction="max")
    for level, window in enumerate((1, 2, 4)):
        with rasterio.open(tmp_path / "cog.tif", overview_level=level - 1) as overview:
            assert overview.transform == Affine(30 * window, 0, 5000, 0, -30 * window, 9000)
            expected = pool(xr.DataArray(cells[0]), "max", window=window, ceil_mode=True)
            assert_array_equal(overview.read(1, masked=True).compressed(), expected.values.ravel())


PACKED = field(
    [1, 2, 2, 3, -9, -9],
    "i2",
    scale_factor=np.float32(0.01),
    add_offset=np.float32(273.15),
    _FillValue=np.int16(-9),
)


@SUFFIXES
@pytest.mark.parametrize("dtype", ["same", "int16"])
def test_packed_results_are_rounded_in_packed_units(tmp_path, suffix, dtype):
    PACKED.to_netcdf(tmp_path / "in.nc")
    pyramid(tmp_path / "in.nc", tmp_path / "levels.zarr", levels=2, dtype=dtype)
    results = [stored(run(tmp_path / "in.nc", tmp_path / f"out{suffix}", dtype=dtype))]
    results += [stored(tmp_path / "levels.zarr/1"), pool(PACKED, window=2, dtype=dtype)]
    results += [pool(xr.load_dataarray(tmp_path / "in.nc"), window=2, dtype="int16")]
    for result in results[:3]:
        assert (result.dtype, result.values.tolist()) == ("int16", [[2, 2, -9]])
    for result in results:
        assert_allclose(xr.decode_cf(result.to_dataset()).v, [[273.17, 273.17, np.nan]], atol=0.011)


def test_packed_directions_stay_in_their_range():
    azimuths = field([-1000, -2000], "i2", scale_factor=0.01, standard_name="solar_azimuth_angle")
    assert pool(azimuths, window=2, dtype="same").item() == -1500


def test_a_packed_result_that_does_not_fit_is_an_error():
    with pytest.raises(PoolingError, match="does not fit int16"):
        pool(PACKED, "sum", window=2, dtype="same")


def test_another_integer_type_rounds_unpacked_values_with_a_warning():
    with pytest.warns(UserWarning, match="Use dtype 'same'"):
        assert pool(PACKED[:, :2], window=2, dtype="int32").item() == 273


def test_each_band_keeps_its_own_scale(tmp_path):
    def edit(raster):
        raster.scales, raster.offsets = (1e-4, 2), (-0.1, 0)

    path = tiff(tmp_path / "in.tif", np.array([[[2000, 2004]] * 2] * 2, "u2"), edit)
    with rasterio.open(run(path, tmp_path / "out.tif", dtype="uint16", chunks={"band": 1})) as out:
        assert (out.read().ravel().tolist(), out.scales) == ([2002, 2002], (1e-4, 2))
    assert_allclose(pooled(path, reduction="max")["data"].values.ravel(), [0.1004, 4008])
    with pytest.warns(UserWarning, match="differ across bands"):
        assert pool(rioxarray.open_rasterio(path)[1], window=2).item() == 4004
    with pytest.raises(PoolingError, match=r"cannot hold its packing.*format geotiff"):
        run(path, tmp_path / "out.nc", dtype="same", plan_only=True)


@pytest.mark.parametrize("between", [".tif", ".nc", ".zarr"])
def test_each_band_keeps_its_name_units_and_tags(tmp_path, between):
    def edit(raster):
        raster.units = ("K", "m")
        raster.set_band_description(2, "height")
        raster.update_tags(1, wavelength="490", STATISTICS_MEAN="1")
        raster.update_tags(2, ns="IMAGERY", CENTRAL_WAVELENGTH_UM="0.665")

    path = run(tiff(tmp_path / "in.tif", np.ones((2, 4, 4), "f4"), edit), tmp_path / f"a{between}")
    with rasterio.open(run(path, tmp_path / "out.tif", reduction="var")) as result:
        assert (result.units, result.descriptions) == (("(K)^2", "(m)^2"), (None, "height"))
        assert result.tags(1).keys() == {"wavelength", "cell_methods"}
        assert result.tags(2, ns="IMAGERY") == {"CENTRAL_WAVELENGTH_UM": "0.665"}


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_white_is_zero_stays_so(tmp_path, dtype):
    path = tiff(tmp_path / "in.tif", np.full((1, 4, 4), 10, dtype), photometric="MINISWHITE")
    pyramid(path, tmp_path / "cog.tif", levels=2)
    for result in (run(path, tmp_path / "out.tif"), tmp_path / "cog.tif"):
        with rasterio.open(result) as image:
            assert image.tags(ns="IMAGE_STRUCTURE")["MINISWHITE"] == "YES"
            assert (image.read(1)[0, 0], image.colorinterp[0]) == (10, ColorInterp.palette)


def test_resolution_tags_follow_the_stride(tmp_path):
    tags = {"TIFFTAG_XRESOLUTION": 300, "TIFFTAG_YRESOLUTION": 100, "TIFFTAG_RESOLUTIONUNIT": 3}
    tags["TIFFTAG_IMAGEDESCRIPTION"] = '{"shape": [4, 6]}'
    path = tiff(tmp_path / "in.tif", np.ones((1, 4, 6), "u1"), lambda r: r.update_tags(**tags))
    with rasterio.open(run(path, tmp_path / "out.tif", window=[2, 3])) as result:
        own = {key[8:]: text for key, text in result.tags().items() if key.startswith("TIFFTAG")}
    assert own == {"XRESOLUTION": "100", "YRESOLUTION": "50", "RESOLUTIONUNIT": "3 (pixels/cm)"}
