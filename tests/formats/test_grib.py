"""GRIB's variables, axes and values, beside cfgrib's and GDAL's."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import rasterio
import xarray as xr

import xpool
from tests.formats.grib_files import (
    MISSING,
    SHAPE,
    assert_as_cfgrib,
    cfgribs,
    lat_lon,
    message,
    noise,
    ours,
    write,
)
from tests.formats.helpers import OUTPUTS, load, opened, pooled, run, upload
from tests.harness import serving
from xpool.formats.grib.fields import find_fields
from xpool.storage.files import File
from xpool_kernels import PoolingError

editions = pytest.mark.parametrize("edition", [1, 2])
ENSEMBLE = {1: {}, 2: {"productDefinitionTemplateNumber": 1}}
PRESSURE = {"typeOfLevel": "isobaricInhPa", "level": 500}


def constant(value, **keys):
    return message(np.full(SHAPE, value), **keys)


def hourly(hours, **keys):
    dates = ({"dataDate": 20200101 + hour // 24, "dataTime": hour % 24 * 100} for hour in hours)
    return [
        message(noise(n), paramId=167, **date, **keys) for n, date in zip(hours, dates, strict=True)
    ]


def by_gdal(path):
    with rasterio.Env(GRIB_NORMALIZE_UNITS="NO"), rasterio.open(path) as file:
        return file.read(masked=True).filled(np.nan).astype("f4")


def test_the_real_era5_file(test_data, tmp_path):
    source = test_data / "data/era5-2mt-2019-03-uk.grib"
    assert_as_cfgrib(source)
    np.testing.assert_array_equal(ours(source).t2m, by_gdal(source))
    maxima = load(run(source, tmp_path / "max.nc", window={"time": "1D"}, reduction="max")).t2m
    assert maxima.shape == (31, 33, 49)
    assert maxima.astype(float).mean() == pytest.approx(282.507397, rel=1e-7)
    means = load(run(source, tmp_path / "mean.nc", window={"time": "1D"})).t2m
    assert means.sel(latitude=58, longitude=-10)[0] == pytest.approx(282.646856, rel=1e-6)


@editions
def test_members_times_steps_and_levels_in_any_order_with_some_absent(tmp_path, edition):
    keys = {"edition": edition, **ENSEMBLE[edition], "typeOfLevel": "isobaricInhPa"}
    places = product([130, 131], [2, 0], [1200, 0], [0, 12], [500, 850])
    messages = [
        message(noise(n), **keys, paramId=name, number=member, dataTime=time, step=step, level=hpa)
        for n, (name, member, time, step, hpa) in enumerate(places)
        if n not in (3, 20)
    ]
    assert_as_cfgrib(path := write(tmp_path, *messages))
    t = ours(path).t
    assert t.dims == ("number", "time", "step", "isobaricInhPa", "latitude", "longitude")
    assert t.isnull().sum() == np.prod(SHAPE)
    part = (1, slice(None), 0, slice(1, 2), slice(2, 5), slice(1, None, 3))
    np.testing.assert_array_equal(ours(path).t[part], cfgribs(path).t[part])


@pytest.mark.parametrize("has_bitmap", [False, True])
@pytest.mark.parametrize(
    ("edition", "packing"),
    [
        *product([1, 2], [{}, {"setBitsPerValue": 12}, {"changeDecimalPrecision": 2}]),
        (1, {"packingType": "grid_second_order"}),
        (2, {"packingType": "grid_ccsds"}),
        (2, {"packingType": "grid_jpeg"}),
        (2, {"packingType": "grid_ieee"}),
        (2, {"packingType": "grid_complex"}),
        (2, {"packingType": "grid_complex_spatial_differencing"}),
    ],
    ids=str,
)
def test_packings(tmp_path, edition, packing, has_bitmap):
    values = np.where(has_bitmap & (noise(1) > 287), np.nan, noise())
    path = write(tmp_path, message(values, edition=edition, packing=packing))
    assert_as_cfgrib(path)
    np.testing.assert_allclose(ours(path).t, values, atol=0.01)


@pytest.mark.parametrize(
    "encoding", ["SIMPLE_PACKING", "COMPLEX_PACKING", "IEEE_FLOATING_POINT", "PNG", "JPEG2000"]
)
def test_values_equal_gdals(tmp_path, encoding):
    """With complex packing, GDAL marks missing cells in the data, and has no bitmap."""
    has_gaps = encoding == "COMPLEX_PACKING"
    values = np.where(has_gaps & (noise(1) > 287), MISSING, noise().round(2)).astype("f4")
    profile = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 10, 0, -1, 50)}
    profile |= {"dtype": "float32", "nodata": MISSING if has_gaps else None}
    options = {"DATA_ENCODING": encoding, "DECIMAL_SCALE_FACTOR": 0 if has_gaps else 2}
    with rasterio.open(path := tmp_path / "in", "w", "GRIB", 8, 6, 1, **profile, **options) as file:
        file.write(values, 1)
    (own,) = ours(path).sortby("latitude", ascending=False).values()
    assert own.isnull().any() == has_gaps
    np.testing.assert_allclose(own, by_gdal(path)[0], rtol=2e-7)


def test_9999_is_a_value(tmp_path):
    assert (ours(write(tmp_path, constant(9999))).t == 9999).all()


@editions
@pytest.mark.parametrize("step_type", ["accum", "avg", "max"])
def test_a_periods_step_is_its_end(tmp_path, edition, step_type):
    keys = {"edition": edition, "stepType": step_type}
    path = write(tmp_path, *(message(**keys, stepRange=one) for one in ("0-6", "6-12", "12-36")))
    assert_as_cfgrib(path)
    assert ours(path).step.values.tolist() == [6, 12, 36]


@editions
def test_steps_of_minutes(tmp_path, edition):
    keys = {"edition": edition, "indicatorOfUnitOfTimeRange": 0}
    steps = [message(**keys, **{"P1" if edition == 1 else "forecastTime": n}) for n in (20, 60)]
    dataset = ours(write(tmp_path, *steps))
    assert (dataset.valid_time - dataset.time).values.tolist() == [1200, 3600]


@editions
def test_steps_of_months_follow_the_calendar(tmp_path, edition):
    keys = {"edition": edition, "indicatorOfUnitOfTimeRange": 3}
    steps = [message(**keys, **{"P1" if edition == 1 else "forecastTime": n}) for n in (1, 2, 3)]
    assert (ours(write(tmp_path, *steps)).step / 24).values.tolist() == [31, 60, 91]


@pytest.mark.parametrize(
    "keys", [{"indicatorOfUnitOfTimeRange": 255}, {"edition": 1, "timeRangeIndicator": 51}], ids=str
)
def test_fields_without_a_step(tmp_path, keys):
    assert ours(write(tmp_path, message(**keys))).step == 0


def test_a_step_before_the_reference_time(tmp_path):
    path = write(tmp_path, message(forecastTime=-3), message(forecastTime=3))
    assert ours(path).step.values.tolist() == [-3, 3]


def test_a_forecasts_days(tmp_path):
    path = write(tmp_path, *(constant(step, step=step) for step in range(0, 48, 6)))
    assert pooled(path, window={"step": "1D"}).t[:, 0, 0].values.tolist() == [9, 33]


def test_overlapping_forecasts_have_no_days_along_step(tmp_path):
    starts = product([0, 1200], [0, 12])
    path = write(tmp_path, *(message(dataTime=time, step=step) for time, step in starts))
    with pytest.raises(PoolingError, match=r"'step' is not time.*number of cells"):
        pooled(path, window={"step": "1D"})


def test_era5s_accumulations_and_analyses_share_one_time(tmp_path):
    starts = [(20191231, 1800), *product([20200101, 20200102], [600, 1800])]
    rain = [
        constant(hour, edition=1, paramId=228, dataDate=date, dataTime=time, step=step)
        for n, (date, time) in enumerate(starts)
        for step in range(1, 13)
        if 0 <= (hour := 12 * n + step - 6) < 48
    ]
    path = write(tmp_path, *rain, *hourly(range(48), edition=1))
    assert ours(path).tp.dims == ours(path).t2m.dims == ("time", "latitude", "longitude")
    days = pooled(path, window={"time": "1D"}, reduction="sum")
    assert days.tp[:, 0, 0].values.tolist() == [sum(range(24)), sum(range(24, 48))]
    assert days.time[0] == np.datetime64("2020-01-01")
    ending = pooled(path, window={"time": "1D"}, reduction="sum", closed="right")
    assert ending.tp.sel(time="2020-01-01")[0, 0] == sum(range(1, 25))


@pytest.fixture
def mixed(tmp_path):
    return write(
        tmp_path,
        constant(1, paramId=167),
        constant(2, paramId=165),
        constant(3, paramId=151),
        constant(4, paramId=130),
        constant(5, paramId=130, **PRESSURE),
        constant(6, paramId=130, **PRESSURE | {"level": 850}),
    )


def test_mixed_level_types_are_listed(mixed):
    choices = "'heightAboveGround' with 't2m', 'u10'; 'meanSea' with 'msl'; 'surface' with 't'"
    with pytest.raises(PoolingError, match=f"mixes level types.*group.*variables.*{choices}"):
        ours(mixed)
    with pytest.raises(PoolingError, match=f"no group 'sky'.*{choices}"):
        ours(mixed, "sky")
    with pytest.raises(PoolingError, match="Set group to one of 'surface', 'isobaricInhPa'"):
        ours(mixed, variables=["t"])


def test_a_group_is_a_level_type(mixed):
    assert_as_cfgrib(mixed, "isobaricInhPa")
    assert pooled(mixed, group="isobaricInhPa").t[:, 0, 0].values.tolist() == [6, 5]


def test_variables_choose_across_level_types(mixed):
    dataset = ours(mixed, variables=["t2m", "msl", "area"])
    assert {name: one[0, 0] for name, one in dataset.items()} == {"t2m": 1, "msl": 3}
    assert dataset.heightAboveGround == 2
    assert {*ours(mixed, "surface", ["t", "msl"])} == {"t", "msl"}


def test_variables_at_heights_of_their_own(mixed):
    dataset = ours(mixed, "heightAboveGround")
    assert {n: (one.shape, one.GRIB_level) for n, one in dataset.items()} == {
        "t2m": (SHAPE, 2),
        "u10": (SHAPE, 10),
    }


def test_unknown_parameters_and_level_types_are_named_by_their_codes(tmp_path):
    keys = {"parameterCategory": 190, "typeOfFirstFixedSurface": 199}
    path = write(tmp_path, *(message(**keys, parameterNumber=n) for n in (150, 151)))
    assert [*ours(path, "level_199")] == ["param_0_190_150", "param_0_190_151"]
    old = message(edition=1, centre=7, table2Version=250, indicatorOfParameter=251)
    assert [*ours(write(tmp_path, old))] == ["param_250_251"]


def test_quantities_of_one_name_are_told_apart(tmp_path):
    unknown = {"parameterCategory": 190, "parameterNumber": 1}
    path = write(tmp_path, message(**unknown), message(**unknown, stepType="avg"))
    assert [*ours(path)] == ["param_0_190_1", "param_0_190_1_avg"]
    layer = {"typeOfLevel": "heightAboveGroundLayer", "topLevel": 0}
    path = write(tmp_path, *(message(**layer, bottomLevel=n) for n in (1000, 6000)))
    assert [*ours(path)] == ["t_0_1000", "t_0_6000"]
    path = write(
        tmp_path, *(message(productDefinitionTemplateNumber=6, percentileValue=n) for n in (5, 95))
    )
    assert [*ours(path)] == ["t_5", "t_95"]


def test_of_periods_that_end_together_the_longest_is_read(tmp_path):
    periods = [constant(n, stepType="accum", stepRange=f"{n}-12") for n in (6, 0)]
    dataset = ours(write(tmp_path, *periods))
    assert (dataset.to_dataarray() == 0).all()
    assert "The longest is read" in dataset.encoding["warnings"][0]


def test_repeated_messages(tmp_path):
    first, other = message(), message(noise(1))
    assert ours(write(tmp_path, first, first)).t.shape == SHAPE
    with pytest.raises(PoolingError, match=f"bytes 0 and {len(first)} both hold 't' for 2020-01"):
        ours(write(tmp_path, first, other))


@pytest.mark.parametrize("output", OUTPUTS)
def test_results(tmp_path, output):
    source, (name, options) = write(tmp_path, *hourly(range(48))), OUTPUTS[output]
    target = run(source, tmp_path / name, window={"time": "1D"}, **options)
    expected = cfgribs(source).t2m.coarsen(time=24).mean()
    (result,) = xpool.open(target).drop_vars("time_bnds", errors="ignore").values()
    np.testing.assert_allclose(result, expected, rtol=1e-6)
    assert {one.name for one in tmp_path.iterdir()} == {source.name, name}


def test_xpool_open_decodes_dates(tmp_path):
    dataset = xpool.open(write(tmp_path, message(step=6), message(step=12)))
    assert dataset.valid_time[1] == np.datetime64("2020-01-01T12")


@pytest.mark.slow
def test_in_the_service(tmp_path):
    source = write(tmp_path, *hourly(range(48)))
    with serving(tmp_path, "--workers", 1) as service:
        job_id = service.run(source=source.name, window={"time": "1D"})
        result = service.open(job_id)
        assert service.http.get(f"/jobs/{job_id}/preview").is_success
    np.testing.assert_allclose(result.t2m, cfgribs(source).t2m.coarsen(time=24).mean(), rtol=1e-6)


def test_a_series_of_files(tmp_path):
    files = [write(tmp_path, *hourly(range(n, n + 12)), name=f"{n}.grib") for n in (12, 0)]
    expected = np.mean([cfgribs(one).t2m for one in files], (0, 1))
    np.testing.assert_allclose(pooled(files, window={"time": "1D"}).t2m[0], expected, rtol=1e-6)


def test_a_file_for_each_run_and_step(tmp_path):
    for day, step in product((1, 2), (0, 6, 12)):
        one = constant(day + step, paramId=167, dataDate=20200100 + day, step=step)
        write(tmp_path, one, name=f"{step}_{day}.grib")
    joined = xpool.open(tmp_path / "*.grib")
    assert joined.t2m[..., 0, 0].values.tolist() == [[1, 7, 13], [2, 8, 14]]
    assert (joined.valid_time == joined.time + joined.step * np.timedelta64(3600, "s")).all()


def test_a_job_chooses_variables_behind_a_bulletins_header(mixed):
    mixed.write_bytes(b"\x01\r\r\n123\r\r\nHTXA50 ECMF 010000\r\r\n" + mixed.read_bytes())
    result = pooled(mixed, variables=["t2m", "msl"])
    assert (result.t2m[0, 0], result.msl[0, 0]) == (1, 3)


def test_on_each_kind_of_storage(tmp_path_factory, folder):
    grid = lat_lon(90, 0, -89, 199) | {"Nj": 180, "Ni": 200}
    messages = [message(noise(n, (180, 200)), grid=grid, step=n) for n in range(5)]
    path = write(tmp_path_factory.mktemp("grib"), *messages)
    place = upload(path, folder) if hasattr(folder, "fs") else path
    np.testing.assert_array_equal(opened(place).t, cfgribs(path).t)


@editions
def test_eccodes_sees_one_header_of_many_dates(tmp_path, edition):
    path = write(tmp_path, *hourly(range(48), edition=edition, stepType="accum", stepRange="0-1"))
    assert len({one.product for one in find_fields(File.at(path))}) == 1
    assert len(pickle.dumps(ours(path).t2m.variable)) < 4000


def test_many_threads(tmp_path):
    packings = [{"packingType": f"grid_{one}"} for one in ("simple", "ccsds", "jpeg", "complex")]
    path = write(tmp_path, *(message(noise(n), step=n, packing=packings[n % 4]) for n in range(24)))
    with ThreadPoolExecutor(8) as pool:
        for one in pool.map(lambda _: ours(path).load(), range(16)):
            xr.testing.assert_identical(one, ours(path))


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1])
def test_eccodes_shares_a_process_with_the_other_libraries(tmp_path, step):
    """Its wheels bring a PROJ of their own."""
    names = ["xpool.formats.grib.reader", "rasterio", "pyproj", "h5py", "netCDF4"][::step]
    script = (
        f"import {', '.join(names)}, sys; xpool.open(sys.argv[1]).load();"
        "pyproj.Transformer.from_crs(4326, 3857).transform(1, 2); rasterio.CRS.from_epsg(3857)"
    )
    command = [sys.executable, "-c", script, write(tmp_path, message())]
    ended = subprocess.run(command, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
