"""The tiles that xpool decodes and encodes itself are what GDAL makes of them."""

import itertools
import struct

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_array_equal
from rio_cogeo.cogeo import cog_validate

import xpool
from tests.formats.helpers import UTM, opened, run, write_tiff
from xpool.cli.running import run_here
from xpool.formats.tiff import reader, writer
from xpool.schema.request import JobSpec

TILES = {"tiled": True, "blockxsize": 256, "blockysize": 256}
DIMS = ("band", "y", "x")


def noise(dtype, *shape):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind in "fc":
        return (100 * rng.normal(size=shape)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def pyramid(source, target, **options):
    inputs = {"source": str(source), "target": str(target), "engine": "numpy"} | options
    run_here(JobSpec(process="pyramid", inputs=inputs), plan_only=False, scheduler=None, threads=2)


@pytest.fixture
def decoded(monkeypatch):
    """For each box that is read, whether xpool decoded it."""
    answers, decode = [], reader.decode_blocks
    monkeypatch.setattr(
        reader, "decode_blocks", lambda *a: answers.append(decode(*a)) or answers[-1]
    )
    return answers


@pytest.mark.parametrize(
    ("dtype", "predictor"),
    [("uint8", 2), ("int16", 1), ("int16", 2), ("uint64", 2), ("float32", 2), ("float64", 3)],
)
def test_blocks_are_decoded_as_by_gdal(tmp_path, decoded, dtype, predictor):
    cells, path = noise(dtype, 3, 300, 530), tmp_path / "in.tif"
    layouts = [TILES | {"compress": "deflate"}, {"blockysize": 128, "compress": "zstd"}]
    for layout, interleave, order in itertools.product(
        layouts, ["band", "pixel"], ["little", "big"]
    ):
        options = {"interleave": interleave, "endianness": order, "bigtiff": order == "big"}
        write_tiff(path, cells, predictor=predictor, **layout, **options)
        with rasterio.open(path) as raster:
            expected = raster.read()
        for box in (np.s_[:], np.s_[1:2, 250:299, 3:520]):
            assert opened(path)["data"][box].to_numpy().tobytes() == expected[box].tobytes()
    assert decoded == [True] * 16


@pytest.mark.parametrize(
    "options",
    [{"photometric": "cmyk"}, {"nbits": 7}, {"sparse_ok": True}, {"compress": "lzw"}],
    ids=str,
)
def test_other_blocks_are_left_to_gdal(tmp_path, decoded, options):
    cells = noise("uint8", 4, 300, 300) // 2
    cells[:, :256, 256:] = 0
    path = write_tiff(tmp_path / "in.tif", cells, **TILES | {"compress": "deflate"} | options)
    with rasterio.open(path) as raster:
        assert_array_equal(opened(path)["data"].to_numpy(), raster.read())
    assert decoded == [False]


def test_a_damaged_tile_fails_the_job(tmp_path):
    path = write_tiff(
        tmp_path / "in.tif", noise("uint8", 1, 300, 300) // 9, compress="deflate", **TILES
    )
    data = path.read_bytes()
    path.write_bytes(data[:9000] + bytes(500) + data[9500:])
    with pytest.raises(xpool.PoolingError, match="damaged"):
        run(path, tmp_path / "out.tif")


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float32", "float64", "complex64"])
@pytest.mark.parametrize("chunks", [{}, {"y": 100, "x": 300}], ids=["whole", "joined"])
def test_a_geotiff_holds_every_bit(tmp_path, dtype, chunks):
    cells = noise(dtype, 2, 300, 520)
    xr.Dataset({"v": (("x", "band", "y"), cells.transpose(2, 0, 1))}).to_zarr(tmp_path / "in.zarr")
    reduction = "mean" if dtype == "complex64" else "max"
    options = {"window": 1, "dims": ["y", "x"], "reduction": reduction, "chunks": chunks}
    with rasterio.open(run(tmp_path / "in.zarr", tmp_path / "out.tif", **options)) as raster:
        assert raster.read().tobytes() == cells.tobytes()


def test_large_blocks_are_rounded_to_tiles_and_written_once(tmp_path):
    xr.Dataset({"v": (DIMS, np.broadcast_to(np.uint8(0), (1, 30000, 30000)))}).chunk(
        y=900, x=900
    ).to_zarr(tmp_path / "in.zarr", compute=False)
    inputs = {"source": str(tmp_path / "in.zarr"), "target": str(tmp_path / "out.tif"), "window": 3}
    made = run_here(JobSpec(inputs=inputs), plan_only=True, scheduler=None, threads=2)
    plan = made.document().variables["v"]
    assert (plan.sweeps, plan.blocks > 1) == (1, True)
    assert all(plan.chunks[dim] % 256 == 0 or plan.chunks[dim] == 10000 for dim in "yx")


@pytest.mark.parametrize("is_big", [False, True])
@pytest.mark.parametrize(("dtype", "bands"), [("uint8", 3), ("float32", 2), ("int16", 17)])
def test_a_cog_that_is_filled_past_its_last_tile(tmp_path, monkeypatch, dtype, bands, is_big):
    monkeypatch.setattr(writer, "_LARGEST_CLASSIC", 0 if is_big else 2**31)
    cells, target = noise(dtype, bands, 510, 530), tmp_path / "out.tif"
    source = write_tiff(tmp_path / "in.tif", cells, photometric="minisblack", **UTM)
    pyramid(source, target, levels=3, factor=3, reduction="max")
    assert cog_validate(target, strict=True, quiet=True) == (True, [], [])
    assert target.read_bytes()[2] == 42 + is_big
    levels = xpool.pyramid(xr.DataArray(cells, dims=DIMS, name="v"), "max", levels=3, factor=3)
    for number in range(3):
        with rasterio.open(target, overview_level=number - 1) as image:
            found, expected = image.read(masked=True), levels[str(number)]["v"].to_numpy()
        assert found.shape[1:] == (513 // 3**number, 531 // 3**number)
        assert_array_equal(found[:, : expected.shape[1], : expected.shape[2]].data, expected)
        assert found.count() == expected.size


@pytest.mark.parametrize("has_mask", [False, True])
def test_a_cogs_tiles_have_the_order_and_the_frames_that_its_header_promises(tmp_path, has_mask):
    source = write_tiff(tmp_path / "in.tif", noise("uint8", 1, 1030, 1030 + has_mask), **UTM)
    pyramid(source, target := tmp_path / "out.tif", levels=2)
    data, end = target.read_bytes(), None
    assert (b"MASK_INTERLEAVED_WITH_IMAGERY=YES" in data[:300]) == has_mask
    for level in (0, -1):
        with rasterio.open(target, overview_level=level) as image:
            assert level == 0 or image.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            for (row, column), _ in image.block_windows(1):
                start = int(image.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", bidx=1))
                assert end in (None, start - 4)
                for _ in range(1 + has_mask):
                    stop = start + struct.unpack_from("<I", data, start - 4)[0]
                    assert data[stop - 4 : stop] == data[stop : stop + 4]
                    end, start = stop + 4, stop + 8
    assert end == len(data)
