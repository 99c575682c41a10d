"""Sources that grow, and the comparison of an appended target with one job's result."""

import numpy as np
import xarray as xr

from tests.running import job
from tests.samples import ocean
from xpool.cli.running import run_here
from xpool.formats.zarr.reader import store_at
from xpool.storage import open_store

DAYS = ocean(times=70, rows=4, columns=6)
MONTHLY = {"window": {"time": "MS", "lat": 2, "lon": 2}}


def write_days(folder, days, source=DAYS, **options):
    """A file for each, with units of time of its own. It gives their glob."""
    folder.mkdir(exist_ok=True)
    for day in days:
        source.isel(time=[day]).to_netcdf(folder / f"day{day:03}.nc", **options)
    return folder / "*.nc"


def grow_store(store, stop, source=DAYS, **options):
    if not store.exists():
        chunks = {
            name: {"chunks": (1, *one.shape[1:])}
            for name, one in source.data_vars.items()
            if one.dims[0] == "time"
        }
        source.isel(time=slice(stop)).to_zarr(store, encoding=chunks, **options)
    elif (start := xr.open_zarr(store, chunks=None).sizes["time"]) < stop:
        source.isel(time=slice(start, stop)).to_zarr(store, append_dim="time")
    return store


def run(source, target, *, plan_only=False, **options):
    return run_here(job(source, target, **options), plan_only=plan_only, scheduler=None, threads=2)


def append(source, target, **options):
    """It gives the plan."""
    return run(source, target, **{"append": "time"} | options)


def stored(target, **options):
    """With its numbers and attributes as they are in the files."""
    store = store_at(target, read_only=True)
    return xr.open_zarr(store, chunks=None, decode_cf=False, **options).load()


def in_one_job(source, folder, **options):
    run(source, folder / "whole.zarr", overwrite=True, **options)
    return stored(folder / "whole.zarr")


def assert_same(actual, expected):
    xr.testing.assert_identical(actual, expected)
    for name, one in expected.variables.items():
        assert actual[name].dtype == one.dtype
        if one.dtype.kind == "f":
            assert (np.signbit(actual[name].fillna(0)) == np.signbit(one.fillna(0))).all()


def assert_as_one_job(source, target, folder, **options):
    expected = in_one_job(source, folder, **options)
    assert_same(stored(target), expected)
    assert_same(stored(target, consolidated=False), expected)


def stamps(target):
    store = open_store(target)
    return {key: (store / key).stamp() for key in store.files()}
