"""Lists, fractions and footprints on labelled data: in memory, lazily, and as jobs."""

import numpy as np
import pytest
import rasterio
import xarray as xr

import xpool
import xpool_kernels
from tests.running import job, run, run_once
from tests.samples import assert_same_bits, ocean
from xpool import PoolingError
from xpool.graph.expr import Stored
from xpool.operations import classes
from xpool.planning.plan import make_plan
from xpool.schema.capacity import Capacity
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver

pytestmark = pytest.mark.filterwarnings("ignore:.*covers only part")

SEA = ocean(times=100)
COVER = (SEA.sst[:4] // 10).rename("cover").drop_attrs()
SLIDING = {"window": 5, "stride": 1, "padding": "same"}
FLAGS = {"flag_values": [2, 1, 7], "flag_meanings": "warm mild none"}


def pool(obj, reduction, **options):
    return xpool.pool(obj, reduction, engine="numpy", **options)


def plan(spec):
    return make_plan(spec, UnconfinedResolver(), Capacity(2, 2**30)).document()


@pytest.fixture
def source(tmp_path):
    both = SEA.assign(cover=COVER.rename(time="year"))
    both.to_zarr(path := tmp_path / "in.zarr", encoding={"sst": {"chunks": (6, 20, 36)}})
    return path


@pytest.fixture
def cells_read(monkeypatch):
    read, compute = [], Stored.compute

    def counting(self, region, cells):
        values = compute(self, region, cells)
        read.append(values.size * (self.name in ("sst", "cover")))
        return values

    monkeypatch.setattr(Stored, "compute", counting)
    return read


@pytest.mark.parametrize(
    ("listed", "options"),
    [
        (["mean", "min", "max", "std", "p90", "count"], {"window": 2, "chunks": {"time": 30}}),
        (["mean", "max"], {"window": None, "resolution": 25, "weights": "area"}),
        (["mean", "range", "std"], {"window": {"time": "all"}, "chunks": {"time": 48}}),
        (["sum", "median"], {"window": {"time": "MS"}, "min_coverage": 0.5}),
    ],
)
def test_a_list_reads_once_and_each_result_is_as_alone(source, cells_read, listed, options):
    inputs = {"reduction": listed, "variables": "sst", **options}
    result = run(source, target := source.with_name("out.zarr"), **inputs)
    assert sum(cells_read) == SEA.sst.size
    document = plan(job(source, target, **inputs))
    assert (document.stored_bytes, document.read_ratio) == (SEA.sst.nbytes, 1)
    for one in listed:
        own = {k: v for k, v in options.items() if k != "chunks" and (k, one) != ("weights", "max")}
        alone = pool(SEA, one, **own).sst
        assert_same_bits(result[f"sst_{one}"], alone)
        assert result[f"sst_{one}"].attrs == alone.attrs
    assert "sst" not in result


def test_an_array_with_a_list_gives_a_dataset(cells_read):
    result = pool(SEA.sst, ["Min", "p2.5"], window=2)
    assert (list(result), sum(cells_read)) == (["sst_min", "sst_p2.5"], SEA.sst.size)
    assert result["sst_p2.5"].cell_methods == "lat: lon: percentile (comment: p2.5)"
    xr.testing.assert_identical(pool(SEA.sst.chunk(lat=7), ["Min", "p2.5"], window=2), result)


def test_lists_in_a_map_and_in_steps(source):
    first = {"reduction": {"sst": ["min", "max"], "*": "mode"}}
    then = {"window": 2, "reduction": {"sst_min": ["mean", "std"], "*": "max"}}
    result = run(source, source.with_name("out.zarr"), **first, then=then, chunks={"time": 30})
    assert {*result} == {"sst_min_mean", "sst_min_std", "sst_max", "cover"}
    assert_same_bits(result.sst_min_std, pool(pool(SEA.sst, "min", window=2), "std", window=2))


def test_a_pyramid_of_a_list_and_of_fractions(source):
    options = {"reduction": ["fractions", "range"], "levels": 5, "engine": "numpy"}
    target = source.with_name("out.zarr")
    inputs = {"source": str(source), "target": str(target), "variables": "cover", **options}
    run_once(JobSpec(process="pyramid", inputs=inputs))
    cover, stored = COVER.rename(time="year"), xr.open_datatree(target)
    for level, held in enumerate(xpool.pyramid(cover, **options).children.values()):
        expected = pool(cover, options["reduction"], window=2**level, ceil_mode=True)
        for name in expected:
            assert_same_bits(held[name], expected[name])
            assert_same_bits(stored[str(level)][name].load(), expected[name])


def test_the_range_of_dates_is_a_duration():
    dates = xr.DataArray(np.array([["2020-01-01", "2020-01-04"]], "M8[s]"), dims=("y", "x"))
    assert pool(dates, "range", window=(1, 2)).values == np.timedelta64(3, "D")


@pytest.mark.parametrize("name", ["in.nc", "in.zarr"])
def test_a_job_leaves_out_a_missing_date(tmp_path, name):
    dates = np.array([["2020-01-01", "NaT", "2020-01-05"]], "M8[s]")
    source = xr.Dataset({"a": (("y", "x"), dates)})
    (source.to_netcdf if name == "in.nc" else source.to_zarr)(tmp_path / name)
    result = run(tmp_path / name, tmp_path / "out.zarr", reduction=["mean", "min"], window=(1, 3))
    assert [one.dt.day.item() for one in result.values()] == [3, 1]


def test_dates_are_counted_by_their_shares():
    dates = xr.DataArray(np.zeros((1, 2), "M8[s]"), dims=("y", "x"))
    assert pool(dates, "count", window=(1, 2), footprint=[[0.25, 0.125]]) == 0.375


def test_a_spread_of_temperatures_is_a_difference():
    sst = SEA.sst.assign_attrs(units_metadata="temperature: on_scale")
    result = pool(sst, ["max", "range", "count"], window=2)
    found = [one.attrs.get("units_metadata") for one in result.values()]
    assert found == ["temperature: on_scale", "temperature: difference", None]


@pytest.mark.parametrize(
    "options",
    [
        {"window": 2},
        SLIDING | {"footprint": "disc"},
        {"window": None, "resolution": 25, "weights": "area", "min_coverage": 0.5},
        {"window": {"time": "all", "lon": 3}},
    ],
)
def test_fractions_are_means_of_indicators(tmp_path, options):
    result = pool(COVER, "fractions", **options)
    found = result.cover_class.values
    assert (found.dtype, found.tolist()) == (np.int32, [-2, -1, 0, 1, 2, 3])
    assert (result.dtype, result.units) == (np.float32, "1")
    assert result.dims.index("cover_class") == (not isinstance(options["window"], dict))
    for one in found:
        expected = pool((one == COVER).where(COVER.notnull()), "mean", **options)
        np.testing.assert_allclose(result.sel(cover_class=one), expected, 1e-6)
    lazy = pool(COVER.chunk(lat=7), "fractions", classes=found, **options)
    assert_same_bits(lazy.compute(), result)
    COVER.to_zarr(source := tmp_path / "in.zarr")
    inputs = {"reduction": "fractions", "chunks": {"lat": 7}, **options}
    assert_same_bits(run(source, tmp_path / "out.zarr", **inputs).cover, result)


def test_flags_name_the_classes_and_other_cells_still_count():
    cover = xr.DataArray([[1, 2, 2, 3]], dims=("y", "x"), name="a", attrs=FLAGS)
    result = pool(cover.chunk(), "fractions", window="all")
    assert result.values.ravel().tolist() == [0.5, 0.25, 0]
    assert result.a_class.flag_meanings == "warm mild none"
    assert "flag_values" not in result.attrs


def test_unsigned_flags_are_classes_and_a_fill_value_is_none(tmp_path):
    attrs = {"_Unsigned": "true", "_FillValue": np.int8(9), "flag_values": np.int8([0, 9, -56])}
    cover = xr.DataArray(np.int8([[0, -56, -56, 9]]), dims=("y", "x"), name="a", attrs=attrs)
    cover.to_netcdf(source := tmp_path / "in.nc")
    inputs = {"reduction": "fractions", "window": "all", "target_chunks": {"a_class": 1}}
    result = run(source, tmp_path / "out.zarr", **inputs).a
    assert (result.a_class.values.tolist(), result.encoding["chunks"]) == ([0, 200], (1, 1, 1))
    for classes_ in (None, result.a_class):
        found = pool(xr.load_dataarray(source), "fractions", window="all", classes=classes_)
        np.testing.assert_array_equal(found, result)


def test_a_job_finds_the_classes_of_a_large_source_first(source, monkeypatch, cells_read):
    monkeypatch.setattr(classes, "_SEARCHED_CELLS", 0)
    inputs = {"reduction": ["fractions", "mode"], "variables": "cover"}
    document = plan(job(source, target := source.with_name("out.zarr"), **inputs))
    assert (sum(cells_read), "A first pass" in document.warnings[0]) == (0, True)
    result = run(source, target, **inputs)
    assert sum(cells_read) == 2 * COVER.size
    expected = pool(COVER.rename(time="year"), "fractions", window=2)
    assert_same_bits(result.cover_fractions, expected)


def test_in_a_geotiff_each_class_is_a_described_band(tmp_path):
    COVER[0].drop_vars("time").assign_attrs(FLAGS).to_netcdf(source := tmp_path / "in.nc")
    spec = job(source, tmp_path / "out.tif", reduction="fractions", classes=[2, 1])
    run_once(spec)
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert raster.descriptions == ("cover, cover_class=2 warm", "cover, cover_class=1 mild")
    run_once(job(tmp_path / "out.tif", tmp_path / "both.tif", reduction=["min", "max"]))
    with rasterio.open(tmp_path / "both.tif") as raster:
        assert raster.descriptions[::2] == tuple(
            f"data_{one}, cover, cover_class=2 warm" for one in ("min", "max")
        )


def test_a_footprint_lies_by_dims_or_by_its_own_names():
    sea, footprint = SEA.sst[:2], np.arange(6.0).reshape(2, 3)
    expected = pool(sea, "sum", window=(2, 3), footprint=footprint)
    turned = pool(sea, "sum", window=(1, 3, 2), dims=["time", "lon", "lat"], footprint=footprint.T)
    np.testing.assert_allclose(turned, expected, 1e-6)
    named = xr.DataArray(footprint.T, dims=("lon", "lat"))
    assert_same_bits(pool(sea, "sum", window=(2, 3), footprint=named), expected)


@pytest.mark.parametrize("reduction", ["mean", "range", "std"])
def test_a_footprint_follows_the_dims_in_any_blocks(tmp_path, reduction):
    sea, footprint = SEA.sst[:4], [[1, 0, 2], [0.5, 1, 0]]
    options = {"window": {"lat": 2, "lon": 3, "time": 2}, "stride": 1, "footprint": footprint}
    result = pool(sea.T, reduction, **options).T
    plain = {"window": (2, 2, 3), "stride": 1, "footprint": footprint, "engine": "numpy"}
    np.testing.assert_array_equal(result, xpool_kernels.pool(sea.values, reduction, **plain))
    sea.to_zarr(source := tmp_path / "in.zarr")
    inputs = {"reduction": reduction, "chunks": {"lat": 3, "lon": 11}, **options}
    assert_same_bits(run(source, target := tmp_path / "out.zarr", **inputs).sst, result)
    gradient = run(source, tmp_path / "back.zarr", "backward", grad=str(target), **inputs)
    assert_same_bits(gradient.sst, xpool.pool_backward(sea, result, reduction, **options))


@pytest.mark.parametrize(
    ("obj", "reduction", "options", "cause"),
    [
        (SEA, ["min", "MIN"], {}, "'min' twice"),
        (SEA, ["auto", "min"], {}, "must name each"),
        (SEA, [], {}, "must name each"),
        (SEA, ["p101"], {}, "p0 to p100"),
        (SEA.assign(sst_min=SEA.sst), ["min"], {}, "'sst_min', as the source has"),
        (SEA, "fractions", {}, "'sst': fractions are of classes"),
        (SEA, "fractions", {"classes": [1]}, "'sst': fractions are of classes"),
        (SEA, "mean", {"classes": [1]}, "no effect without fractions"),
        (COVER.chunk(), "fractions", {}, "List them in classes"),
        (COVER * np.nan, "fractions", {}, "no valid cell"),
        (COVER.assign_coords(cover_class=1), "fractions", {}, "'cover_class', which is taken"),
        (SEA, "mean", {"window": "1D", "footprint": "disc"}, "rows and columns"),
        (SEA, "mean", {"window": None, "size": 4, "footprint": "disc"}, "rows and columns"),
    ],
)
def test_refusals(obj, reduction, options, cause):
    with pytest.raises(PoolingError, match=cause):
        pool(obj, reduction, **{"window": 2} | options)


def test_a_list_has_no_gradient():
    with pytest.raises(PoolingError, match="Give no list"):
        xpool.pool_backward(SEA, SEA, ["min", "max"], window=1)
