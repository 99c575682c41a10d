"""Which dimensions and variables are pooled."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from tests.labelled.helpers import by_two, globe, pool, pool_backward, ramp
from xpool import PoolingError


@pytest.mark.parametrize(
    ("dims", "rows", "columns"),
    [
        ("time lat lon", "lat", "lon"),
        ("LON LAT time", "LAT", "LON"),
        ("Latitude Longitude level", "Latitude", "Longitude"),
        ("height width channel", "height", "width"),
        ("y x band", "y", "x"),
        ("height lat lon", "lat", "lon"),
        ("lat lon height", "lat", "lon"),
        ("south_north west_east Time", "south_north", "west_east"),
        ("a b c", "b", "c"),
    ],
)
def test_dims_are_found_by_name_and_keep_their_order(dims, rows, columns):
    source = ramp(**dict.fromkeys(dims.split(), 6))
    result = pool(source, window=(2, 3))
    expected = source.coarsen({rows: 2, columns: 3}).mean()
    xr.testing.assert_equal(result, expected)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ({"axis": "Y"}, {"axis": "X"}),
        ({"units": "degrees_north"}, {"units": "degree_E"}),
        (
            {"standard_name": "projection_y_coordinate"},
            {"standard_name": "projection_x_coordinate"},
        ),
    ],
)
def test_attributes_win_over_names(rows, columns):
    source = ramp(y=6, x=6, c=6).assign_coords(x=("x", range(6), rows), y=("y", range(6), columns))
    assert pool(source, window=(2, 3)).sizes == {"y": 2, "x": 3, "c": 6}


def test_two_dimensional_coordinates_show_the_plane():
    source = ramp(a=4, b=4, c=4).assign_coords(lat=ramp(a=4, b=4))
    assert pool(source, window=2).shape == (2, 2, 4)


def test_pairs_follow_the_given_dims():
    assert pool(ramp(t=6, y=6, x=6), window=(2, 3), dims=("x", "t")).shape == (2, 6, 3)


@pytest.fixture
def mixed():
    return xr.Dataset(
        {
            "sst": globe(),
            "ice": globe().astype("uint8"),
            "co2": ("time", [1.0, 2.0]),
            "u": ramp(lat=4, lon_u=7),
            "label": globe().astype(str),
        }
    )


def test_variables_are_pooled_copied_or_named_in_a_warning(mixed):
    with pytest.warns(UserWarning, match="Left out") as caught:
        result = pool(mixed, window=2)
    assert list(result.data_vars) == ["sst", "ice", "co2"]
    assert [str(one.message).split("'")[1] for one in caught] == ["u", "label"]
    assert {one.filename for one in caught} == {__file__}
    xr.testing.assert_identical(result.co2, mixed.co2)


def test_a_reduction_per_selected_variable(mixed):
    result = pool(mixed, {"ice": "max", "*": "sum"}, window=2, variables=["sst", "ice"])
    assert list(result.data_vars) == ["sst", "ice"]
    assert_array_equal(result.sst, by_two(mixed.sst.values, np.sum))
    assert_array_equal(result.ice.values, by_two(mixed.ice.values, np.max), strict=True)


def test_the_bounds_of_a_copied_variable_are_copied():
    source = xr.Dataset({"sst": globe(), "a": ramp(lev=2), "a_bnds": ramp(lev=2, nv=2)})
    xr.testing.assert_identical(pool(source, window=2).a_bnds, source.a_bnds)


def test_coordinates_that_only_an_attribute_names_are_not_reduced():
    source = xr.Dataset({"sst": globe().assign_attrs(coordinates="easting"), "easting": globe()})
    assert_array_equal(pool(source, "max", window=2).easting, by_two(globe().values))


@pytest.mark.parametrize("name", [None, "sst", "lat", 7])
def test_an_array_keeps_its_name(name):
    assert pool(globe().rename(name), window=2).name == name


def test_a_stacked_dimension_keeps_its_index():
    source = ramp(a=2, b=3, y=2, x=2).assign_coords(a=["p", "q"]).stack(run=("a", "b"))
    xr.testing.assert_equal(pool(source, window=2), source.coarsen(y=2, x=2).mean())


def test_an_empty_leading_dimension():
    assert pool(ramp(time=0, y=4, x=4), window=2).shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": ["sea"]}, "'sea'.*no such variable.*'sst'"),
        ({"variables": 3}, "no such variable"),
        ({"variables": []}, "variables is empty"),
        ({"variables": ["sst", "u"]}, "Cannot pool 'u'"),
        ({"variables": "co2"}, "nothing to pool"),
        ({"dims": ("lat", "z")}, "no dimension 'z'.*'lon'"),
        ({"dims": ("lat", "lat")}, "each once"),
        ({"dims": ()}, "one or more"),
        ({"window": 5}, "No window fits along 'lat'"),
        ({"reduction": "average"}, "average"),
        ({"reduction": {"sst": "max"}}, "no entry for 'ice'"),
        ({"reduction": {"sea": "max", "*": "min"}}, "'sea'"),
        ({"dtype": "text"}, "dtype must be"),
    ],
)
def test_refusals(mixed, options, message):
    with pytest.raises(PoolingError, match=message):
        pool(mixed, **{"window": 2} | options)


def test_a_plain_array_is_sent_to_the_kernels():
    with pytest.raises(PoolingError, match="xpool_kernels"):
        pool(np.ones((2, 2)), window=2)


def test_importing_xpool_leaves_the_server_out():
    code = "import sys, xpool; xpool.pool; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "xpool.labelled.pooling" in modules
    assert not {"fastapi", "uvicorn", "xpool.server"} & set(modules)


@pytest.fixture
def months():
    """Variables with some of the dimensions each."""
    sst = ramp(time=4, lat=4, lon=6)
    area = xr.ones_like(sst[0]).assign_attrs(standard_name="cell_area")
    variables = {"co2": ramp(time=4), "land": sst[0], "zonal": sst[..., 0], "area": area}
    variables["rdx"] = xr.ones_like(variables["co2"])
    sst.attrs["cell_measures"] = "area: area"
    time = xr.date_range("2001-01-01", periods=4, freq="MS")
    return xr.Dataset({"sst": sst, **variables}, {"time": time})


def test_a_variable_is_pooled_along_the_dimensions_that_it_has(months):
    with pytest.warns(UserWarning, match="'zonal' .not along both 'lat' and 'lon'"):
        result = pool(months, window={"time": "2MS", "lat": 2, "lon": 2}, min_count=8)
    assert result.co2.to_numpy().tolist() == [0.5, 2.5]
    assert result.rdx.to_numpy().tolist() == [0.5, 0.5]
    xr.testing.assert_equal(result.land, pool(months.land, window=2))
    assert (result.area == 4).all()
    assert result.co2.attrs["cell_methods"] == "time: mean"


def test_pooling_time_leaves_maps_as_they_are(months):
    result = pool(months, "max", window={"time": "all"})
    xr.testing.assert_identical(result.area, months.area)
    assert result.sst.attrs["cell_measures"] == "area: area"
    assert result.zonal.shape == (1, 4)


def test_cell_areas_that_change_are_not_summed_over_time(months):
    months["area"] = months.area.expand_dims(time=4)
    assert (pool(months, window={"time": 2}).area == 1).all()
    with pytest.warns(UserWarning, match="'area' .cell measures that change"):
        assert "area" not in pool(months[["sst", "area"]], window=(2, 2, 2))


def test_a_window_of_one_cell_is_no_cell_method(months):
    result = pool(months, "sum", window=(2, 1), dims=("time", "lat"))
    assert result.sst.attrs["cell_methods"] == "time: sum"
    assert result.co2.to_numpy().tolist() == [1, 5]


def test_a_map_has_the_order_of_rows_and_columns():
    ties = xr.ones_like(ramp(lon=2, time=2, lat=2))
    ties[0, 0, 0] = 0
    window = {"lon": 2, "lat": 2, "time": 2}
    gradient = pool_backward(ties, np.ones((1, 1, 1)), "max", window=window)
    assert gradient.isel(time=0, lat=0, lon=1) == gradient.sum() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": {"depth": 2}}, "names 'depth', but the dimensions are 'time', 'lat', 'lon'"),
        ({"window": {}}, "window is empty"),
        ({"window": {"time": 2}, "stride": {"lat": 1}}, "pooled dimensions are 'time'"),
        ({"window": {"time": 2}, "dims": ["time", "lat"]}, "Give each of them a window"),
        ({"window": {"lat": "1D"}}, "'lat' is not time"),
        ({"window": (2,)}, "could mean several"),
        ({"window": (2, 2, 2), "dims": ["lat", "lon"]}, "one value or a pair along 'lat', 'lon'"),
    ],
)
def test_refusals_of_dimensions(months, options, message):
    with pytest.raises(PoolingError, match=message):
        pool(months, **options)


def test_the_coefficients_of_levels_are_labels():
    edges = np.arange(5) / 4
    source = ramp(lev=4, lat=2, lon=2).to_dataset(name="t")
    source["b"], source["b_bnds"] = (
        ("lev", edges[1:] - 0.125),
        (("lev", "nv"), np.c_[edges[:-1], edges[1:]]),
    )
    source.coords["lev"] = ("lev", source.b.data, {"formula_terms": "b: b"})
    result = pool(source, "sum", window={"lev": 2})
    assert result.b.to_numpy().tolist() == [0.25, 0.75]
    assert result.b_bnds.to_numpy().tolist() == [[0, 0.5], [0.5, 1]]


def test_all_alone_never_takes_time(months):
    with pytest.raises(PoolingError, match="Name those to pool, as in cell=all"):
        pool(months.sst.isel(lat=0).rename(lon="cell"), window="all")


def test_a_sequence_cannot_follow_a_map(months):
    with pytest.raises(PoolingError, match="window is a map, which has no order"):
        pool(months.sst, window={"lon": 4, "time": 3}, stride=(4, 1))


def test_alpha_is_not_averaged_with_colours():
    image = ramp(band=4, y=2, x=2).assign_attrs(color_interpretation="red green blue alpha")
    with pytest.raises(PoolingError, match="alpha band is no colour"):
        pool(image, window={"band": "all"})


def test_bands_of_different_scales_are_unpacked_to_be_pooled():
    image = ramp("int16", band=2, y=1, x=2).assign_attrs(scales=[10, 0.5], offsets=[0, 0])
    assert pool(image, "max", window={"band": "all"}, dtype="same").data.tolist() == [[[1, 10]]]
