"""The three formats, as their validators and their usual readers see them."""

import json

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
import zarr
from ome_zarr_models.v05.image import Image
from rio_cogeo.cogeo import cog_validate
from zarr_cm import multiscales, proj, spatial

import xpool
import xpool_kernels
from tests.pyramids import field, open_tree, plan, run
from xpool import PoolingError

SLOW = pytest.mark.slow
GRIDDED = [
    "RGB.byte.tif",
    *(
        pytest.param(name, marks=SLOW)
        for name in (
            "lc.tif",
            "geomatrix.tif",
            "reduced.nc",
            "tos_O1_2001-2002.nc",
            "3B42_Daily.19991231.7.test.nc",
            "sic_daily_sample.zarr",
            "mitosis_v04.ome.zarr",
            "mitosis_v05.ome.zarr",
        )
    ),
]
CURVILINEAR = ["test_stageiv_xyt.nc", pytest.param("wrf_ci_test_file.nc", marks=SLOW)]
ONE_VARIABLE = {"reduced.nc": "sst", "wrf_ci_test_file.nc": "T2"}


def validated(group):
    """The group's attributes, which every convention that they declare accepts."""
    document = json.loads((group / "zarr.json").read_text())
    declared = {one["uuid"]: one for one in document["attributes"]["zarr_conventions"]}
    for convention in (multiscales, proj, spatial):
        if own := declared.pop(convention.UUID, None):
            assert own.items() <= convention.CMO.items()
            convention.validate_group_metadata(document)
    assert not declared
    return document["attributes"]


def first_variable(source):
    return next(iter(plan(source, format="zarr", levels=1).variables)).removeprefix("0/")


@pytest.mark.parametrize("name", GRIDDED + CURVILINEAR)
def test_zarr_conventions(test_data, tmp_path, name):
    target = tmp_path / "out.zarr"
    run(test_data / "data" / name, target, levels=4, format="zarr")
    root, tree = validated(target), open_tree(target)
    assert [one["asset"] for one in root["multiscales"]["layout"]] == list(tree.children)
    y, x = root["spatial:dimensions"]
    for entry in root["multiscales"]["layout"]:
        level, own = tree[entry["asset"]], validated(target / entry["asset"])
        assert entry["spatial:shape"] == own["spatial:shape"] == [level.sizes[y], level.sizes[x]]
        assert ("spatial:transform" in own) == ("wrf" not in name and "stageiv" not in name)
        if x in level.indexes and "spatial:transform" in own:
            a, _, c, _, e, f = entry["spatial:transform"]
            columns, rows = ((level[x] - c) / a, (level[y] - f) / e)
            np.testing.assert_allclose(columns, np.arange(0.5, columns.size), atol=0.01)
            # A latitude stops at the pole, so the last row may be off its place.
            np.testing.assert_allclose(rows[:-1], np.arange(0.5, rows.size - 1), atol=0.01)


def test_a_level_is_what_pool_gives(test_data, tmp_path):
    source = test_data / "data/RGB.byte.tif"
    run(source, tmp_path / "out.zarr")
    root = validated(tmp_path / "out.zarr")
    assert (root["proj:code"], root["multiscales"]["resampling_method"]) == (
        "EPSG:32618",
        "average",
    )
    level = xr.open_zarr(tmp_path / "out.zarr/2", mask_and_scale=False, decode_coords="all")["data"]
    image = rioxarray.open_rasterio(source)
    direct = xpool.pool(image, window=4, ceil_mode=True, dtype="same", engine="numpy")
    np.testing.assert_array_equal(level, direct, strict=True)
    assert level.rio.transform() == direct.rio.transform()
    assert tuple(level.rio.transform())[:6] == pytest.approx(
        root["multiscales"]["layout"][2]["spatial:transform"]
    )


@SLOW
def test_a_pyramid_of_a_level_describes_itself_alone(test_data, tmp_path):
    run(test_data / "data/lc.tif", tmp_path / "a.zarr", levels=3, reduction="mode")
    run(tmp_path / "a.zarr", tmp_path / "b.zarr", group="1", levels=2, reduction="mode")
    first, second = (validated(tmp_path / name) for name in ("a.zarr/2", "b.zarr/1"))
    assert {**first, "history": ""} == {**second, "history": ""}


@SLOW
def test_packed_extremes_stay_packed(test_data, tmp_path):
    source = test_data / "data/reduced.nc"
    run(source, tmp_path / "out.zarr", levels=6, reduction={"sst": "max", "*": "mean"})
    level = xr.open_zarr(tmp_path / "out.zarr/5")
    assert (level["sst"].encoding["dtype"], level["ice"].encoding["dtype"]) == ("int16", "float32")
    direct = xpool.pool(xr.open_dataset(source)["sst"], "max", window=32, ceil_mode=True)
    np.testing.assert_allclose(level["sst"], direct, rtol=1e-6)


@pytest.mark.parametrize("name", CURVILINEAR)
def test_ome_zarr_refuses_a_grid_that_it_cannot_place(test_data, tmp_path, name):
    source = test_data / "data" / name
    variable = ONE_VARIABLE.get(name) or first_variable(source)
    with pytest.raises(PoolingError, match=r"only an even grid.*Use format zarr"):
        plan(source, tmp_path / "out.ome.zarr", levels=3, variables=variable)


