"""Pictures of real results: which plane, which way up, which colours, and at what cost."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import rioxarray  # noqa: F401 (adds the rio accessor)
import tifffile
import xarray as xr
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import ocean
from tests.server.page.visitor import pixels
from xpool import PoolingError
from xpool.cli.running import run_here
from xpool.graph.derived import on_demand
from xpool.inspection.preview.choosing import Map, Planes, PreviewChoice, choose_planes
from xpool.inspection.preview.colours import find_scale
from xpool.inspection.preview.document import Preview
from xpool.inspection.preview.drawing import draw
from xpool.inspection.preview.sampling import PIXELS, Plane, affordable_part, sample
from xpool.inspection.preview.series import POINTS
from xpool.schema.formats import FORMATS
from xpool.schema.request import JobSpec
from xpool.sources.opening import Sources, UnconfinedResolver

MIB = 2**20
# As a map shows it: north is the first row.
MAP = np.arange(24.0).reshape(4, 6)
POOLED = MAP.reshape(2, 2, 3, 2).mean((1, 3))
LAT, LON = np.array([30.0, 20, 10, 0]), np.arange(6.0) + 177


@pytest.fixture
def run(tmp_path):
    """Runs a job, and gives a function that previews it."""

    def run(source, process="pool", format="zarr", **inputs):
        if isinstance(source, xr.Dataset):
            source.to_netcdf(source := tmp_path / "source.nc")
        target = str(tmp_path / f"result{FORMATS[format].suffixes[0]}")
        inputs |= {"source": str(source), "target": target, "format": format, "engine": "numpy"}
        spec = JobSpec(process=process, inputs=inputs)
        run_here(spec, plan_only=False, scheduler=None, threads=1)

        def preview(*choice, memory=4096 * MIB, **named):
            planes = choose_planes(
                spec,
                format,
                lambda: Sources(UnconfinedResolver()).open(spec.inputs.source),
                lambda group: Sources(UnconfinedResolver()).open(target, group),
                Sources(UnconfinedResolver()).open_grid,
                PreviewChoice(*choice, **named),
            )
            return draw(planes, memory)

        return preview

    return run


def assert_shows(picture, values):
    """Each pixel has the colour that the bar gives its value."""
    image, bar = pixels(picture.image).astype(int), pixels(picture.bar.image)[0].astype(int)
    values = np.asarray(values, float)
    valid = ~np.isnan(values)
    np.testing.assert_array_equal(image[..., 3] == 255, valid)
    share = (values[valid] - picture.bar.low) / (picture.bar.high - picture.bar.low)
    np.testing.assert_allclose(image[valid], bar[(share * 255).round().astype(int)], atol=2)


def on_map(**coords):
    return xr.Dataset({"v": (("y", "x"), MAP)}, coords)


def regular():
    return on_map(y=LAT, x=LON).rename(y="lat", x="lon")


def curvilinear():
    lon, lat = np.meshgrid((LON + 180) % 360 - 180, LAT)
    return on_map(lat=(("y", "x"), lat), lon=(("y", "x"), lon))


def rotated():
    stored = xr.Dataset({"v": (("y", "x"), MAP.T[::-1])})
    return stored.rio.write_crs(32618).rio.write_transform(Affine(1, -10, 500, -10, -1, 900))


BACK = slice(None, None, -1)
STORAGES = {
    "north first": regular,
    "south first": lambda: regular().isel(lat=BACK),
    "east first": lambda: regular().isel(lon=BACK),
    "longitude first": lambda: regular().isel(lat=BACK).transpose(),
    "across the date line": lambda: regular().assign_coords(lon=(LON + 180) % 360 - 180),
    "in metres": lambda: on_map(y=("y", LAT, {"units": "m"}), x=LON).isel(y=BACK),
    "curvilinear": lambda: curvilinear().isel(y=BACK, x=BACK),
    "curvilinear and turned": lambda: curvilinear().rename(y="i", x="j").isel(j=BACK),
    "rotated": rotated,
    "beside the dimensions": lambda: on_map(lat=("y", LAT), lon=("x", LON)).isel(y=BACK, x=BACK),
    "in capitals": lambda: on_map(y=LAT, x=LON).rename(y="Y", x="X").isel(Y=BACK),
    "about a rotated pole": lambda: (
        on_map(y=("y", LAT, {"units": "degrees"}), x=LON).rename(y="rlat", x="rlon").isel(rlat=BACK)
    ),
    "without units": lambda: on_map(y=LAT, x=LON).isel(y=BACK),
    "curvilinear and numbered": lambda: curvilinear().assign_coords(y=range(4), x=range(6)),
    "in numbered rows": lambda: on_map(y=range(4), x=range(6)).rename(y="row", x="col"),
    "an image": lambda: on_map(y=("y", np.arange(4.0), {"units": "micrometer"})),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_north_is_up_and_east_is_right(run, tmp_path, storage):
    preview = run(STORAGES[storage](), window=2)
    assert_shows(preview().source, MAP)
    assert_shows(preview().result, POOLED)
    assert (preview().source.shape, preview().result.shape) == ((4, 6), (2, 3))
    (tmp_path / "source.nc").unlink()
    assert_shows(preview().result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "geotiff", "npy"])
@pytest.mark.parametrize("name", ["cells.ome.tif", "plain.tif", "array.npy"])
def test_an_image_keeps_its_first_row_on_top(run, tmp_path, name, format):
    (np.save if name.endswith(".npy") else tifffile.imwrite)(tmp_path / name, MAP)
    preview = run(tmp_path / name, format=format, window=2)()
    assert_shows(preview.source, MAP)
    assert_shows(preview.result, POOLED)


def test_a_result_is_turned_by_its_own_coordinates(run, tmp_path):
    preview = run(regular(), window=2)
    regular().isel(lat=BACK, lon=BACK).to_netcdf(tmp_path / "source.nc")
    assert_shows(preview().source, MAP)
    assert_shows(preview().result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "geotiff", "ome-zarr", "npy"])
@pytest.mark.parametrize("storage", ["north first", "south first", "longitude first"])
def test_north_is_up_in_each_format(run, storage, format):
    how = {"process": "pyramid", "levels": 2} if format == "ome-zarr" else {"window": 2}
    preview = run(STORAGES[storage](), format=format, **how)()
    assert_shows(preview.source, MAP)
    assert_shows(preview.result, POOLED)


@pytest.mark.parametrize("storage", ["north first", "south first", "east first"])
def test_north_is_up_at_a_resolution(run, storage):
    preview = run(STORAGES[storage](), resolution=(20, 2), align="source")()
    assert_shows(preview.result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_each_format_shows_the_chosen_variable_and_slice(run, format):
    sea = ocean().assign(deep=xr.concat([ocean(seed=n).sst for n in (1, 2)], "depth"))
    sea = sea.transpose("lon", "depth", "lat", "time").assign_coords(depth=[5.0, 7.5])
    preview = run(sea, format=format, window=2, variables=["deep", "sst"])("deep", [1, 2])
    plane = sea.deep.isel(depth=1, time=2).transpose("lat", "lon")
    assert_shows(preview.source, plane[::-1])
    assert_shows(preview.result, plane.coarsen(lat=2, lon=2).mean()[::-1])
    assert [(one.dim, one.label) for one in preview.slice] == [
        ("depth", "7.5"),
        ("time", "2020-01-03"),
    ]
    assert preview.shared_scale
    assert preview.source.bar == preview.result.bar


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_packed_values_are_unpacked(run, format):
    sea = ocean(times=1)
    sea.sst.encoding = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 9, "_FillValue": -1e4}
    preview = run(sea, format=format, window=2, reduction="max")()
    assert_shows(preview.result, sea.sst[0].coarsen(lat=2, lon=2).max()[::-1])
    assert preview.result.bar.high == pytest.approx(sea.sst.max().item(), abs=0.01)
    assert preview.result.units == "degC"


def test_the_job_s_nodata_is_missing_and_a_sum_has_its_own_scale(run):
    preview = run(on_map().astype("int16"), window=2, reduction="sum", nodata=23)()
    values = np.where(MAP == 23, np.nan, MAP)
    assert_shows(preview.source, values)
    assert_shows(preview.result, np.nansum(values.reshape(2, 2, 3, 2), (1, 3)))
    assert (preview.shared_scale, preview.source.bar.high) == (False, 22)


def test_a_gradient_s_scale_is_even_about_zero(run, tmp_path):
    grad = np.array([[-4.0, 0, 8], [4, 4, 4]])
    xr.Dataset({"v": (("y", "x"), grad)}).to_netcdf(tmp_path / "grad.nc")
    preview = run(on_map(), "backward", window=2, grad=str(tmp_path / "grad.nc"))()
    assert (preview.result.bar.low, preview.result.bar.high) == (-2, 2)
    assert_shows(preview.result, np.kron(grad, np.ones((2, 2))) / 4)


@pytest.mark.parametrize("format", ["zarr", "ome-zarr", "geotiff"])
def test_each_level_of_a_pyramid(run, format):
    sea = ocean(rows=16, columns=32)
    preview = run(sea, "pyramid", format, levels=3)
    assert (preview().level, preview().levels) == (2, 3)
    for level in range(3):
        expected = sea.sst[1].coarsen(lat=2**level, lon=2**level).mean()[::-1]
        shown = preview(indexes=[1], level=level)
        assert_shows(shown.source, sea.sst[1, ::-1])
        assert_shows(shown.result, expected)
    with pytest.raises(PoolingError, match="has 3 levels"):
        preview(level=3)


@pytest.mark.parametrize("format", ["zarr", "ome-zarr"])
def test_a_level_of_a_volume_is_shown_beside_a_slice_of_its_window(run, format):
    volume = xr.DataArray(np.random.default_rng(0).random((9, 8, 8)), dims=["z", "y", "x"])
    factor = {"z": 2, "y": 2, "x": 2}
    preview = run(volume.to_dataset(name="cells"), "pyramid", format, levels=3, factor=factor)
    shown = preview(indexes=[2], level=2)
    assert (shown.notes, shown.slice[0].size, shown.source_slice[0].index) == ([], 3, 8)
    assert_shows(shown.source, volume[8])
    assert_shows(shown.result, volume[8].coarsen(y=4, x=4).mean())
    assert preview(level=0).slice[0].size == 9


def test_bad_choices_are_refused(run):
    preview = run(ocean(), window=2)
    for choice, message in [
        ({"variable": "lat"}, "Set variable to one of 'sst'"),
        ({"indexes": [3]}, "'time' has size 3"),
        ({"indexes": [0, 0]}, "at most one index"),
        ({"level": 0}, "Only a pyramid"),
    ]:
        with pytest.raises(PoolingError, match=message):
            preview(**choice)


def test_a_result_outlasts_its_source(run, tmp_path):
    preview = run(regular().isel(lat=BACK), window=2)
    ocean().to_netcdf(tmp_path / "source.nc")
    assert preview().notes == ["The source cannot be shown. It has changed since the job ran."]
    (tmp_path / "source.nc").unlink()
    assert preview().source is None
    assert_shows(preview().result, POOLED)


@pytest.mark.parametrize("format", ["zarr", "netcdf", "geotiff"])
def test_the_slice_is_the_result_s_and_the_source_is_from_inside_its_window(run, format):
    sea = ocean(times=12)
    subset = {"select": {"time": "2020-01-04.."}, "bbox": [0, 0, 180, 90]}
    preview = run(sea, format=format, window="3D", then={"window": 2}, **subset)(indexes=[1])
    part = sea.sst.sel(lat=slice(0, 90), lon=slice(0, 180))
    assert [(one.size, one.label) for one in preview.slice] == [(3, "2020-01-07")]
    assert [one.label for one in preview.source_slice] == ["2020-01-08"]
    assert_shows(preview.source, part[7, ::-1])
    assert_shows(preview.result, part[6:9].mean("time").coarsen(lat=2, lon=2).mean()[::-1])
    assert (preview.notes, preview.shared_scale) == ([], True)


@pytest.mark.parametrize(
    ("inputs", "index", "day"),
    [
        ({"window": {"time": "all"}}, 0, 6),
        ({"window": {"time": 7}, "stride": 1, "padding": {"time": [6, 0]}}, 0, 0),
        ({"window": {"time": 2}, "dilation": 3, "padding": {"time": 2}}, 0, 1),
        ({"window": [2, 2, 2], "then": {"window": {"time": 3}}}, 1, 9),
    ],
)
def test_the_source_s_step_for_each_kind_of_window(run, inputs, index, day):
    preview = run(ocean(times=12), **inputs)(indexes=[index])
    assert_shows(preview.source, ocean(times=12).sst[day, ::-1])


def test_an_empty_period_has_no_source(run):
    preview = run(ocean().isel(time=[0, 2]), window="1D")(indexes=[1])
    assert (preview.source, preview.result.bar) == (None, None)
    assert preview.notes == ["The source has no cell in this window."]


def assert_plots(plot, values):
    np.testing.assert_allclose(np.array(plot.values, float), values, rtol=1e-5)


@pytest.mark.parametrize("format", ["zarr", "npy"])
def test_means_of_whole_maps_are_a_line_through_time(run, format):
    preview = run(ocean(), format=format, window="all")(indexes=[1])
    assert_shows(preview.source, ocean().sst[1, ::-1])
    assert_plots(preview.result, ocean().sst.mean(["lat", "lon"]))
    assert (preview.result.axis, preview.result.mark) == ("time", preview.result.positions[1])
    assert (preview.notes, preview.shared_scale) == ([], False)


def test_a_zonal_mean_is_a_line_along_latitude(run):
    plot = run(ocean(), window=(1, 36))(indexes=[2]).result
    assert_plots(plot, ocean().sst[2].mean("lon"))
    assert (plot.axis, plot.ticks, plot.units, plot.mark) == ("lat", [], "degC", None)
    np.testing.assert_allclose(plot.positions, ocean().lat)


def test_a_series_and_its_source_are_lines_with_gaps(run, tmp_path):
    rain = xr.Dataset({"rain": ("time", [1, 3, np.nan, np.nan, np.inf, 2])}, ocean(6).time.coords)
    preview = run(rain, window="2D", reduction="min")
    assert preview().source.values == [1, 3, None, None, None, 2]
    assert preview().shared_scale
    (tmp_path / "source.nc").unlink()
    assert preview().result.values == [1, None, 2]
    assert [date for _, date in preview().result.ticks] == [f"2020-01-0{n}" for n in (1, 3, 5)]


def test_a_line_never_doubles_back(run):
    across = regular().assign_coords(lon=(LON + 180) % 360 - 180)
    plot = run(across, window=(4, 1))().result
    assert_plots(plot, MAP.mean(0))
    assert plot.positions == sorted(plot.positions)


def test_a_long_series_is_thinned_or_cut(run):
    long = xr.Dataset({"v": ("step", np.arange(3.0 * POINTS))})
    long.v.encoding = {"chunksizes": (POINTS,)}
    preview = run(long, window={"step": 8})
    plot = preview().source
    assert (plot.values[:2], plot.positions[:2], plot.thinned) == ([1, 4], [1, 4], True)
    long.v.encoding = {"chunksizes": (POINTS // 2,)}
    plot = run(long, window={"step": 8}, overwrite=True)(memory=MIB // 8).source
    assert (plot.cells, plot.size) == ((POINTS // 2, 5 * POINTS // 2), 3 * POINTS)


def test_one_cell_has_a_note(run):
    preview = run(regular(), window="all")()
    assert (preview.result.shape, preview.source.shape) == ((1, 1), (4, 6))
    assert "is one cell" in preview.notes[0]


def test_a_gradient_through_steps_has_the_subset_s_slices(run, tmp_path):
    inputs = {"select": {"time": "2020-01-02.."}, "window": "MS", "then": {"window": 2}}
    run(ocean(), **inputs)
    grad = (tmp_path / "result.zarr").rename(tmp_path / "grad.zarr")
    preview = run(ocean(), "backward", grad=str(grad), **inputs)(indexes=[1])
    assert_shows(preview.source, ocean().sst[2, ::-1])
    assert (preview.result.shape, preview.source_slice) == ((20, 36), [])


def test_a_large_plane_shows_its_middle_and_a_large_chunk_nothing(run):
    sea = ocean(times=1, rows=640, columns=384)
    sea.sst.encoding = {"chunksizes": (1, 128, 128)}
    preview = run(sea, window=8)
    # Room for four chunks of 64 KiB.
    shown = preview(memory=MIB // 4)
    assert (shown.source.rows, shown.source.columns) == ((256, 512), (0, 256))
    assert_shows(shown.source, sea.sst[0, ::-1][256:512, :256])
    assert (shown.result.rows, shown.result.columns) == ((0, 80), (0, 48))
    shown = preview(memory=MIB // 8)
    assert shown.source is None
    assert "stored in chunks of 64.00 kiB" in shown.notes[0]
    assert shown.result is not None


def counted(shape, chunks, reads):
    """A plane of any size, whose cells hold their own place."""

    def read(box):
        reads.append(box)
        _, rows, columns = np.ogrid[box]
        return rows * 1e7 + columns

    variable = on_demand(read, ("t", "y", "x"), (50, *shape), np.dtype("f8"), {}, chunks)
    return Plane("v", variable, ("y", "x"), {"t": 7})


_SIDES = st.integers(1, 3000) | st.integers(1, 10**7)


@settings(max_examples=40)
@given(st.tuples(_SIDES, _SIDES), st.tuples(st.integers(1, 50), *[st.integers(1, 600)] * 2))
def test_the_decoded_bytes_are_bounded_whatever_the_size_and_chunks(shape, chunks):
    reads, budget = [], 20 * MIB
    plane = counted(shape, chunks, reads)
    if (part := affordable_part(plane, budget)) is None:
        assert np.prod(chunks) * 8 > budget
        return
    values = sample(plane, part)
    touched = sum(
        np.prod(
            [
                (s.stop - 1) // size - s.start // size + 1
                for s, size in zip(box, chunks, strict=True)
            ]
        )
        for box in reads
    )
    assert touched * max(np.prod(chunks) * 8, 2**15) <= budget
    assert max(values.shape) <= PIXELS
    for cells, places in zip(part, (values[:, 0] // 1e7, values[0] % 1e7), strict=True):
        assert cells.start <= places[0] <= places[-1] < cells.stop
        assert len(set(np.diff(places))) <= 1


@pytest.mark.parametrize("chunks", [None, (1, 512, 512), (1, 1, 100_000)])
def test_memory_stays_far_below_the_decoded_bytes(chunks):
    plane = replace(counted((100_000, 100_000), chunks, []), nodata=0)
    tracemalloc.start()
    try:
        sample(plane, affordable_part(plane, 256 * MIB))
        assert tracemalloc.get_traced_memory()[1] < 64 * MIB
    finally:
        tracemalloc.stop()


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


@pytest.mark.parametrize("attrs", [{}, {"standard_name": "area_type"}], ids=["bar", "classes"])
def test_the_largest_pictures_fit_what_the_smallest_usual_worker_has_to_spare(attrs):
    def read(box):
        return np.add(*np.ogrid[box]) % 1000.0

    variable = on_demand(read, ("y", "x"), (2048, 2048), np.dtype("f8"), attrs, (1024, 1024))
    figure = Map(Plane("v", variable, ("y", "x"), {}), None)
    preview = Preview(
        variable="v", variables=[], slice=[], level=None, levels=None, notes=[], shared_scale=True
    )
    tracemalloc.start()
    try:
        assert draw(Planes(preview, figure, figure, False), 64 * MIB).result.shape == (2048, 2048)
        assert tracemalloc.get_traced_memory()[1] < 64 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("format", ["zarr", "geotiff", "npy"])
def test_a_result_on_another_s_grid_has_north_up_too(run, tmp_path, format):
    like = xr.Dataset(coords={"latitude": [5.0, 25], "longitude": [177.5, 179.5, 181.5]})
    like.to_netcdf(path := tmp_path / "grid.nc")
    preview = run(regular(), format=format, like=str(path), reduction="max")
    assert_shows(preview().source, MAP)
    assert_shows(preview().result, MAP[1::2, 1::2])
    path.unlink()
    assert_shows(preview().result, MAP[1::2, 1::2][:: -1 if format == "npy" else 1])
    assert "grid.nc" in preview().notes[0]


def test_a_box_may_hold_cells_of_a_grid_and_none_of_the_source(run):
    preview = run(regular(), resolution=(2, 0.5), bbox=(177, 12, 178, 18))()
    assert (preview.source.shape, preview.result.shape, preview.notes) == ((4, 6), (3, 2), [])


def test_a_size_along_time_shows_the_middle_of_its_window(run):
    days = xr.concat([regular() + day for day in range(5)], "time")
    assert_shows(run(days, size={"time": 2})(indexes=[1]).source, MAP + 3)
