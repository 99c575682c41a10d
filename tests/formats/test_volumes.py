"""Pyramids of volumes as OME-Zarr, with their labels, in plates and in shards."""

import shutil

import numpy as np
import ome_zarr_models.v04
import ome_zarr_models.v05
import pydantic_zarr.v2
import pytest
import tensorstore
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import xpool
from tests.formats.helpers import opened
from tests.formats.test_stacks import CELLS, CHANNELS, write_ome
from xpool import PoolingError
from xpool.cli.running import run_here
from xpool.schema.request import JobSpec

MODELS = {2: ome_zarr_models.v04, 3: ome_zarr_models.v05}
VERSIONS = pytest.mark.parametrize("version", [2, 3])
CUBE = {"z": 2, "y": 2, "x": 2}
IMAGE = np.random.default_rng(0).integers(0, 60000, (2, 9, 21, 34), "uint16")
# Neighbours that a float64 could not tell apart.
LABELS = 2**63 + np.random.default_rng(1).integers(0, 3, (1, 9, 21, 34), "uint64")


def pyramid(source, target, **options):
    inputs = {"source": str(source), "target": str(target), "engine": "numpy"} | options
    spec = JobSpec(process="pyramid", inputs=inputs)
    return run_here(spec, plan_only=False, scheduler=None, threads=2)


def downsampled(cells, window, method):
    return tensorstore.downsample(tensorstore.array(cells), window, method).read().result()


def add_image(group, cells):
    group.create_array("s0", data=cells, chunks=(1, 4, 8, 16))
    axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [1, 40, 10, 10]}]
    image = {"version": "0.4", "axes": [{"name": "c", "type": "channel"}, *axes]}
    group.attrs["multiscales"] = [
        image | {"datasets": [{"path": "s0", "coordinateTransformations": scale}]}
    ]
    return group


def add_labelled(group, cells=IMAGE):
    window = {"min": 0, "max": 9, "start": 1, "end": 8}
    channels = [{"label": name, "color": "00FF00", "window": window} for name in "ab"]
    add_image(group, cells).attrs["omero"] = {"channels": channels}
    group.create_group("labels").attrs["labels"] = ["nuclei"]
    colours = [{"label-value": 1, "rgba": [9, 9, 9, 255]}]
    add_image(group.create_group("labels/nuclei"), LABELS).attrs["image-label"] = {
        "colors": colours
    }


def new_store(path):
    return zarr.open_group(path, mode="w", zarr_format=2)


def validated(kind, path, version):
    for name in (
        "Labels",
        "ImageLabel",
        "Image",
        "Well",
        "HCS",
    ):  # They leave these names to be looked up.
        getattr(MODELS[2], name).model_rebuild(_types_namespace=vars(pydantic_zarr.v2))
    return getattr(MODELS[version], kind).from_zarr(zarr.open_group(path, mode="r"))


def said(group):
    return group.attrs.get("ome", dict(group.attrs))


