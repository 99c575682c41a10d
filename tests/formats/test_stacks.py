"""OME-TIFF, ImageJ's stacks and folders of slices."""

import os

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import xpool
from tests.formats.helpers import UTM, load, opened, run, write_tiff
from tests.running import After, job, run_once
from xpool import PoolingError
from xpool.errors import NotAllowedError
from xpool.storage.paths import DataRoots

CELLS = np.random.default_rng(0).integers(0, 60000, (2, 3, 4, 40, 50), "uint16")
VOXEL = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "TimeIncrement": 30}
CHANNELS = {"Name": ["DAPI", "GFP", "µ-Red"], "Color": [65535, 16711935, -16776961]}
BOX = np.s_[1:, 1:3, 1:3, 17:33, 5:49]


def write_ome(path, cells=CELLS, axes="TCZYX", **options):
    metadata = {"axes": axes, **VOXEL} | options.pop("metadata", {})
    options = {"photometric": "minisblack"} | options
    tifffile.imwrite(path, cells, ome=True, metadata=metadata, **options)
    return path


def write_set(folder, names, xml_in="each"):
    """Four z planes of each channel in a file of its own."""
    runs = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="4"><UUID FileName="{name}">urn:uuid:{c}</UUID>'
        "</TiffData>"
        for c, name in enumerate(names)
    )
    sizes = f'SizeX="50" SizeY="40" SizeZ="4" SizeC="{len(names)}" SizeT="1"'
    whole = f'<Image><Pixels DimensionOrder="XYZCT" Type="uint16" {sizes}>{runs}</Pixels></Image>'
    inside = whole if xml_in == "each" else f'<BinaryOnly MetadataFile="{xml_in}"/>'
    if xml_in != "each":
        (folder / xml_in).write_text(f"<OME>{whole}</OME>")
    for c, name in enumerate(names):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{c}">{inside}</OME>'
        options = {"description": xml, "metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(folder / name, CELLS[0, c], **options)
    return folder / names[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "lzw", "rowsperstrip": 7, "predictor": True},
        {"compression": "zlib", "tile": (16, 32)},
        {"tile": (16, 16)},
        {"compression": "jpeg2000", "compressionargs": {"reversible": True}},
    ],
    ids=str,
)
def test_an_ome_tiff_has_its_axes_voxels_and_channels(tmp_path, options):
    stored = CELLS.transpose(2, 0, 1, 3, 4)
    path = write_ome(tmp_path / "a.tif", stored, "ZTCYX", metadata={"Channel": CHANNELS}, **options)
    dataset = opened(path)
    assert dataset["data"].dims == tuple("tczyx")
    assert_array_equal(dataset["data"], CELLS)
    assert_array_equal(opened(path)["data"][BOX], CELLS[BOX])
    assert [dataset[dim][1].item() for dim in "tzyx"] == [30, 2, 0.5, 0.25]
    assert [dataset[dim].units for dim in "tx"] == ["second", "micrometer"]
    assert dataset.channel_name.values.tolist() == CHANNELS["Name"]
    channels = dataset.encoding["ome"]["omero"]["channels"]
    assert [one["color"] for one in channels] == ["0000FF", "00FF00", "FF0000"]


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("axes", ["ZYXS", "ZSYX"])
def test_the_colours_of_a_pixel_are_channels(tmp_path, axes, compression):
    stored = CELLS[0].transpose(["SZYX".index(axis) for axis in axes])
    layout = {"photometric": "rgb", "planarconfig": "contig" if axes == "ZYXS" else "separate"}
    path = write_ome(tmp_path / "a.tif", stored, axes, compression=compression, **layout)
    assert_array_equal(opened(path)["data"][BOX[1:]], CELLS[0][BOX[1:]])
    assert opened(path).channel_name.values.tolist() == ["red", "green", "blue"]


