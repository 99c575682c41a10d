"""A picture's colours: bars, and the swatches of classes."""

import numpy as np
import pytest
import tifffile
import xarray as xr

from tests.inspection.pictures import assert_shows
from tests.server.page.visitor import pixels
from xpool.inspection.preview.colours import find_scale
from xpool.sources.opening import Sources, UnconfinedResolver


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odd_values_get_colours():
    def painted(*values):
        values = np.array([values])
        return pixels(find_scale([values], {}).paint(values))[0].tolist()

    low, middle, high = painted(0.0, 0.5, 1.0)
    assert painted(-1.7e308, 0, 1.7e308) == [low, middle, high]
    assert painted(-np.inf, 1, 2, np.inf) == [low, low, high, high]
    assert painted(5.0, 5.0) == [middle, middle]
    assert painted(np.inf) == [high]
    assert find_scale([np.full((2, 2), np.nan)], {}) is None


def assert_has_classes(picture, values):
    """Each pixel has the colour of its value's swatch, and no two swatches have the same."""
    colours = {one.value: [*bytes.fromhex(one.colour[1:]), 255] for one in picture.classes}
    assert len({one.colour for one in picture.classes}) == len(colours)
    assert pixels(picture.image).tolist() == [[colours[one] for one in row] for row in values]
    assert picture.bar is None


def named(picture):
    return {one.value: one.name for one in picture.classes}


COVER = np.kron([[10, 20, 20], [40, 10, 10]], np.ones((2, 2), "uint8")).astype("uint8")
FLAGS = {"flag_values": np.uint8([10, 20, 30, 40]), "flag_meanings": "sea wet_land ice rock"}


def covered(values=COVER, **attrs):
    return xr.Dataset({"v": (("t", "y", "x")[-values.ndim :], values, attrs)})


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_classes_have_named_swatches_that_keep_their_colours(run, format):
    preview = run(covered(np.stack([COVER, COVER.clip(20)]), **FLAGS), format=format, window=2)
    first, second = preview(), preview(indexes=[1])
    assert_has_classes(first.source, COVER)
    assert_has_classes(first.result, COVER[::2, ::2])
    assert (named(first.result), first.shared_scale) == (
        {10: "sea", 20: "wet land", 40: "rock"},
        True,
    )
    assert second.result.classes == first.result.classes[1:]


def test_a_mean_of_classes_has_a_bar_of_its_own(run):
    preview = run(covered(**FLAGS), window=2, reduction="mean")()
    assert_has_classes(preview.source, COVER)
    assert_shows(preview.result, COVER[::2, ::2])
    assert not preview.shared_scale


def test_bits_have_all_their_meanings(run):
    bits = covered(COVER // 10 % 4 | 1, flag_masks=np.uint8([1, 2]), flag_meanings="cloud snow")
    assert named(run(bits, window=2)().result) == {1: "cloud", 3: "cloud, snow"}


def test_a_mode_has_swatches_unless_they_are_many(run):
    assert_has_classes(run(covered(), window=2, reduction="mode")().result, COVER[::2, ::2])
    many = np.arange(200).reshape(10, 20)
    assert_shows(run(covered(many), window=1, reduction="mode", overwrite=True)().result, many)
    picture = run(covered(many, standard_name="area_type"), window=1, overwrite=True)().result
    assert (len(picture.classes), picture.more_classes) == (48, 152)


@pytest.mark.parametrize(
    "table",
    [
        "<CategoryNames><Category/><Category>sea</Category><Category>ice</Category></CategoryNames>",
        "<GDALRasterAttributeTable tableType='thematic'>"
        "<FieldDefn index='0'><Name>Value</Name><Type>0</Type><Usage>5</Usage></FieldDefn>"
        "<FieldDefn index='1'><Name>Cover</Name><Type>2</Type><Usage>2</Usage></FieldDefn>"
        "<Row index='0'><F>2</F><F>ice</F></Row><Row index='1'><F>1</F><F>sea</F></Row>"
        "</GDALRasterAttributeTable>",
    ],
    ids=["categories", "table"],
)
def test_a_geotiff_s_classes_have_their_names(run, tmp_path, table):
    tifffile.imwrite(path := tmp_path / "cover.tif", COVER // 10)
    sidecar = f"<PAMDataset><PAMRasterBand band='1'>{table}</PAMRasterBand></PAMDataset>"
    (tmp_path / "cover.tif.aux.xml").write_text(sidecar)
    assert named(run(path, window=2)().result) == {1: "sea", 2: "ice", 4: ""}


def test_classes_keep_their_palette(run, test_data):
    path = test_data / "data" / "lc.tif"
    preview = run(path, format="geotiff", window=1, reduction="mode")()
    classes = Sources(UnconfinedResolver()).open(str(path))["data"][0]
    colours = classes.attrs["palette"].reshape(-1, 4)[classes.to_numpy(), :3]
    np.testing.assert_array_equal(pixels(preview.result.image)[..., :3], colours)
    assert_has_classes(preview.result, classes.to_numpy())
