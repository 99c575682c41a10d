"""Most files of a long series are only glanced at, and must give what reading them in full does."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from affine import Affine

from tests.formats.helpers import assert_same_bits, write_tiff
from xpool import PoolingError
from xpool.sources import batches, opening
from xpool.sources.opening import Sources, UnconfinedResolver

COUNT = 6


@pytest.fixture
def both_ways(monkeypatch):
    """Checks the two against each other, and gives the number of files that were read in full."""

    def check(pattern):
        whole = Sources(UnconfinedResolver()).open(str(pattern)).load()
        read, open_in_full = [], batches.open_unindexed
        monkeypatch.setattr(opening, "_MANY_FILES", 0)
        monkeypatch.setattr(
            batches, "open_unindexed", lambda *given: read.append(given) or open_in_full(*given)
        )
        assert_same_bits(Sources(UnconfinedResolver()).open(str(pattern)).load(), whole)
        return len(read)

    return check


def day(number):
    values = np.random.default_rng(number).random((2, 3, 3)) + number
    time = ("time", [2.0 * number, 2 * number + 1], {"units": "days since 2000-01-01"})
    coords = {"time": time, "lat": np.arange(3.0), "lon": np.arange(3, dtype=">f4")}
    return xr.Dataset(
        {"v": (("time", "lat", "lon"), values, {"units": "K"})},
        coords,
        {"history": "x" * 9**number},
    )


def with_many_attributes(dataset, number):
    dataset.attrs |= {f"note_{n}": "y" * 40 * n for n in range(50)}
    dataset.v.attrs |= {f"note_{n}": n for n in range(12)}
    return dataset.assign({f"w{n}": dataset.v + n for n in range(9)})


def with_labels(dataset, number):
    dataset["time_bnds"] = ("time", "nv"), dataset.time.values[:, None] + [0, 1]
    dataset.time.attrs["bounds"] = "time_bnds"
    dataset["crs"] = (), 0, {"grid_mapping_name": "latitude_longitude"}
    return dataset.assign_coords(height=2.0, orbit=number)


def with_own_units(dataset, number):
    units = {"units": f"hours since 2000-01-{2 * number + 1}"}
    dataset.v.encoding = {"dtype": "i2", "scale_factor": 0.01, "add_offset": float(number)}
    dataset.v.encoding["_FillValue"] = -9999
    return dataset.assign_coords(time=("time", [0, 24], units))


def compressed(dataset, number):
    for variable in dataset.variables.values():
        variable.encoding["zlib"] = True
    return dataset


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])
@pytest.mark.parametrize("unlimited", [(), ["time"]])
@pytest.mark.parametrize(
    "edit", [lambda one, _: one, with_many_attributes, with_labels, with_own_units, compressed]
)
def test_netcdf(tmp_path, both_ways, edit, unlimited, engine):
    for number in range(COUNT):
        dataset = edit(day(number), number)
        dataset.to_netcdf(tmp_path / f"{number}.nc", engine=engine, unlimited_dims=unlimited)
    assert both_ways(tmp_path / "*.nc") == 2


@pytest.mark.parametrize(
    "edit",
    [
        lambda one: one.assign(v=one.v.assign_attrs(valid_max=3.5)),
        lambda one: one.assign(v=one.v.astype("f4")),
        lambda one: one.isel(time=[0]),
    ],
)
def test_a_file_of_another_kind_is_read_in_full(tmp_path, both_ways, edit):
    for number in range(COUNT):
        (edit if number == 3 else xr.Dataset.copy)(day(number)).to_netcdf(tmp_path / f"{number}.nc")
    assert both_ways(tmp_path / "*.nc") == 3


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda one: one.transpose("time", "lon", "lat"), "'v' is"),
        (lambda one: one.assign(v=one.v.assign_attrs(units="C")), "another units"),
        (lambda one: one.assign_coords(lat=one.lat * 2), "not on one grid"),
        (lambda one: one.assign_attrs(flag_meanings="other"), "another flag_meanings"),
        (None, "truncated"),
    ],
)
def test_a_glance_sees_what_must_be_refused(tmp_path, monkeypatch, edit, message):
    for number in range(COUNT):
        dataset, path = day(number), tmp_path / f"{number}.nc"
        (edit(dataset) if edit and number == 3 else dataset).to_netcdf(path)
        if not edit and number == 3:
            path.write_bytes(path.read_bytes()[:-9])
    monkeypatch.setattr(opening, "_MANY_FILES", 0)
    with pytest.raises(PoolingError, match=rf"'3\.nc'.*{message}"):
        Sources(UnconfinedResolver()).open(str(tmp_path / "*.nc"))


@pytest.mark.parametrize(
    ("profile", "tags", "in_full"),
    [
        ({}, {}, 2),
        ({}, {"AREA_OR_POINT": "Point"}, 2),
        ({"tiled": True, "compress": "deflate", "BIGTIFF": "YES", "ENDIANNESS": "BIG"}, {}, 2),
        ({}, {"mask": True}, COUNT),
        ({}, {"scale": True}, 3),
    ],
)
def test_geotiff(tmp_path, both_ways, profile, tags, in_full):
    for number in range(COUNT):
        place = Affine(0.1, 0, 10.05 + 0.4 * (number % 3), 0, -0.1, 50 - 0.4 * (number // 3))
        values = np.random.default_rng(number).integers(0, 9, (2, 4, 4), "i2")
        path = tmp_path / f"{number}.tif"
        write_tiff(path, values, crs="EPSG:4326", transform=place, nodata=0, **profile)
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(**tags, TILE=number)
            if "mask" in tags:
                raster.write_mask(values[0] > 3)
            if "scale" in tags and number == 3:
                raster.scales = 2, 2
    assert both_ways(tmp_path / "*.tif") == in_full