def test_series_and_their_own_levels_are_groups(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as tiff:
        tiff.write(CELLS[0, 0, 0, :9, :9], metadata={"Name": "label"})
        grey = {"photometric": "minisblack"}
        tiff.write(CELLS[0, 1], subifds=1, metadata={"axes": "ZYX", **VOXEL}, **grey)
        tiff.write(CELLS[0, 1, :, ::4, ::4], subfiletype=1, **grey)
    with pytest.raises(PoolingError, match=r"several series .*0: label.* Set group"):
        opened(path)
    assert opened(path, "0")["data"].shape == (9, 9)
    assert_array_equal(opened(path, "1")["data"], CELLS[0, 1])
    assert_array_equal((level := opened(path, "1/1"))["data"], CELLS[0, 1, :, ::4, ::4])
    assert_allclose(level.x[:2], [0.375, 1.375])
    with pytest.raises(PoolingError, match="no level '2'"):
        opened(path, "1/2")


@pytest.mark.parametrize("xml_in", ["each", "all.companion.ome"])
def test_a_set_of_files_opens_from_any_of_them(tmp_path, xml_in):
    write_set(tmp_path, ["a.ome.tif", "b.ome.tif"], xml_in)
    for source in (tmp_path / "b.ome.tif", tmp_path):
        assert_array_equal(opened(source)["data"], CELLS[0, :2])
    with pytest.raises(PoolingError, match="would change the input"):
        run(tmp_path / "a.ome.tif", tmp_path / "b.ome.tif", overwrite=True)
    (tmp_path / "a.ome.tif").unlink()
    with pytest.raises(PoolingError, match=r"'a\.ome\.tif' is missing"):
        opened(tmp_path / "b.ome.tif")


def test_a_renamed_file_is_still_itself(tmp_path):
    renamed = write_set(tmp_path, ["a.ome.tif"]).rename(tmp_path / "new.tif")
    assert_array_equal(opened(renamed)["data"], CELLS[0, 0])


def test_named_files_and_slices_obey_the_data_roots(tmp_path):
    (root := tmp_path / "root").mkdir()
    source, roots = write_set(root, ["a.ome.tif", "../b.ome.tif"]), DataRoots((root,))
    assert opened(source)["data"].shape[0] == 2
    with pytest.raises(NotAllowedError, match="outside the data roots"):
        opened(source, None, roots)
    folder = write_slices(root / "slices", [1, 2])
    (folder / "z3.tif").symlink_to(tmp_path / "b.ome.tif")
    with pytest.raises(NotAllowedError, match="outside the data roots"):
        opened(folder, None, roots)


def test_a_job_fails_if_another_file_of_the_set_changes(tmp_path):
    source = write_set(tmp_path, ["a.ome.tif", "b.ome.tif"])
    touch = After(1, lambda: os.utime(tmp_path / "b.ome.tif", (1, 1)))
    with pytest.raises(PoolingError, match="changed while the job ran"):
        run_once(job(source, tmp_path / "out.zarr", chunks={"z": 1}), touch)


def test_planes_that_were_never_stored(tmp_path):
    path = write_ome(tmp_path / "a.tif", CELLS[0, 0], "ZYX")
    tifffile.tiffcomment(
        path, tifffile.tiffcomment(path).replace('SizeZ="4"', 'SizeZ="6"').encode()
    )
    with pytest.warns(UserWarning, match="2 of 6 planes were never stored"):
        assert_array_equal(xpool.open(path)["data"], np.pad(CELLS[0, 0], [(0, 2), (0, 0), (0, 0)]))


def test_metadata_of_another_image_is_ignored(tmp_path):
    xml = tifffile.tiffcomment(write_ome(tmp_path / "a.tif")).encode()
    tifffile.imwrite(tmp_path / "b.tif", CELLS[0, 0, 0, :9], description=xml, metadata=None)
    assert opened(tmp_path / "b.tif")["data"].shape == (1, 9, 50)


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}], ids=str)
def test_an_imagej_hyperstack(tmp_path, options):
    ramp, none = np.arange(256, dtype="u1"), np.zeros(256, "u1")
    said = {"axes": "TZCYX", "spacing": 2.0, "unit": "\\u00B5m", "finterval": 30}
    said |= {"LUTs": [np.roll([ramp, none, none], n, 0) for n in range(3)], "Ranges": (1, 9) * 3}
    path, stored = tmp_path / "a.tif", CELLS.swapaxes(1, 2)
    tifffile.imwrite(path, stored, imagej=True, resolution=(4, 2), metadata=said, **options)
    dataset = opened(path)
    assert_array_equal(dataset["data"][BOX], CELLS[BOX])
    assert [dataset[dim][1].item() for dim in "tzyx"] == [30, 2, 0.5, 0.25]
    assert dataset.z.units == "micrometer"
    second = dataset.encoding["ome"]["omero"]["channels"][1]
    assert (second["color"], second["window"]["end"]) == ("00FF00", 9)
    with tifffile.TiffFile(run(path, tmp_path / "out.tif")) as result:
        assert result.pages.first.resolution == (2, 1)
    path.write_bytes(path.read_bytes()[:30000])
    with pytest.raises(PoolingError, match="truncated"):
        opened(path)


