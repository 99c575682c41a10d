"""Every level of the library's pyramid against direct pooling."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import xpool
from tests.pyramids import check_levels, field, same_bits, weights_for
from xpool import PoolingError, pyramid
from xpool_kernels.reductions import REDUCTIONS

WEIGHTED = [name for name, one in REDUCTIONS.items() if one.takes_weights and not one.by_class]
SLOW = pytest.mark.slow


def check(source, reduction="mean", **options):
    options = {"levels": 7, "engine": "numpy"} | options
    tree = pyramid(source, reduction, **options)
    check_levels(tree, source, reduction, **options)
    return tree


@pytest.mark.parametrize("engine", ["numpy", pytest.param("numba", marks=SLOW)])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("reduction", [*(one for one in REDUCTIONS if one != "fractions"), "p90"])
def test_masked_data_of_odd_size(reduction, dtype, engine):
    check(field(dtype), reduction, engine=engine)


@pytest.mark.parametrize("engine", ["numpy", pytest.param("numba", marks=SLOW)])
@pytest.mark.parametrize("reduction", WEIGHTED)
def test_weights(reduction, engine):
    source = field("float64")
    check(source, reduction, weights=weights_for(source), engine=engine)


@pytest.mark.filterwarnings("ignore:Every cell")
@pytest.mark.parametrize(
    ("dtype", "reduction", "options"),
    [
        ("float32", "mean", {"skipna": False}),
        ("float32", "mean", {"weights": "area", "factor": 3, "levels": 5}),
        ("float32", "sum", {"min_count": 70}),
        ("float32", "min", {"nodata": 0, "factor": 10, "levels": 3}),
        ("float32", "mean", {"dtype": "int8", "nodata": -1}),
        ("float16", "max", {"dtype": "float32"}),
        ("complex64", "mean", {}),
        (">f8", "max", {"skipna": False}),
        ("int16", "max", {"min_count": 70}),
        ("int16", "sum", {"dtype": "int32"}),
        ("int16", "mean", {"dtype": "float32"}),
        ("uint64", "mean", {"skipna": False}),
    ],
)
def test_options(dtype, reduction, options):
    check(field(dtype), reduction, **options)


@pytest.mark.parametrize("reduction", ["mean", "max", "sum"])
def test_bools(reduction):
    check((field() > 7).rename("v"), reduction)


@pytest.mark.parametrize(
    ("dtype", "reduction", "options"),
    [
        ("uint8", "mode", {}),
        ("int16", "median", {"skipna": False}),
        (">f4", "median", {"nodata": 0}),
        ("float16", "mode", {"dtype": "float32"}),
    ],
)
def test_ranks_of_large_windows(dtype, reduction, options):
    source = field(dtype, (2, 71, 131)).transpose("lon", "lat", "time")
    check(source, reduction, factor=65, levels=2, **options)


def test_a_window_far_larger_than_the_source():
    assert pyramid(field(), "count", factor=10**9, levels=2)["1/v"].sum() == field().count()


def test_any_order_of_dimensions():
    check(field().transpose("lon", "time", "lat"), weights="area")


@pytest.mark.parametrize("reduction", ["sum", "mean", "var", "max", "rms"])
def test_infinities_are_values(reduction):
    source = field("float64")
    source[0, 20, 20], source[0, 30, 30], source[1, 20, 20] = np.inf, -np.inf, -np.inf
    check(source, reduction)


def test_integer_sums_are_exact_and_overflow_is_an_error():
    source = xr.DataArray(np.full((9, 20), 2**55 + 1), dims=("y", "x"), name="v")
    assert check(source, "sum", levels=6)["5/v"].item() == 180 * (2**55 + 1)
    with pytest.raises(PoolingError, match=r"'v'.*overflows int64"):
        pyramid(source * 2, "sum", levels=6, engine="numpy")


def test_a_spread_loses_nothing_to_a_large_mean():
    check(field("float64") + 1e12, "var")
    equal = pyramid(field("float64") * 0 + 0.1, "std", levels=7, engine="numpy")
    assert [level["v"].max().item() for level in equal.children.values()] == [0] * 7


@settings(max_examples=8)
@given(
    reduction=st.sampled_from(["mean", "sum", "std", "mode"]),
    chunks=st.tuples(st.integers(1, 2), st.integers(9, 37), st.integers(9, 45)),
    factor=st.sampled_from([2, 3]),
)
@pytest.mark.parametrize("engine", ["numpy", pytest.param("numba", marks=SLOW)])
def test_chunking_never_shows(reduction, chunks, factor, engine):
    source = field("float64")
    weights = None if reduction == "mode" else weights_for(source)
    options = {"levels": 5, "factor": factor, "weights": weights, "engine": engine}
    lazy = pyramid(source.chunk(dict(zip(source.dims, chunks, strict=True))), reduction, **options)
    same_bits(lazy.compute(scheduler="synchronous"), pyramid(source, reduction, **options))


@pytest.mark.parametrize("reduction", ["mean", "median"])
def test_dask_input_is_read_late_and_once(reduction):
    source, reads = field("int16").assign_attrs(scale_factor=0.5), []

    def read(block):
        reads.append(block.shape)
        return block

    chunks = da.from_array(source.data, (1, 20, 20)).map_blocks(read, meta=source.data[:0])
    tree = pyramid(source.copy(data=chunks), reduction, levels=6, engine="numpy")
    assert not reads
    tree.compute(scheduler="synchronous")
    assert len(reads) == chunks.npartitions


def test_labels_are_those_of_pool(test_data):
    source = xr.open_dataset(test_data / "data/tos_O1_2001-2002.nc").isel(time=[0])
    level = pyramid(source, levels=5, engine="numpy")["4"].to_dataset()
    direct = xpool.pool(source, window=16, ceil_mode=True, engine="numpy")
    xr.testing.assert_allclose(level, direct)
    assert {name: one.attrs for name, one in level.variables.items()} == {
        name: one.attrs for name, one in direct.variables.items()
    }
    assert level.history.endswith("xpool.pyramid(engine='numpy', reduction='auto', levels=5)")


def test_only_unpacked_integers_keep_their_type():
    counts = field("uint8")
    source = xr.Dataset({"a": counts, "b": counts.assign_attrs(scale_factor=np.float32(2))})
    source = source.assign(c=counts, d=counts)
    level = pyramid(source, {"c": "median", "d": "std", "*": "mean"}, levels=2, engine="numpy")["1"]
    assert [str(level[name].dtype) for name in "abcd"] == ["uint8", "float32", "uint8", "float32"]


@pytest.mark.parametrize(
    ("shape", "factor", "count"),
    [((256, 3), 2, 1), ((3, 257), 2, 2), ((1025, 1), 2, 4), ((769, 9), 3, 3)],
)
def test_levels_go_on_until_one_fits(shape, factor, count):
    tree = pyramid(xr.DataArray(np.zeros(shape)), factor=factor, engine="numpy")
    assert len(tree.children) == count
    assert max(tree[f"{count - 1}/data"].shape) <= 256


def test_a_crs_that_cannot_be_read_is_only_carried_over(tmp_path):
    source = field().assign_coords(crs=xr.Variable((), 0, {"crs_wkt": "unknown"}))
    tree = pyramid(source.assign_attrs(grid_mapping="crs"), levels=2, engine="numpy")
    assert tree.attrs["spatial:shape"] == [37, 45]
    tree["1"].to_dataset().to_netcdf(tmp_path / "level.nc")
    assert xr.load_dataset(tmp_path / "level.nc").crs.crs_wkt == "unknown"


def test_an_rms_keeps_its_units_and_names_its_method():
    source = field().assign_attrs(units="m s-1")
    for level in pyramid(-source, "rms", levels=5, engine="numpy").children.values():
        assert level["v"].min() >= 0
    level = pyramid(source, "rms", levels=5, engine="numpy")["4/v"]
    assert (level.units, level.cell_methods) == ("m s-1", "lat: lon: root_mean_square")


def test_level_0_is_a_copy():
    source = field()
    assert not np.shares_memory(pyramid(source)["0/v"].data, source.data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": 8}, "level 6 of 37x45 cells is already one cell. Ask for at most 7"),
        ({"levels": 0}, "levels"),
        ({"factor": 1}, "factor"),
        ({"factor": 2.5}, "factor"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PoolingError, match=message):
        pyramid(field(), **options)


def test_min_count_blanks_no_level():
    source = field()
    levels = pyramid(source, levels=3, min_count=5, engine="numpy")
    xr.testing.assert_equal(levels["0/v"], source)
    xr.testing.assert_equal(
        levels["1/v"], xpool.pool(source, window=2, ceil_mode=True, min_count=4, engine="numpy")
    )
    with pytest.raises(PoolingError, match="coarsest level has only 16 cells"):
        pyramid(source, levels=3, min_count=17)


def test_a_mean_of_classes_is_obeyed_with_a_warning():
    with pytest.warns(UserWarning, match="Use reduction 'mode' or 'auto' for 'v'"):
        pyramid(field("uint8").assign_attrs(flag_values=[1, 2]), "mean", engine="numpy")
