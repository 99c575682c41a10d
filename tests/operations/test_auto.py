"""By default, each variable gets the mean that suits it."""

import struct

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import xpool
from tests.formats.helpers import opened, pooled, run
from tests.labelled.helpers import pool, pool_backward
from tests.labels.helpers import PLANE, field, grid_file, pyramid, tiff
from tests.pyramids import open_tree
from xpool.inspection.describe import describe

POWERS = 10 * np.log10((10 + 1000) / 2)
RADAR = "surface_backwards_scattering_coefficient_of_radar_wave"
CASES = {
    "flag_values": (field([1, 3], "i1", flag_values=[1, 2, 3]), "mode", 1),
    "flag_masks": (field([1, 4], "u1", flag_masks=[1, 2, 4]), "mode", 1),
    "flags for no value": (
        field([10, 30], "u1", flag_values=[251, 254], valid_range=[0, 100]),
        "mean",
        20,
    ),
    "flags of a packed quantity": (
        field([10, 251], "u1", flag_values=[251, 254], scale_factor=0.01),
        "mean",
        0.1,
    ),
    "soil": (field([1, 3], "i1", standard_name="soil_type"), "mode", 1),
    "wind": (field([350.0, 10], standard_name="wind_from_direction"), "circmean", 0),
    "current": (
        field([300, 40], "i2", standard_name="direction_of_sea_water_velocity"),
        "circmean",
        350,
    ),
    "radians": (
        field([6.0, 0.5], standard_name="solar_azimuth_angle", units="rad"),
        "circmean",
        3.25 - np.pi,
    ),
    "spread": (
        field([350.0, 10], standard_name="sea_surface_wave_directional_spread"),
        "mean",
        180,
    ),
    "dBZ": (field([10.0, 30], units="dBZ"), "dbmean", POWERS),
    "backscatter": (field([10.0, 30], units="dB", standard_name=RADAR), "dbmean", POWERS),
    "linear backscatter": (field([10.0, 30], units="1", standard_name=RADAR), "mean", 20),
    "area": (field([1.0, 2], standard_name="cell_area"), "sum", 6),
    "volume": (field([1.0, 2], long_name="Grid-cell volume", units="m3"), "sum", 6),
    "burnt area": (field([1.0, 2], long_name="burnt area", units="m2"), "mean", 1.5),
}


@pytest.mark.parametrize("case", CASES)
def test_in_python_in_a_job_and_in_a_pyramid(tmp_path, case):
    source, reduction, expected = CASES[case]
    source.to_netcdf(tmp_path / "in.nc")
    plan = pyramid(tmp_path / "in.nc", tmp_path / "out.zarr", levels=2)
    results = [
        pool(source, window=2),
        pooled(tmp_path / "in.nc").v,
        open_tree(tmp_path / "out.zarr")["1/v"],
    ]
    for result in results:
        assert_allclose(result.item(), expected, atol=1e-4)
        assert reduction in result.cell_methods
    assert plan.variables["1/v"].reduction == reduction
    assert describe(opened(tmp_path / "in.nc")).variables[0].reduction == reduction


@pytest.mark.parametrize("case", ["flag_values", "wind", "dBZ"])
def test_a_named_reduction_is_obeyed_with_a_warning(case):
    source, suited, _ = CASES[case]
    with pytest.warns(UserWarning, match=f"Use reduction '{suited}' or 'auto' for 'v'"):
        assert pool(source, "mean", window=2).item() == source.mean()


def test_a_comparison_with_classes_gives_a_fraction():
    source = CASES["flag_values"][0]
    assert pool((source == 1).assign_attrs(source.attrs), window=2).item() == 0.5


@pytest.mark.parametrize(
    ("case", "function"),
    [
        ("wind", lambda one: -np.cos(np.radians(one))),
        ("dBZ", lambda one: 10 ** (one / 10)),
        ("flag_values", lambda one: (one == 1).astype("f4")),
    ],
)
def test_attributes_that_the_values_contradict_decide_nothing(case, function):
    source = CASES[case][0]
    derived = function(source).assign_attrs(source.attrs)
    with pytest.raises(xpool.PoolingError, match="but its values do not"):
        pool(derived, window=2)


