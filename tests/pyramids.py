"""Awkward sources, and the comparison of a pyramid with direct pooling."""

from itertools import count

import numpy as np
import xarray as xr

import xpool
from xpool.cli.running import run_here
from xpool.planning.plan import make_plan
from xpool.schema.capacity import Capacity
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver

EXACT = ("max", "min", "count", "mode", "median")


def field(dtype="float32", shape=(2, 37, 45), seed=0):
    """Few distinct values, with scattered gaps and a large one. Integers mark theirs with 7."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 12, shape).astype(dtype)
    gaps = rng.random(shape) < 0.2
    gaps[..., :17, :17], gaps[..., 16:, 16:] = True, False
    attrs = {}
    if values.dtype.kind in "fc":
        values = np.where(gaps, np.nan, values * values.dtype.type(0.7)).astype(dtype)
    else:
        values[values == 7] = 6
        values[gaps], attrs = 7, {"_FillValue": values.dtype.type(7)}
    coords = {"lat": np.linspace(60, -30, shape[-2]), "lon": 0.5 + np.arange(shape[-1])}
    return xr.DataArray(values, coords, ("time", "lat", "lon")[-len(shape) :], "v", attrs)


def weights_for(array, seed=1):
    plane = array.isel(time=0, drop=True, missing_dims="ignore")
    values = np.random.default_rng(seed).integers(0, 4, plane.shape) / 4
    return xr.DataArray(values, plane.coords, plane.dims, "w")


def spec_of(source, target=None, **inputs):
    paths = {"source": str(source), "target": target and str(target)}
    return JobSpec(process="pyramid", inputs={"engine": "numpy"} | paths | inputs)


def run(source, target, **inputs):
    """Returns the plan."""
    spec = spec_of(source, target, **inputs)
    return run_here(spec, plan_only=False, scheduler=None, threads=2).document()


def plan(source, target=None, memory=2**30, **inputs):
    return make_plan(
        spec_of(source, target, **inputs), UnconfinedResolver(), Capacity(2, memory)
    ).document()


def open_tree(path):
    """With integers as they are stored."""
    return xr.open_datatree(path, engine="zarr", mask_and_scale=False, decode_times=False)


def check_levels(tree, source, reduction="mean", *, factor=2, levels=None, **options):
    """``source`` is a DataArray."""
    if levels is None:
        levels = 1 + next(n for n in count() if max(source.shape[-2:]) <= 256 * factor**n)
    assert list(tree.children) == [str(n) for n in range(levels)]
    if reduction in ("mean", "median", "p90") and source.dtype.kind in "iu":
        options.setdefault("dtype", "same")
    for number, level in tree.children.items():
        window = factor ** int(number)
        cells = np.prod([min(window, size) for size in source.shape[-2:]])
        own = {"engine": "numpy", "min_count": min(options.get("min_count", 1), cells)}
        direct = xpool.pool(source, reduction, window=window, ceil_mode=True, **options | own)
        actual = level[source.name]
        assert (actual.dtype, actual.dims) == (direct.dtype, direct.dims)
        if direct.dtype.kind in "biu" or (reduction in EXACT and "weights" not in options):
            xr.testing.assert_equal(actual, direct)
        else:
            tolerance = 20 * np.finfo(direct.dtype).eps
            xr.testing.assert_allclose(actual, direct, rtol=tolerance, atol=0)


def same_bits(one, other, name="v"):
    assert list(one.children) == list(other.children)
    for number in one.children:
        first, second = (tree[number][name].to_numpy() for tree in (one, other))
        assert first.dtype == second.dtype
        # NaN has several bit patterns, and none of them means more than another.
        bits = [np.where(x == x, x, x.dtype.type(1)).tobytes() for x in (first, second)]
        assert bits[0] == bits[1], f"level {number}"
        np.testing.assert_array_equal(first, second)
