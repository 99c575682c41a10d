"""Grids, from the command line to the result's bits."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xpool
from tests.samples import assert_same_bits, ocean, other_grid
from xpool import PoolingError
from xpool.cli import make_app
from xpool.sources.opening import Sources, UnconfinedResolver

pytestmark = pytest.mark.filterwarnings("ignore:.*covers only part")

SEA, GRID = ocean(), other_grid()
MAP = GRID.assign(land=(("latitude", "longitude"), np.ones((6, 8)), {"long_name": "land"}))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SEA.to_netcdf("sea.nc")
    GRID.to_netcdf("grid.nc")


def run(line):
    command, *words = shlex.split(line)
    make_app(command)([command, "--engine", "numpy", *words], standalone_mode=False)


def pooled(data=SEA.sst, **options):
    return xpool.pool(data, engine="numpy", **options)


def sst(name="out.nc"):
    return xr.load_dataset(name).sst


def test_daily_means_on_a_grid_over_europe():
    hours = ocean(times=8, rows=90, columns=180)
    hours["time"] = xr.date_range("2020-01-01", periods=8, freq="6h")
    for day in (0, 1):
        hours.isel(time=slice(4 * day, 4 * day + 4)).to_netcdf(f"era5-{day}.nc")
    run(
        "pool 'era5-*.nc' daily.zarr --window time=1D --resolution 1.5 --weights area "
        "--bbox=-25,34,45,72"
    )
    whole = pooled(hours.sst, window={"time": "1D"}, resolution=1.5, weights="area")
    whole = whole.assign_coords(lon=(whole.lon + 180) % 360 - 180).sortby("lon")
    expected = whole.sel(lat=slice(34, 72), lon=slice(-25, 45))
    assert_same_bits(xr.open_zarr("daily.zarr").sst.load(), expected)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--size 7x5 --overlap Touch", {"size": (7, 5), "overlap": "touch"}),
        ("--size time=2 --min-coverage .9", {"size": {"time": 2}, "min_coverage": 0.9}),
        ("--resolution 20x22.5 --align centre", {"resolution": (20, 22.5), "align": "center"}),
        ("--like grid.nc --window 2D", {"like": GRID, "window": "2D"}),
    ],
)
def test_a_job_gives_the_bits_of_the_function(flags, options):
    run(f"pool sea.nc out.nc {flags}")
    assert_same_bits(sst(), pooled(**options))
    run(f"backward sea.nc out.nc back.nc {flags}")
    expected = xpool.pool_backward(SEA.sst, sst(), engine="numpy", **options)
    assert_same_bits(sst("back.nc"), expected)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--resolution 25", {"resolution": 25}),
        ("--resolution 25 --dims=-2,-1", {"resolution": 25}),
        ("--resolution lat=25", {"resolution": {"lat": 25}}),
        ("--resolution 25 --dims lon", {"resolution": {"lon": 25}}),
        ("--window time=1 --then --resolution 25", {"resolution": 25}),
        ("--like grid.nc", {"like": GRID}),
    ],
)
def test_a_box_picks_whole_cells_of_the_grid(flags, options):
    run(f"pool sea.nc out.nc --bbox=10,-40,140,40 {flags}")
    whole = pooled(**options)
    y, x = (whole[dim] for dim in whole.dims[1:])
    assert_same_bits(sst(), whole[:, abs(y) <= 40, (x >= 10) & (x <= 140)])


def test_a_box_comes_before_a_size():
    run("pool sea.nc out.nc --bbox=10,-40,140,40 --size 2")
    assert_same_bits(sst(), pooled(SEA.sst.sel(lat=slice(-40, 40), lon=slice(10, 140)), size=2))


def test_group_and_variables_are_the_source_s():
    SEA.to_netcdf("tree.nc", group="a")
    MAP.to_netcdf("map.nc")
    run("pool tree.nc out.nc --group a --variables sst --like map.nc")
    assert_same_bits(sst(), pooled(like=GRID))
    xr.DataTree.from_dict({"a": MAP, "b": MAP}).to_netcdf("maps.nc")
    with pytest.raises(PoolingError, match="group is only the source's"):
        run("pool tree.nc other.nc --group a --like maps.nc")


def test_the_data_of_like_is_neither_read_nor_stamped():
    def stamps():
        (sources := Sources(UnconfinedResolver())).open_grid("map.zarr")
        return sources.stamps(lambda: None)

    MAP.to_zarr("map.zarr")
    before = stamps()
    Path("map.zarr/land/c/0/0").write_bytes(b"damaged")
    assert stamps() == before
    run("pool sea.nc out.nc --like map.zarr")
    assert_same_bits(sst(), pooled(like=GRID))
    (GRID.latitude + 1).drop_vars("latitude").to_dataset().to_zarr("map.zarr", mode="a")
    assert stamps() != before


def test_like_may_be_a_series():
    for day in (0, 1):
        pooled(SEA.isel(time=[day]), like=GRID).to_netcdf(f"day{day}.nc")
    run("pool sea.nc out.nc --like 'day*.nc'")
    assert_same_bits(sst(), pooled(like=GRID))


def test_a_result_is_replaced_although_it_has_the_shape_of_like_but_like_never_is():
    run("pool sea.nc first.nc --size 4")
    for _ in range(2):
        run("pool sea.nc out.nc --like first.nc --overwrite")
    with pytest.raises(PoolingError, match="would change the input"):
        run("pool sea.nc out.nc --like out.nc --overwrite")
    for name in ("map1.nc", "map2.nc"):
        MAP.to_netcdf(name)
    with pytest.raises(PoolingError, match="looks like one more of the sources"):
        run("pool sea.nc --like map1.nc map2.nc --overwrite")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "window is required.*size.*resolution.*like"),
        ("--resolution 1.5°", "leave the unit out"),
        ("--resolution 100m", "leave the unit out"),
        ("--resolution 1,5", "decimal point"),
        ("--resolution 1,000.5", "resolution cannot be"),
        ("--resolution 0", "resolution cannot be 0"),
        ("--resolution nan", "resolution cannot be nan"),
        ("--size 2.5", "size cannot be 2.5"),
        ("--size 2 --min-coverage 50%", "from 0 to 1"),
        ("--size 2 --then --size 2 --like grid.nc", "In step 2: size and like each give the grid"),
        ("--size 2 --window 2", "window is for other dimensions"),
        ("--like absent.nc", "There is no file 'absent.nc'"),
    ],
)
def test_refusals(flags, cause):
    with pytest.raises(PoolingError, match=cause):
        run(f"pool sea.nc out.nc {flags}")