def test_a_raster_of_several_kinds_needs_a_named_reduction(tmp_path):
    xr.Dataset({"z": CASES["dBZ"][0], "kind": CASES["flag_values"][0]}).to_netcdf(
        tmp_path / "in.nc"
    )
    mixed = run(tmp_path / "in.nc", tmp_path / "mixed.tif", window=1)
    with pytest.raises(xpool.PoolingError, match="several kinds of values"):
        pooled(mixed)
    assert_allclose(pooled(mixed, reduction="max")["data"].values.ravel(), [30, 3])


def test_unsigned_classes_keep_their_flags(tmp_path):
    source = field([10, -46], "i1", flag_values=np.int8([10, -46]), _Unsigned="true")
    source.to_netcdf(tmp_path / "in.nc", format="NETCDF3_CLASSIC")
    result = pooled(run(tmp_path / "in.nc", tmp_path / "between.tif", window=1))["data"]
    assert result.flag_values.tolist() == [10, 210]


def test_an_enumeration(tmp_path):
    with grid_file(tmp_path / "in.nc", y=2, x=2) as file:
        cloud = file.createEnumType("u1", "cloud", {"clear": 0, "low": 1, "high": 2})
        file.createVariable("v", cloud, PLANE, fill_value=False)[:] = [[0, 2], [2, 2]]
    result = pooled(tmp_path / "in.nc").v
    assert (result.item(), result.flag_meanings) == (2, "clear low high")
    in_memory = pool(xr.load_dataset(tmp_path / "in.nc"), window=2).v
    assert (in_memory.item(), in_memory.flag_meanings) == (2, "clear low high")


@pytest.mark.parametrize("description", [{"image-label": {"colors": []}}, {}])
def test_ome_labels(tmp_path, description):
    axes = [{"name": name, "type": "space"} for name in PLANE]
    image = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}
    root = zarr.create_group(tmp_path / "in.zarr", zarr_format=2)
    labels = root.create_group("labels", attributes={"labels": ["cells"]})
    cells = labels.create_group("cells", attributes=image | description)
    cells.create_array("0", data=np.array([[7, 900], [900, 900]], "u4"))
    assert pooled(tmp_path / "in.zarr", group="labels/cells")["data"].item() == 900


def test_a_palette_of_classes_and_one_of_greys(tmp_path):
    cells = np.array([[[10, 30], [30, 30]]], "u1")
    palettes = {30: {10: (255, 0, 0), 30: (0, 0, 255)}, 25: {n: (n, n, n) for n in range(256)}}
    for expected, palette in palettes.items():
        path = tiff(
            tmp_path / f"{expected}.tif", cells, lambda r, p=palette: r.write_colormap(1, p)
        )
        with rasterio.open(run(path, tmp_path / f"out-{expected}.tif")) as result:
            assert (result.read().item(), result.colormap(1)[10][:3]) == (expected, palette[10])
        assert pool(rioxarray.open_rasterio(path), window=2).item() == expected


def dbase(columns, rows):
    widths = [width for _, _, width in columns]
    head = struct.pack("<B3xIHH20x", 3, len(rows), 33 + 32 * len(columns), 1 + sum(widths))
    head += b"".join(struct.pack("<11sc4xBB14x", n, kind, width, 0) for n, kind, width in columns)
    records = (b" " + b"".join(map(bytes.ljust, row, widths)) for row in rows)
    return head + b"\r" + b"".join(records)


def in_band(xml):
    return f'<PAMDataset><PAMRasterBand band="1">{xml}</PAMRasterBand></PAMDataset>'.encode()


