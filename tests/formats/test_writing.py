"""Results open correctly in xarray and GDAL, and serve as the grad of a backward job."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

from tests.formats.helpers import OUTPUTS, UTM, load, pooled, run, write_netcdf, write_tiff
from tests.labelled.helpers import by_two, curvilinear, globe, ramp
from xpool import PoolingError
from xpool.formats.netcdf.writer import NetcdfWriter
from xpool.formats.tiff.writer import GeoTiffWriter

BANDS = ramp("uint8", band=1, y=4, x=6).values
EVERY_OUTPUT = pytest.mark.parametrize("output", OUTPUTS)


def write(source, output, **inputs):
    name, options = OUTPUTS[output]
    return run(source, source.with_name(name), **options, **inputs)


def in_gdal(path, output):
    if output == "zarr3" and rasterio.__gdal_version__.startswith(("3.9.", "3.10.")):
        pytest.skip("this GDAL cannot read Zarr 3")
    return rasterio.open(f'ZARR:"{path}":/data:0' if path.is_dir() else path)


@EVERY_OUTPUT
def test_gdal_finds_the_grid_and_the_missing_cells(tmp_path, output):
    source = write_tiff(tmp_path / "in.tif", BANDS, nodata=0, **UTM)
    with in_gdal(write(source, output, reduction="max", min_count=4), output) as raster:
        assert raster.crs.to_epsg() == 32618
        assert raster.transform == Affine(60, 0, 5000, 0, -60, 9000)
        assert raster.read(1, masked=True).tolist() == [[None, 9, 11], [19, 21, 23]]


@pytest.mark.parametrize("output", ["netcdf", "geotiff"])
def test_gdal_finds_each_cell_of_a_rotated_grid(tmp_path, output):
    grid = UTM | {"transform": Affine(3, 1, 50, 2, -4, 90)}
    with in_gdal(write(write_tiff(tmp_path / "in.tif", BANDS, **grid), output), output) as raster:
        assert raster.read(1)[raster.index(50 + 3 + 1, 90 + 2 - 4)] == 3.5


@pytest.mark.parametrize("output", ["zarr3", "zarr2", "netcdf"])
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "bool"])
def test_xarray_reads_zeros_as_zeros(tmp_path, output, dtype):
    np.save(tmp_path / "in.npy", np.array([[0, 0, 1, 1]] * 2, dtype))
    result = load(write(tmp_path / "in.npy", output, reduction="min"))["data"]
    assert result.values.tolist() == [[0, 1]]
    assert result.dtype.kind == np.dtype(dtype).kind


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "bool", "complex64"])
def test_geotiff_is_tiled_and_compressed_in_any_type(tmp_path, dtype):
    values = (ramp(y=600, x=300).values % 7).astype(dtype)
    np.save(tmp_path / "in.npy", values)
    reduction = "sum" if dtype == "complex64" else "max"
    path = write(tmp_path / "in.npy", "geotiff", reduction=reduction, window=1, chunks={"y": 100})
    with rasterio.open(path) as raster:
        assert_array_equal(raster.read(1), values)
        assert (raster.block_shapes, raster.compression.name) == ([(256, 256)], "deflate")


def test_variables_and_times_become_named_bands(tmp_path):
    source = xr.Dataset({"a": globe().T.expand_dims(time=[5, 6]), "b": -globe().astype("float32")})
    source.to_netcdf(tmp_path / "in.nc")
    with rasterio.open(write(tmp_path / "in.nc", "geotiff")) as raster:
        assert raster.descriptions == ("a, time=5", "a, time=6", "b")
        assert raster.crs.to_epsg() == 4326
        assert raster.read()[:, *raster.index(300, 45)].tolist() == [19.5, 19.5, -19.5]


GEOSTATIONARY = {
    "grid_mapping_name": "geostationary",
    "perspective_point_height": 35786023.0,
    "longitude_of_projection_origin": -75.0,
    "sweep_angle_axis": "x",
}
CONIC = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": 25.0,
    "longitude_of_central_meridian": 265.0,
    "latitude_of_projection_origin": 25.0,
}


@pytest.mark.parametrize(
    ("mapping", "units", "metres"), [(CONIC, "km", 1000), (GEOSTATIONARY, "rad", 35786023)]
)
def test_a_geotiff_is_in_the_units_of_its_crs(tmp_path, mapping, units, metres):
    labels = {dim: (dim, np.arange(4), {"units": units, "scale_factor": 1 / 64}) for dim in "yx"}
    field = ramp(y=4, x=4).assign_attrs(grid_mapping="crs")
    path = write_netcdf(tmp_path / "in.nc", v=field, crs=((), 0, mapping), **labels)
    with rasterio.open(write(path, "geotiff")) as raster:
        assert_allclose(raster.res, metres / 32)
    with rasterio.open(run(path, tmp_path / "back.tif", grad=tmp_path / "out.tif")) as raster:
        assert_allclose(raster.res, metres / 64)
        assert raster.read(1)[0, 0] == 2.5 / 4


def test_a_crs_that_a_geotiff_cannot_express_is_refused():
    pole = {"grid_north_pole_latitude": 39.0, "grid_north_pole_longitude": -162.0}
    field = ramp(y=4, x=4).assign_attrs(grid_mapping="crs").assign_coords(y=range(4), x=range(4))
    rotated, conic = (
        xr.Dataset({"v": field}, {"crs": ((), 0, mapping)})
        for mapping in (pole | {"grid_mapping_name": "rotated_latitude_longitude"}, CONIC)
    )
    with pytest.raises(PoolingError, match=r"cannot express this CRS\. Use format zarr or netcdf"):
        GeoTiffWriter([rotated], ("y", "x")).check()
    GeoTiffWriter([conic], ("y", "x")).check()


def test_pooling_across_bands_moves_only_one_axis_of_the_map(tmp_path):
    path = write_tiff(tmp_path / "in.tif", BANDS.repeat(2, 0), **UTM)
    result = pooled(path, dims=("band", "x"))
    assert result.spatial_ref.GeoTransform == "5000.0 60.0 0.0 9000.0 0.0 -30.0"
    with rasterio.open(write(path, "geotiff", dims=("band", "x"))) as raster:
        assert raster.transform[:6] == (60, 0, 5000, 0, -30, 9000)
        assert_array_equal(raster.read(), result.data)


@EVERY_OUTPUT
@pytest.mark.parametrize("order", [("time", "z", "lat", "lon"), ("lon", "z", "lat", "time")])
def test_a_result_serves_as_grad(tmp_path, output, order):
    field = ramp(time=2, z=3, lat=4, lon=4).assign_coords(lat=np.arange(4.0), lon=np.arange(4.0))
    source = xr.Dataset({"b": field.transpose(*order), "a": -field[0, 0]})
    source.to_netcdf(path := tmp_path / "in.nc")
    grad = write(path, output)
    gradient = pooled(path, grad=grad, chunks={"z": 2, "lon": 2})
    expected = np.kron(by_two(field.values), np.ones((2, 2))) / 4
    assert_array_equal(gradient.b.transpose(*field.dims), expected)
    assert_array_equal(gradient.a, -expected[0, 0])

    source.assign_coords(lon=source.lon + 1).to_netcdf(tmp_path / "shifted.nc")
    with pytest.raises(PoolingError, match="'lon' coordinate of grad"):
        pooled(tmp_path / "shifted.nc", grad=grad)


@EVERY_OUTPUT
@pytest.mark.parametrize("count", [1, 2])
def test_the_gradient_of_a_raster_is_a_raster(tmp_path, output, count):
    bands = BANDS.repeat(count, 0)
    source = write_tiff(tmp_path / "in.tif", bands, nodata=0, **UTM)
    grad = write(source, output, reduction="max")
    with rasterio.open(run(source, tmp_path / "back.tif", grad=grad, reduction="max")) as raster:
        assert raster.transform == UTM["transform"]
        assert_array_equal(raster.read(), bands * np.tile([[0, 0], [0, 1]], (2, 3)))


@pytest.mark.parametrize("name", ["w.nc", "w.tif", "w.npy"])
def test_weights_from_another_file(tmp_path, name):
    globe().to_netcdf(tmp_path / "in.nc")
    weights = globe() % 5 + 1
    weights.to_netcdf(tmp_path / "w.nc")
    np.save(tmp_path / "w.npy", weights.values)
    run(tmp_path / "w.nc", tmp_path / "w.tif", window=1)
    result = pooled(tmp_path / "in.nc", reduction="sum", weights={"source": str(tmp_path / name)})
    assert_array_equal(result.sst, by_two((globe() * weights).values, np.sum))


@EVERY_OUTPUT
def test_any_attributes_can_be_written(tmp_path, output):
    attrs = {"nested": {"a": [1, None]}, "flag": True, "none": None, "a/b": [], "#": 1, "é": 2**70}
    attrs |= {"mixed": [1, "a"], "history": 3, "": "nameless", "nan": np.nan}
    globe().assign_attrs(attrs).to_dataset().assign_attrs(attrs).to_zarr(tmp_path / "in.zarr")
    result = pooled(write(tmp_path / "in.zarr", output), window=1)
    (values,) = result.data_vars.values()
    assert_array_equal(values.squeeze(), by_two(globe().values))
    assert "nested" in values.attrs


CURVED = curvilinear(*np.mgrid[:5, :5].astype(float))


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (globe() * 1j, "out.nc", "complex variable 'sst'"),
        (globe().rename("(sst)"), "out.nc", r"the name '\(sst\)'"),
        (globe().assign_coords(lon=[0, 1, 2, 4, 8, 16]), "out.tif", "'lon' is not evenly spaced"),
        (CURVED, "out.tif", "curvilinear"),
        (CURVED.assign_coords(j=range(4), i=range(4)), "out.tif", "curvilinear"),
        (
            xr.Dataset({"a": globe().astype("int16"), "b": globe().astype("uint8")}),
            "out.tif",
            "differ in type",
        ),
        (globe(), "out.npz", r"cannot be a \.npz"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_work(tmp_path, source, target, message):
    source.to_zarr(tmp_path / "in.zarr")
    reduction = "max" if "type" in message else "mean"
    with pytest.raises(PoolingError, match=message):
        run(tmp_path / "in.zarr", tmp_path / target, reduction=reduction, plan_only=True)


@pytest.mark.parametrize("codec", [None, "deflate", "zstd", "none"])
def test_each_codec_is_read_by_the_usual_library(tmp_path, codec):
    values = ramp("float32", band=3, y=300, x=500)
    values.to_dataset(name="v").to_netcdf(tmp_path / "in.nc")
    chunks = {"band": 2, "y": 130, "x": 300}
    for name in ("out.nc", "out.tif"):
        run(tmp_path / "in.nc", tmp_path / name, window=1, codec=codec, target_chunks=chunks)
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert_array_equal(raster.read(), values)
        assert raster.profile.get("compress", "none") == (codec or "deflate")
    written = load(tmp_path / "out.nc").v
    assert_array_equal(written, values)
    assert written.encoding["chunksizes"] == (2, 130, 300)
    used = [name for name in ("zlib", "zstd") if written.encoding[name]]
    assert used == {"zstd": ["zstd"], "none": []}.get(codec, ["zlib"])


@pytest.mark.parametrize("writer", [NetcdfWriter, GeoTiffWriter])
def test_a_codec_that_the_format_lacks(writer):
    with pytest.raises(PoolingError, match="no codec lz4"):
        writer([globe().to_dataset()], ("lat", "lon"), codec="lz4").check()


def test_netcdf_holds_any_variable_that_tasks_compute(tmp_path):
    cells = ramp("uint8", y=4, x=6).values
    kinds = {"flags": cells > 5, "big": cells.astype(">i4"), "half": cells.astype("f2")}
    dataset = xr.Dataset({name: (("y", "x"), one) for name, one in kinds.items()})
    dataset["empty"] = ("t", "y", "x"), np.zeros((0, 4, 6))
    dataset.to_zarr(source := tmp_path / "in.zarr", zarr_format=2)
    found = load(run(source, tmp_path / "out.nc", window=1, reduction="max", chunks={"x": 4}))
    xr.testing.assert_equal(found, dataset)
    assert [found[name].dtype for name in kinds] == [bool, np.int32, np.float32]
    whole = load(run(source, tmp_path / "all.nc", window="all", reduction="max"))
    assert [whole[name].item() for name in kinds] == [True, 23, 23]