@pytest.mark.parametrize("name", GRIDDED)
def test_ome_zarr_is_valid(test_data, tmp_path, name):
    source = test_data / "data" / name
    variable = ONE_VARIABLE.get(name) or first_variable(source)
    run(source, tmp_path / "out.ome.zarr", levels=3, variables=variable)
    root = zarr.open_group(tmp_path / "out.ome.zarr", use_consolidated=False)
    for _, labels in root["labels"].groups() if "mitosis" in name else ():
        # The standard lets labels have no colours, but the validator fails on that.
        colours = {"image-label": {"colors": [{"label-value": 0, "rgba": [0, 0, 0, 0]}]}}
        labels.attrs["ome"] = labels.attrs["ome"] | colours
    image = Image.from_zarr(root)
    assert [one.path for one in image.attributes.ome.multiscales[0].datasets] == ["0", "1", "2"]


def test_an_ome_source_gives_an_ome_result(test_data, tmp_path):
    source = test_data / "data/mitosis_v05.ome.zarr"
    assert run(source, tmp_path / "out.zarr", levels=5).format == "ome-zarr"
    pixels = zarr.open_array(source / "s0", mode="r")[:]
    direct = xpool_kernels.pool(pixels, window=16, ceil_mode=True, dtype="same", engine="numpy")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out.zarr/4")[:], direct, strict=True)


def test_ome_axes_are_ordered_and_placed(tmp_path):
    values = np.arange(21 * 19 * 2 * 3, dtype="uint16").reshape(21, 19, 2, 3)
    coords = {"y": ("y", 10 + 0.5 * np.arange(21), {"units": "m"})}
    source = xr.DataArray(values, coords, ("y", "x", "z", "band"), "v")
    source.to_zarr(tmp_path / "in.zarr")
    run(tmp_path / "in.zarr", tmp_path / "out.zarr", levels=3, format="ome-zarr")
    group = zarr.open_group(tmp_path / "out.zarr", mode="r")
    Image.from_zarr(group)
    (image,) = group.attrs["ome"]["multiscales"]
    assert [tuple(axis.values()) for axis in image["axes"]] == [
        ("band", "channel"),
        ("z", "space"),
        ("y", "space", "meter"),
        ("x", "space"),
    ]
    scale, translation = image["datasets"][2]["coordinateTransformations"]
    assert (scale["scale"], translation["translation"]) == ([1, 1, 2, 4], [0, 0, 10.75, 1.5])
    direct = xpool.pool(source, window=4, ceil_mode=True, dtype="same", engine="numpy")
    np.testing.assert_array_equal(group["2"][:], direct.transpose("band", "z", "y", "x"))


@pytest.mark.parametrize("name", GRIDDED)
def test_a_cog_holds_the_levels(test_data, tmp_path, name):
    source = test_data / "data" / name
    variable = ONE_VARIABLE.get(name) or first_variable(source)
    options = {"variables": variable, "levels": 4, "reduction": "max"}
    run(source, tmp_path / "out.tif", **options)
    run(source, tmp_path / "out.zarr", format="zarr", **options)
    assert cog_validate(tmp_path / "out.tif", strict=True, quiet=True) == (True, [], [])
    tree = open_tree(tmp_path / "out.zarr")
    for number, level in enumerate(tree.children.values()):
        expected = level[variable].transpose(..., *tree.attrs["spatial:dimensions"]).to_numpy()
        with rasterio.open(tmp_path / "out.tif", overview_level=number - 1) as overview:
            rows, columns = expected.shape[-2:]
            shown = overview.read()[:, :rows, :columns]
            np.testing.assert_array_equal(shown, expected.reshape(-1, rows, columns))
            assert not overview.read_masks()[:, rows:].any()
            assert not overview.read_masks()[..., columns:].any()
            stated = level.attrs["spatial:transform"]
            assert tuple(overview.transform)[:6] == pytest.approx(stated)
    assert sorted(one.name for one in tmp_path.iterdir()) == ["out.tif", "out.zarr"]


@pytest.mark.parametrize("name", ["RGB.byte.tif", "lc.tif", "geomatrix.tif"])
def test_a_cog_keeps_the_description(test_data, tmp_path, name):
    run(test_data / "data" / name, tmp_path / "out.tif", levels=2, reduction="mode")
    with (
        rasterio.open(test_data / "data" / name) as source,
        rasterio.open(tmp_path / "out.tif") as image,
    ):
        for key in ("crs", "transform", "nodata", "dtypes", "colorinterp"):
            assert getattr(image, key) == getattr(source, key)
        assert name != "lc.tif" or image.colormap(1) == source.colormap(1)


@pytest.mark.parametrize("bands", [4, pytest.param(17, marks=SLOW)])
def test_bands_of_a_cog_are_no_colours_and_its_top_can_be_one_cell(tmp_path, bands):
    field("uint8", (bands, 32, 45)).to_zarr(tmp_path / "in.zarr")
    done = run(tmp_path / "in.zarr", tmp_path / "out.tif", levels=7, reduction="min", codec="zstd")
    assert "missing cells: 32 along 'lat' and 19 along 'lon'" in done.warnings[0]
    with rasterio.open(tmp_path / "out.tif") as image:
        assert {one.name for one in image.colorinterp} == {"gray", "undefined"}
        assert (len(image.overviews(bands)), image.compression.name) == (6, "zstd")
    assert plan(tmp_path / "in.zarr", "out.tif", levels=1).warnings == []


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("out.nc", {}, "A pyramid cannot be netcdf"),
        ("out.ome.zarr", {}, "holds one variable, not 'sst', .* variables"),
        ("out.tif", {"codec": "lz4"}, "no codec lz4"),
    ],
)
def test_refusals(test_data, tmp_path, target, options, message):
    with pytest.raises(PoolingError, match=message):
        plan(test_data / "data/reduced.nc", tmp_path / target, **options)