@VERSIONS
@pytest.mark.parametrize("engine", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_an_ome_tiff_becomes_a_valid_pyramid(tmp_path, version, engine):
    source = write_ome(tmp_path / "a.ome.tif", metadata={"Channel": CHANNELS})
    options = {"factor": "auto", "levels": 5, "zarr_format": version, "engine": engine}
    pyramid(source, target := tmp_path / "a.ome.zarr", **options)
    validated("Image", target, version)
    root, voxel = zarr.open_group(target, mode="r"), np.array([30, 1, 2, 0.5, 0.25])
    windows = [(1, 1, 1), (1, 1, 2), (1, 2, 4), (1, 4, 8), (2, 8, 16)]
    for level, window in zip(said(root)["multiscales"][0]["datasets"], windows, strict=True):
        window, (scale, translation) = np.array([1, 1, *window]), level["coordinateTransformations"]
        assert_allclose(scale["scale"], voxel * window)
        assert_allclose(translation["translation"], voxel * (window - 1) / 2)
        assert_array_equal(root[level["path"]], downsampled(CELLS, window, "mean"))
    assert [one["label"] for one in said(root)["omero"]["channels"]] == CHANNELS["Name"]
    assert_array_equal(opened(target, "4")["data"], root["4"])


@VERSIONS
def test_labels_come_along_by_their_exact_mode(tmp_path, version):
    add_labelled(new_store(source := tmp_path / "in.zarr"))
    options = {"factor": [{"y": 2, "x": 2}, CUBE], "levels": 4, "zarr_format": version}
    for overwrite in (False, True):
        plan = pyramid(source, target := tmp_path / "a.ome.zarr", overwrite=overwrite, **options)
    assert plan.document().variables["labels/nuclei/1/data"].reduction == "mode"
    assert validated("Image", target, version).labels is not None
    validated("ImageLabel", target / "labels/nuclei", version)
    root = zarr.open_group(target, mode="r")
    assert said(root["labels"])["labels"] == ["nuclei"]
    assert said(root["labels/nuclei"])["image-label"]["colors"][0]["rgba"] == [9, 9, 9, 255]
    for level, window in enumerate([(1, 1, 1, 1), (1, 1, 2, 2), (1, 2, 4, 4), (1, 4, 8, 8)]):
        assert_array_equal(root[f"{level}"], downsampled(IMAGE, window, "mean"))
        assert_array_equal(root[f"labels/nuclei/{level}"], downsampled(LABELS, window, "mode"))
    chunks = (target / "labels/nuclei/0").rglob("0")
    next(one for one in chunks if one.is_file()).unlink()
    with pytest.raises(PoolingError, match="lost a chunk"):
        opened(target, "labels/nuclei")["data"].to_numpy()


def test_a_selection_holds_for_labels_and_channels(tmp_path):
    add_labelled(new_store(source := tmp_path / "in.zarr"))
    pyramid(source, tmp_path / "a.zarr", levels=2, select={"c": [1], "z": "0..80"}, dtype="float32")
    root = zarr.open_group(tmp_path / "a.zarr", mode="r")
    assert [one["label"] for one in said(root)["omero"]["channels"]] == ["b"]
    assert_array_equal(root["0"], IMAGE[1:, :3])
    assert_array_equal(root["labels/nuclei/0"], LABELS[:, :3])


def test_labels_that_were_added_to_a_result_or_zipped_are_found(tmp_path):
    add_labelled(new_store(source := tmp_path / "in.zarr"))
    (source / "labels").rename(tmp_path / "labels")
    zarr.consolidate_metadata(source)
    (tmp_path / "labels").rename(source / "labels")
    for number, one in enumerate([source, shutil.make_archive(tmp_path / "z", "zip", source)]):
        pyramid(one, tmp_path / f"{number}.zarr", levels=2)
        assert (tmp_path / f"{number}.zarr/labels/nuclei/1").exists()
    plan = pyramid(source, tmp_path / "plain.zarr", levels=2, format="zarr")
    assert "Left out 'labels/nuclei'" in plan.warnings[0]


def write_plate(path):
    root, wells = new_store(path), ["A/1", "B/2"]
    root.attrs["plate"] = {
        "version": "0.4",
        "name": "screen",
        "rows": [{"name": "A"}, {"name": "B"}],
        "columns": [{"name": "1"}, {"name": "2"}],
        "wells": [{"path": one, "rowIndex": n, "columnIndex": n} for n, one in enumerate(wells)],
    }
    for number, well in enumerate(wells):
        root.create_group(well).attrs["well"] = {"images": [{"path": "0"}, {"path": "1"}]}
        add_labelled(root.create_group(f"{well}/0"), IMAGE + number)
        add_image(root.create_group(f"{well}/1"), IMAGE[..., ::-1] // (number + 1))
    return path


@VERSIONS
def test_a_plate_stays_a_plate(tmp_path, version):
    source, target = write_plate(tmp_path / "in.zarr"), tmp_path / "a.ome.zarr"
    pyramid(source, target, factor=CUBE, levels=2, zarr_format=version)
    assert validated("HCS", target, version).n_wells == 2
    root = zarr.open_group(target, mode="r")
    assert said(root)["plate"]["name"] == "screen"
    assert_array_equal(root["B/2/1/1"], downsampled(IMAGE[..., ::-1] // 2, (1, 2, 2, 2), "mean"))
    assert_array_equal(root["B/2/0/labels/nuclei/1"], downsampled(LABELS, (1, 2, 2, 2), "mode"))
    pyramid(target, tmp_path / "well.zarr", group="B/2", levels=1)
    validated("Well", tmp_path / "well.zarr", 3)
    with pytest.raises(PoolingError, match=r"cannot hold a plate.* 'A/1/0'"):
        pyramid(source, tmp_path / "a.tif")


@pytest.mark.parametrize("format", ["ome-zarr", "zarr"])
def test_shards_hold_the_same_cells_in_fewer_files(tmp_path, format):
    add_labelled(new_store(source := tmp_path / "in.zarr"))
    sizes = {"target_chunks": dict.fromkeys("zyx", 4), "target_shards": {"z": 8, "y": 16, "x": 32}}
    pyramid(source, target := tmp_path / "a.zarr", factor=CUBE, levels=4, format=format, **sizes)
    for level in range(4):
        path = target / (f"{level}" if format == "ome-zarr" else f"{level}/data")
        expected = downsampled(IMAGE, (1, *[2**level] * 3), "mean")
        other = tensorstore.open({"driver": "zarr3", "kvstore": f"file://{path}"}).result()
        for found in (
            zarr.open_array(path),
            other.read().result(),
            opened(target, f"{level}")["data"],
        ):
            assert_array_equal(found, expected)
    first = zarr.open_array(path := target / ("0" if format == "ome-zarr" else "0/data"))
    assert (first.chunks[1:], first.shards[1:]) == ((4, 4, 4), (8, 16, 32))
    assert sum(one.is_file() for one in (path / "c").rglob("*")) == 8 * 2 // first.shards[0]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("a.tif", {"target_shards": {"y": 8}}, "Only Zarr 3 has shards"),
        ("a.zarr", {"target_shards": {"y": 8}, "target_chunks": {"y": 3}}, "no multiple of 3"),
        ("a.zarr", {"target_shards": {"w": 8}}, "target_shards names 'w'"),
        ("a.tif", {"factor": CUBE, "levels": 2}, "'z' cannot shrink"),
        ("a.zarr", {"factor": {"w": 2}}, "factor names 'w'"),
        ("a.zarr", {"factor": {"z": 1}}, "shrinks nothing"),
        ("a.zarr", {"factor": {"z": 2}, "levels": 4}, "at most 3"),
    ],
)
def test_refusals(tmp_path, target, options, message):
    with pytest.raises(PoolingError, match=message):
        pyramid(write_ome(tmp_path / "in.tif"), tmp_path / target, **options)


def volume(z_step=1.0, z_unit="um", **sizes):
    steps = {"z": (z_step, z_unit), "y": (1.0, "um"), "x": (1.0, "um")}
    coords = {d: (d, steps[d][0] * np.arange(n), {"units": steps[d][1]}) for d, n in sizes.items()}
    cells = np.random.default_rng(0).normal(size=[*sizes.values()])
    cells[cells > 1] = np.nan
    return xr.DataArray(cells, coords, [*sizes], name="v")


@pytest.mark.parametrize(
    ("z_step", "z_unit", "depths"),
    [
        (1, "um", [8, 4, 2]),
        (1.9, "um", [8, 4, 2]),
        (2000, "nm", [8, 8, 4]),
        (4, "um", [8, 8, 8]),
        (1, "hPa", [8, 8, 8]),
    ],
)
def test_auto_tends_to_cubes(z_step, z_unit, depths):
    tree = xpool.pyramid(volume(z_step, z_unit, z=8, y=12, x=12), factor="auto", levels=3)
    assert [one["v"].shape for one in tree.children.values()] == [
        (depth, side, side) for depth, side in zip(depths, [12, 6, 3], strict=True)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("chunks", [{}, {"z": 3, "y": 5, "x": 12}], ids=["planned", "small"])
@pytest.mark.parametrize("reduction", ["mean", "std", "median"])
def test_each_level_is_pooled_from_the_source_in_any_blocks(tmp_path, reduction, chunks):
    source = volume(z=13, y=25, x=37).to_dataset()
    source["surface"] = source.v[0].drop_vars("z")
    source.to_netcdf(tmp_path / "in.nc")
    factor = [{"y": 3, "x": 2}, {"z": 3}, CUBE]
    options = {"reduction": reduction, "factor": factor, "levels": 5, "engine": "numpy"}
    sizes = {"chunks": chunks, "target_chunks": dict.fromkeys(chunks, 2)}
    pyramid(tmp_path / "in.nc", tmp_path / "a.zarr", **options, **sizes)
    tree, stored = xpool.pyramid(source, **options), xr.open_datatree(tmp_path / "a.zarr")
    for level, window in enumerate([(1, 1, 1), (1, 3, 2), (3, 3, 2), (6, 6, 4), (12, 12, 8)]):
        windows = dict(zip("zyx", window, strict=True))
        expected = xpool.pool(source, reduction, window=windows, ceil_mode=True, engine="numpy")
        xr.testing.assert_allclose(tree[f"{level}"].to_dataset(), expected)
        xr.testing.assert_equal(stored[f"{level}"].to_dataset(), tree[f"{level}"].to_dataset())
