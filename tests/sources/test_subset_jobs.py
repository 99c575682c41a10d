"""Jobs on a subset: what they give, and what they leave unread."""

import json
from functools import partial

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401 (adds the rio accessor)
import zarr

import xpool
from tests.running import job, run
from tests.samples import assert_same_bits, ocean
from xpool.cli.running import run_here
from xpool.graph.evaluator import evaluate
from xpool.schema.request import JobSpec
from xpool_kernels import PoolingError

BOX = (-30, 0, 30, 40)
pool = partial(xpool.pool, window=2, engine="numpy")


def in_box(dataset):
    turned = dataset.assign_coords(lon=(dataset.lon + 180) % 360 - 180).sortby("lon")
    return turned.sel(lon=slice(-30, 30), lat=slice(0, 40))


def planned(source, target, process="pool", *, runs=True, **options):
    spec = job(source, target, process, **options)
    return run_here(spec, plan_only=not runs, scheduler=None, threads=2)


def test_a_box_across_the_seam_of_a_real_file(test_data, tmp_path):
    source = test_data / "data/reduced.nc"
    sst = run(source, tmp_path / "out.nc", window=1, bbox=(-30, -5, 10, 5)).sst.squeeze()
    assert (sst.shape, sst.isnull().sum()) == ((6, 21), 1)
    assert sst.lon.values.tolist() == list(range(-30, 11, 2))
    assert sst.astype(float).mean() == pytest.approx(27.3257594, rel=1e-6)


def test_only_the_selected_chunks_are_read(tmp_path):
    source, store = ocean(times=8), tmp_path / "in.zarr"
    source.to_zarr(store, encoding={"sst": {"chunks": (2, 5, 6)}}, consolidated=False)
    wanted = {f"{time}/2/{column}" for time in (0, 3) for column in (0, 5)}
    for chunk in (store / "sst/c").glob("*/*/*"):
        if str(chunk.relative_to(store / "sst/c")) not in wanted:
            chunk.write_bytes(b"damaged")
    days = ["2020-01-01", "2020-01-02", "2020-01-08"]
    options = {"select": {"time": days}, "bbox": BOX}
    result = run(store, tmp_path / "out.zarr", **options)
    assert_same_bits(result.sst, pool(in_box(source).sel(time=days)).sst)
    plan = planned(store, tmp_path / "plan.zarr", runs=False, **options)
    assert plan.tasks.sweeps[0][0].tiling.decoded == len(wanted) * 2 * 5 * 6 * 4
    with pytest.raises(PoolingError, match="cannot be read"):
        run(store, tmp_path / "all.zarr")


@pytest.mark.parametrize("encoding", [{}, {"zlib": True, "chunksizes": (2, 20, 36)}])
def test_only_the_selected_files_are_read(tmp_path, encoding):
    source = ocean(times=8)
    for number in range(4):
        part = source.isel(time=slice(2 * number, 2 * number + 2))
        part.to_netcdf(tmp_path / f"in{number}.nc", encoding={"sst": encoding})
    days = ["2020-01-02", "2020-01-05"]
    plan = planned(tmp_path / "in*.nc", tmp_path / "out.nc", runs=False, select={"time": days})
    for number in (1, 3):
        (tmp_path / f"in{number}.nc").unlink()
    expr = plan.tasks.parts[0].layouts[0].computed["sst"].expr
    expected = pool(source.sel(time=days)).sst
    np.testing.assert_array_equal(evaluate(expr, expr.whole), expected)


def test_periods_count_from_the_start_of_the_whole(tmp_path):
    ocean(times=12).to_netcdf(tmp_path / "in.nc")
    options = {"window": {"time": "5D"}, "select": {"time": "2020-01-07.."}}
    result = run(tmp_path / "in.nc", tmp_path / "out.nc", **options)
    assert result.time.dt.day.values.tolist() == [6, 11]


def test_weights_from_a_tiff_of_the_whole_grid(tmp_path):
    source = ocean()
    source.to_netcdf(tmp_path / "in.nc")
    weights = source.sst[0].drop_vars("time").copy(data=np.arange(720.0).reshape(20, 36))
    weights.rename(lat="y", lon="x").rio.to_raster(tmp_path / "weights.tif")
    options = {"bbox": BOX, "weights": {"source": str(tmp_path / "weights.tif")}}
    result = run(tmp_path / "in.nc", tmp_path / "out.nc", **options)
    assert_same_bits(result.sst, pool(in_box(source), weights=in_box(weights)).sst)


@pytest.mark.parametrize("bands", [[3, 1], [2]])
def test_bands_and_a_box_of_a_projected_geotiff(test_data, tmp_path, bands):
    path = test_data / "data/RGB.byte.tif"
    with rasterio.open(path) as source:
        window = rasterio.windows.Window(300, 400, 40, 20)
        box, values = source.window_bounds(window), source.read(bands, window=window)
        colours = [source.colorinterp[band - 1] for band in bands]
    options = {"window": 1, "reduction": "max", "select": {"band": bands}, "bbox": box}
    planned(path, tmp_path / "out.tif", **options)
    with rasterio.open(tmp_path / "out.tif") as result:
        assert (result.bounds, [*result.colorinterp]) == (pytest.approx(box), colours)
        np.testing.assert_array_equal(result.read(), values)


def test_an_ome_image_keeps_its_channels_and_its_place(tmp_path):
    axes = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space"} for n in "zyx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 2, 3, 3]}]}
    omero = {"channels": [{"label": one} for one in "abc"], "rdefs": {"defaultZ": 4}}
    ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}], "omero": omero}
    root = zarr.create_group(tmp_path / "in.zarr", attributes={"ome": ome})
    root.create_array("0", data=np.ones((3, 5, 8, 8), "u1"), dimension_names=[*"czyx"])
    select = {"c": [2, 0], "z": [4, 8], "x": "6.."}
    inputs = {"source": str(tmp_path / "in.zarr"), "target": str(tmp_path / "out.zarr")}
    inputs |= {"levels": 2, "engine": "numpy", "select": select}
    run_here(JobSpec(process="pyramid", inputs=inputs), plan_only=False, scheduler=None, threads=2)
    found = json.loads((tmp_path / "out.zarr/zarr.json").read_text())["attributes"]["ome"]
    assert found["omero"] == {
        "channels": [{"label": "c"}, {"label": "a"}],
        "rdefs": {"defaultZ": 1},
    }
    scale, shift = found["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    assert (scale["scale"], shift["translation"]) == ([1, 4, 3, 3], [0, 4, 0, 6])
