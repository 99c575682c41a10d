"""However a source grows, and whatever the options, appending gives the result of one job."""

import os
import random

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.appending.nights import (
    append,
    assert_as_one_job,
    grow_store,
    in_one_job,
    stamps,
)
from xpool import PoolingError

pytestmark = pytest.mark.slow


# XPOOL_TEST_APPENDS=2000 draws more.
SEEDS = int(os.environ.get("XPOOL_TEST_APPENDS", "60"))


def draw_source(draw):
    rng = np.random.default_rng(draw.getrandbits(32))
    hours, steps = draw.choice([(24, 75), (24, 20), (6, 40), (1, 130), (24 * 7, 30)])
    gaps = rng.choice([1, 1, 1, 1, 2, 9], steps) if draw.random() < 0.3 else np.ones(steps, int)
    times = pd.Timestamp("2020-01-20") + pd.to_timedelta(gaps.cumsum() * hours, "h")
    sst = rng.normal(15, 8, (steps, 4, 6)).astype(draw.choice(["f4", "f8"]))
    sst[rng.random(sst.shape) < draw.choice([0, 0.2])] = np.nan
    source = xr.Dataset(
        {
            "sst": (("time", "lat", "lon"), sst, {"units": "degC"}),
            "count": (("time", "lat", "lon"), rng.integers(0, 4, sst.shape, "int16")),
            "index": ("time", rng.normal(size=steps)),
            "depth": (("lat", "lon"), rng.random((4, 6))),
        },
        {"time": times, "lat": [10.0, 20, 30, 40], "lon": np.arange(6) * 10.0 + 5},
        {"title": "Made up"},
    )
    source.lat.attrs["units"], source.lon.attrs["units"] = "degrees_north", "degrees_east"
    source.time.encoding = {"units": "hours since 2020-01-01", "dtype": draw.choice(["i4", "f8"])}
    if draw.random() < 0.4:
        starts = times - pd.to_timedelta(gaps * hours, "h")
        source.coords["time_bnds"] = ("time", "bnds"), np.stack([starts, times], 1)
        source.time.attrs["bounds"] = "time_bnds"
    if draw.random() < 0.3:
        source.coords["orbit"] = "time", np.arange(steps) * 3
    return source


def draw_step(draw, is_first):
    kind = draw.choice(["space", "counted", "counted", "period", "period", "whole", "grid"])
    space = draw.choice([{}, {"lat": 2, "lon": 2}]) if is_first else {}
    step = {"reduction": draw.choice(["mean", "max", "sum", "std", "median", ["min", "mean"]])}
    if kind == "space":
        step["window"] = {"lat": 2, "lon": 1}
    elif kind == "counted":
        step["window"] = {"time": (window := draw.choice([1, 2, 3, 7, 50])), **space}
        step["stride"] = {"time": draw.choice([1, 2, window, window]), **space}
        step["dilation"] = {"time": draw.choice([1, 1, 1, 3])}
        step["ceil_mode"] = draw.random() < 0.5
        if draw.random() < 0.6:
            step["padding"] = {"time": [draw.randrange(window), draw.randrange(window)]}
            modes = ["clipped", "constant", "edge", "reflect", "symmetric", "wrap"]
            step["padding_mode"] = draw.choice(modes)
    elif kind == "period":
        step["window"] = {"time": draw.choice(["1D", "5D", "W", "MS", "season"]), **space}
        step["closed"] = draw.choice(["left", "left", "right"])
    elif kind == "whole":
        step["window"] = {"time": "all", **space}
    else:
        step |= {"window": {"time": draw.choice(["W", 2])}, "resolution": 25}
    if step["reduction"] in ("mean", "sum", "std") and draw.random() < 0.5:
        step["weights"] = draw.choice(["duration", "area", ["area", "duration"]])
    if draw.random() < 0.2:
        step["min_coverage"] = 0.8
    if draw.random() < (0.35 if is_first else 0.1):
        step["then"] = draw_step(draw, False)
    return step


def draw_options(draw):
    options = draw_step(draw, True) | {"engine": os.environ.get("XPOOL_TEST_ENGINE", "numpy")}
    options |= draw.choice(
        [
            {},
            {"zarr_format": 2},
            {"target_chunks": {"time": draw.choice([1, 3]), "lon": 2}},
            {"target_chunks": {"time": 2}, "target_shards": {"time": 4}},
            {"target_chunks": {"time": 1}, "chunks": {"time": 4, "lat": 2}},
        ]
    )
    return options | draw.choice(
        [
            *[{}] * 4,
            {"select": {"time": "2020-01-23.."}},
            {"mask": "count>0", "variables": ["sst"]},
            {"bbox": [10, 5, 50, 45]},
        ]
    )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_appending_gives_the_bits_of_one_job(seed, tmp_path):
    draw = random.Random(seed)
    source, target = draw_source(draw), tmp_path / "grown.zarr"
    steps, in_files = source.sizes["time"], draw.random() < 0.6
    middle = draw.randrange(2, steps - 2)
    cuts = sorted(
        {draw.choice([1, 2, middle]), middle, middle + 1, draw.randrange(1, steps), steps}
    )
    source.to_netcdf(tmp_path / "all.nc")
    while True:  # Some options do not go together.
        try:
            in_one_job(tmp_path / "all.nc", tmp_path, **(options := draw_options(draw)))
            break
        except PoolingError:
            continue
    (tmp_path / "in").mkdir()
    for start, stop in zip([0, *cuts], cuts, strict=False):
        if in_files:
            for first in range(start, stop, 9):
                part = source.isel(time=slice(first, min(first + 9, stop)))
                part.to_netcdf(tmp_path / f"in/{first}.nc")
        given = tmp_path / "in/*.nc" if in_files else grow_store(tmp_path / "in.zarr", stop, source)
        try:
            in_one_job(given, tmp_path, **options)
        except PoolingError:  # The source is still too short for them.
            continue
        append(given, target, **options)
        assert_as_one_job(given, target, tmp_path, **options)
    before = stamps(target)
    assert append(given, target, **options).is_done
    assert stamps(target) == before