COUNTS = [(b"Value", b"N", 4), (b"Count", b"N", 8)]
TABLES = {
    "GDAL": (
        ".aux.xml",
        in_band(
            '<GDALRasterAttributeTable Row0Min="0" BinSize="1">'
            '<FieldDefn index="0"><Name>N</Name><Type>0</Type><Usage>1</Usage></FieldDefn>'
            '<FieldDefn index="1"><Name>Cover</Name><Type>2</Type><Usage>2</Usage></FieldDefn>'
            '<Row index="0"><F>98765</F><F>Heath &amp; moor</F></Row></GDALRasterAttributeTable>'
        ),
    ),
    "names": (
        ".aux.xml",
        in_band("<CategoryNames><Category>Heath &amp; moor</Category></CategoryNames>"),
    ),
    "ArcGIS": (
        ".vat.dbf",
        dbase([*COUNTS, (b"Cover", b"C", 20)], [(b"0", b"98765", b"Heath & moor")]),
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_an_attribute_table_marks_classes_and_stays(tmp_path, kind):
    path = tiff(tmp_path / "in.tif", np.array([[[0, 4], [4, 4]]], "i2"))
    ending, content = TABLES[kind]
    (tmp_path / f"in.tif{ending}").write_bytes(content)
    run(run(path, tmp_path / "between.nc", window=1), tmp_path / "out.tif")
    pyramid(path, tmp_path / "cog.tif", levels=2)
    for name, level in (("out.tif", -1), ("cog.tif", 0)):
        with rasterio.open(tmp_path / name, overview_level=level) as result:
            assert result.read().item() == 4
        table = (tmp_path / f"{name}.aux.xml").read_text()
        assert "Heath &amp; moor" in table
        assert "98765" not in table
        # A download has no sidecar.
        (tmp_path / f"{name}.aux.xml").unlink()
        assert "Heath" in opened(tmp_path / name)["data"].attribute_table


def test_a_table_of_counts_marks_no_classes(tmp_path):
    path = tiff(tmp_path / "in.tif", np.array([[[0, 4], [4, 4]]], "i2"))
    (tmp_path / "in.tif.vat.dbf").write_bytes(dbase(COUNTS, [(b"0", b"1"), (b"4", b"3")]))
    assert pooled(path)["data"].item() == 3


def ocean():
    ice = field([0.0, 1], cell_measures="area: a")
    return xr.Dataset({"ice": ice, "a": field([1.0, 3], units="m2")})


@pytest.mark.parametrize("as_coordinate", [False, True])
@pytest.mark.parametrize("reduction", ["auto", "mean", {"*": "std"}])
def test_cell_areas_are_summed_and_never_weighted(reduction, as_coordinate):
    source = ocean().set_coords(["a"] * as_coordinate)
    for weights in ("a", source.a.variable.values):
        result = pool(source, reduction, window=2, weights=weights)
        assert (result.a.item(), result.ice.cell_measures) == (8, "area: a")


def test_options_for_the_data_leave_cell_areas_alone():
    options = {"padding": 1, "padding_mode": "constant", "padding_value": 5, "nodata": 1}
    assert pool(ocean(), window=4, **options).a.item() == 8


def test_no_attribute_names_an_area_that_is_not_the_cells():
    named = pool(ocean(), {"a": "mean", "*": "auto"}, window=2)
    assert named.a.item() == 2
    for result in (named, pool(ocean(), window=2, variables="ice")):
        assert "cell_measures" not in result.ice.attrs


def test_a_gradient_follows_each_variable_and_leaves_classes_out():
    source = xr.Dataset({"z": CASES["dBZ"][0], "kind": CASES["flag_values"][0]})
    with pytest.warns(UserWarning, match=r"'kind' \(classes have no gradient"):
        gradient = pool_backward(source, xr.ones_like(pool(source, window=2)), window=2)
    assert_allclose(gradient.z, np.array([[10, 1000]] * 2) / 2020)
    with pytest.raises(xpool.PoolingError, match="mode has no gradient"):
        pool_backward(source.kind, [[1.0]], window=2)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("chunks", [None, 1])
def test_dates(calendar, chunks, tmp_path):
    days = field([0, 4, 7, 7], units="days since 2020-03-01", calendar=calendar)
    days.to_netcdf(tmp_path / "in.nc")
    dates = xr.open_dataarray(tmp_path / "in.nc", chunks=chunks)
    for reduction in ("auto", "max"):
        assert_array_equal(
            pool(dates, reduction, window=2), pooled(tmp_path / "in.nc", reduction=reduction).v
        )
    assert str(xpool.pyramid(dates, levels=2)["1/v"].values[0, 0]).startswith("2020-03-03")
    assert pool(dates, "std", window=2).values[0, 0] == np.timedelta64(2, "D")
    assert pooled(tmp_path / "in.nc", reduction="std").v.units == "days"
    with pytest.raises(xpool.PoolingError, match="times have no sum"):
        pool(dates, "sum", window=2)


def test_durations_with_gaps():
    spells = field([1, "NaT", "NaT", "NaT"], "m8[h]")
    assert_array_equal(pool(spells, "sum", window=2), np.array([[2, "NaT"]], "m8[h]"))
    assert_array_equal(pool(spells, "count", window=2), [[2, 0]])