def test_imagej_in_centimetres_with_signed_cells(tmp_path):
    said = {"axes": "ZYX", "cf": 0, "c0": -32768.0, "c1": 1.0}
    unit = {"resolution": (1e4, 1e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(tmp_path / "a.tif", CELLS[0, 0], imagej=True, metadata=said, **unit)
    dataset = xpool.open(tmp_path / "a.tif")
    assert_array_equal(dataset["data"], CELLS[0, 0] - 32768.0)
    assert (dataset.x[1].item(), dataset.x.units) == (1e-4, "centimeter")


def test_a_stack_with_a_palette_holds_classes(tmp_path):
    colours = np.random.default_rng(0).integers(0, 2**16, (3, 256), "uint16")
    cells, path = np.tile(np.uint8([[1, 1], [1, 9]]), (2, 4, 4)), tmp_path / "a.tif"
    tifffile.imwrite(path, cells, imagej=True, colormap=colours, metadata={"axes": "ZYX"})
    assert (load(run(path, tmp_path / "out.nc"))["data"] == 1).all()


def test_slices_in_ome_tiff_keep_their_pixel_size(tmp_path):
    for z in range(3):
        write_ome(tmp_path / f"z{z}.ome.tif", CELLS[0, 0, z], "YX")
    assert [opened(tmp_path)[dim][1].item() for dim in "zyx"] == [2, 0.5, 0.25]
    with pytest.raises(PoolingError, match="no level '3'"):
        opened(tmp_path, "3")


@pytest.mark.parametrize("profile", [UTM, {"nodata": 7}], ids=["placed", "nodata"])
def test_a_folder_of_maps_is_no_stack(tmp_path, profile):
    for year in (2001, 2002):
        write_tiff(tmp_path / f"{year}.tif", CELLS[0, 0, :1], **profile)
    with pytest.raises(PoolingError, match=r"folder of GeoTIFFs.* glob"):
        opened(tmp_path)


def test_a_long_stack_of_plain_pages_does_not_open_each_in_gdal(tmp_path, monkeypatch):
    cells = np.tile(CELLS[0, 0], (50, 1, 1))
    tifffile.imwrite(tmp_path / "a.tif", cells, metadata=None, compression="lzw")
    pixels = opened(tmp_path / "a.tif")["data"]
    monkeypatch.delattr(rasterio, "open")
    assert pixels.dims == ("band", "y", "x")
    assert_array_equal(pixels, cells)


def write_slices(folder, numbers):
    folder.mkdir()
    for z, number in enumerate(numbers):
        tifffile.imwrite(folder / f"z{number}.tif", CELLS[0, 0, z % 4])
    return folder


def test_a_folder_of_slices(tmp_path):
    folder = write_slices(tmp_path / "slices", [8, 9, 10, 11])
    for litter in ("._z8.tif", "notes.txt"):
        (folder / litter).write_text("no image")
    found = load(run(folder, tmp_path / "out.nc", window={"z": 2}, reduction="max"))["data"]
    assert_array_equal(found, CELLS[0, 0].reshape(2, 2, 40, 50).max(1))
    write_tiff(folder / "z10.tif", CELLS[0, 0, :1, :9])
    with pytest.raises(PoolingError, match=r"In 'z10\.tif': A page differs"):
        run(folder, tmp_path / "other.nc")


@pytest.mark.parametrize("kept", [0, 6, 100, -100], ids=["empty", "header", "tags", "pixels"])
@pytest.mark.parametrize("name", ["slices/z1.tif", "slices/z2.tif", "b.ome.tif"])
def test_a_broken_file_of_a_stack_is_named(tmp_path, name, kept):
    folder = write_slices(tmp_path / "slices", [1, 2, 3])
    first = write_set(tmp_path, ["a.ome.tif", "b.ome.tif"])
    broken = tmp_path / name
    broken.write_bytes(broken.read_bytes()[:kept])
    with pytest.raises(PoolingError, match=rf"In '{broken.name}': it is truncated"):
        run(folder if broken.parent == folder else first, tmp_path / "out.nc")


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ([1, 2, 4], r"missing between 'z2\.tif' and 'z4\.tif'"),
        (["1_c1", "1_c2", "2_c1"], "more than one number"),
        ([1, "_overview"], "not numbered alike"),
    ],
)
def test_files_that_are_no_stack(tmp_path, numbers, message):
    with pytest.raises(PoolingError, match=message):
        opened(write_slices(tmp_path / "slices", numbers))
