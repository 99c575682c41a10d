"""Reading TIFF, GeoTIFF and COG."""

import numpy as np
import pytest
import rasterio
import rioxarray
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from tests.formats.helpers import UTM, opened, pooled, run, write_tiff
from tests.labelled.helpers import by_two, pool, ramp
from xpool import PoolingError

BANDS = ramp("uint8", band=3, y=4, x=6).values


@pytest.mark.parametrize(
    "profile",
    [
        {},
        {"interleave": "band", "compress": "lzw"},
        {"bigtiff": "yes", "endianness": "big"},
        {"driver": "COG"},
    ],
)
def test_a_file_gives_what_its_rioxarray_object_gives(tmp_path, profile):
    path = write_tiff(tmp_path / "in.tif", BANDS, nodata=0, **UTM, **profile)
    with rioxarray.open_rasterio(path) as opened:
        results = [pooled(path)["data"], pool(opened, window=2)]
    for result in results:
        assert result.dims == ("band", "y", "x")
        assert_allclose(result, by_two(np.where(BANDS, BANDS, np.nan), np.nanmean), rtol=1e-6)
        assert (list(result.y), list(result.x)) == ([8970, 8910], [5030, 5090, 5150])


def test_overviews_are_not_read(tmp_path):
    path = write_tiff(tmp_path / "in.tif", BANDS, **UTM)
    with rasterio.open(path, "r+") as raster:
        raster.build_overviews([2])
    assert_array_equal(pooled(path)["data"], by_two(BANDS))


def test_a_group_names_an_overview(tmp_path):
    path = write_tiff(tmp_path / "in.tif", BANDS, nodata=255, **UTM)
    with rasterio.open(path, "r+") as raster:
        raster.build_overviews([2])
    level = opened(path, "1")
    assert_array_equal(level["data"], BANDS[:, ::2, ::2])
    assert (list(level.y), level["data"].attrs["_FillValue"]) == ([8970, 8910], 255)
    assert_array_equal(opened(path, "0")["data"], BANDS)
    with pytest.raises(PoolingError, match=r"no group '2'.*'0', '1'"):
        opened(path, "2")


def test_a_plain_tiff_gains_no_place_on_earth(tmp_path):
    with rasterio.open(run(write_tiff(tmp_path / "in.tif", BANDS), tmp_path / "out.tif")) as raster:
        assert_array_equal(raster.read(), by_two(BANDS))
        assert (raster.crs, raster.transform) == (None, Affine.identity())


@pytest.mark.parametrize("sidecar", ["rpb", "rpctxt"])
def test_rpcs_in_a_sidecar(tmp_path, sidecar):
    axes = ("height", "lat", "long", "line", "samp")
    numbers = {f"{axis}_{kind}": 2.0 for axis in axes for kind in ("off", "scale")}
    numbers |= {f"{a}_{kind}_coeff": [1.0] * 20 for a in axes[3:] for kind in ("num", "den")}
    options = {"rpcs": RPC(**numbers), "profile": "baseline", sidecar: "yes"}
    path = write_tiff(tmp_path / "in.tif", BANDS, **options)
    path.with_name("in.tif.aux.xml").unlink(missing_ok=True)
    assert '"lat_off": 2.0' in opened(path).spatial_ref.rpcs


def test_a_world_file_does_not_replace_the_tiffs_own_grid(tmp_path):
    (tmp_path / "in.tfw").write_text("10\n0\n0\n-10\n5\n95\n")
    assert opened(write_tiff(tmp_path / "in.tif", BANDS, **UTM)).y[0] == 8985


def stack(path, pages, **profile):
    write_tiff(path, pages[0], **profile)
    for page in pages[1:]:
        write_tiff(path, page, append_subdataset="yes", **profile)
    return path


@pytest.mark.parametrize("pages", [BANDS[:, None], np.stack([BANDS, BANDS + 1])])
def test_every_page_of_a_stack_is_pooled(tmp_path, pages):
    assert_array_equal(pooled(stack(tmp_path / "in.tif", pages))["data"], by_two(pages.squeeze()))


def test_pages_of_another_size_are_named_in_a_warning(tmp_path, capsys):
    path = stack(tmp_path / "in.tif", [BANDS[:1], BANDS[:1, :2], BANDS[1:2]])
    assert_array_equal(pooled(path)["data"], by_two(BANDS[:2]))
    assert "Left out 1 of 3 pages" in capsys.readouterr().err


@pytest.mark.parametrize("profile", [{}, {"bigtiff": "yes", "endianness": "big"}])
def test_a_stack_that_is_cut_short_anywhere_is_refused(tmp_path, profile):
    path = stack(tmp_path / "in.tif", BANDS[:, None], **profile)
    whole = path.read_bytes()
    for size in range(6, len(whole), 17):
        path.write_bytes(whole[:size])
        with pytest.raises(PoolingError, match="truncated"):
            run(path, tmp_path / "out.nc", plan_only=True)


@pytest.mark.parametrize("scales", [(2, 2, 2), (1, 2, -3)])
def test_scales_and_offsets(tmp_path, scales):
    path = write_tiff(tmp_path / "in.tif", BANDS, **UTM)
    with rasterio.open(path, "r+") as raster:
        raster.scales, raster.offsets = scales, (5, 5, 5)
    expected = by_two(BANDS * np.reshape(scales, (3, 1, 1)) + 5, np.max)
    assert_array_equal(pooled(path, reduction="max")["data"], expected)
    with rioxarray.open_rasterio(path) as opened:
        assert_array_equal(pool(opened, "max", window=2), expected)


def test_a_mask_marks_missing_cells(tmp_path):
    path = write_tiff(tmp_path / "in.tif", BANDS, **UTM)
    with rasterio.open(path, "r+") as raster:
        raster.write_mask(BANDS[0] % 2 == 0)
    assert_array_equal(pooled(path)["data"], by_two(np.where(BANDS % 2, np.nan, BANDS), np.nanmean))


def test_control_points_and_band_names_survive(tmp_path):
    points = [GroundControlPoint(y, x, 10 + x, 50 - y) for y, x in [(0, 0), (4, 0), (4, 6)]]
    path = write_tiff(tmp_path / "in.tif", BANDS, gcps=points, crs="EPSG:4326")
    with rasterio.open(path, "r+") as raster:
        raster.descriptions = ("VV", "VH", "angle")
    with rasterio.open(run(path, tmp_path / "out.tif")) as raster:
        moved, crs = raster.gcps
        assert (moved[2].row, moved[2].col, moved[2].x, moved[2].y) == (2, 3, 16, 46)
        assert (crs.to_epsg(), raster.descriptions) == (4326, ("VV", "VH", "angle"))


@pytest.mark.parametrize("target", ["out.tif", "out.nc", "out.zarr"])
def test_classes_keep_their_type_nodata_and_palette(tmp_path, target):
    path = write_tiff(
        tmp_path / "in.tif", np.uint8([[[7, 7, 9, 9], [2, 9, 9, 9]]]), nodata=9, **UTM
    )
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {7: (1, 2, 3, 255)})
    between = run(path, tmp_path / target, reduction="mode")
    with rasterio.open(run(between, tmp_path / "last.tif", reduction="max", window=1)) as raster:
        assert_array_equal(raster.read(), np.uint8([[[7, 9]]]), strict=True)
        assert (raster.nodata, raster.colormap(1)[7]) == (9, (1, 2, 3, 255))
        assert raster.transform == Affine(60, 0, 5000, 0, -60, 9000)
