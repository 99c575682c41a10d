"""The readers see in a file what the netCDF library sees."""

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.formats.helpers import opened
from tests.formats.test_real_files import FILES
from xpool import PoolingError

VALUES = np.arange(7000, dtype="int32").reshape(2, 50, 70)


def assert_as_in_library(path):
    dataset = opened(path)
    with netCDF4.Dataset(path) as root:
        root.set_auto_maskandscale(False)
        assert set(dataset.variables) == set(root.variables)
        assert_same_attributes(dataset.attrs, root)
        for name, theirs in root.variables.items():
            ours = dataset.variables[name]
            assert_same_attributes(ours.attrs, theirs)
            if theirs.dtype != "S1":
                assert ours.dims == theirs.dimensions
                assert_array_equal(ours.values, theirs[...])


def assert_same_attributes(ours, node):
    assert set(ours) - {"_FillValue", "flag_values", "flag_meanings"} <= set(node.ncattrs())
    for key in set(node.ncattrs()) - {"coordinates"}:
        assert repr(ours[key]) == repr(node.getncattr(key))


def create(path, format="NETCDF4"):
    root = netCDF4.Dataset(path, "w", format=format)
    for dim, size in {"t": None, "y": 50, "x": 70}.items():
        root.createDimension(dim, size)
    return root


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".nc")])
def test_real_files(test_data, name):
    assert_as_in_library(test_data / "data" / name)


@pytest.mark.parametrize(
    "format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
)
@pytest.mark.parametrize("record_variables", [1, 2])
def test_attributes_and_records(tmp_path, format, record_variables):
    with create(tmp_path / "in", format) as root:
        root.setncatts({"empty": "", "é": "ü", "one": np.int8(1), "two": [1.5, 2], "none": []})
        root.createDimension("odd", 3)
        for name in "ab"[:record_variables]:
            root.createVariable(name, "i2", ("t", "odd"))[:] = VALUES[0, :5, :3]
        root.createVariable("scalar", "f8")[...] = 2.5
    assert_as_in_library(tmp_path / "in")


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zlib", "fletcher32": True},
        {"compression": "zlib", "shuffle": False, "endian": "big"},
        {"compression": "zstd"},
        {"compression": "bzip2"},
        {"compression": "blosc_lz4"},
        {"compression": "szip"},
        {"fill_value": 5},
    ],
    ids=str,
)
def test_filters_and_unwritten_chunks(tmp_path, options):
    with create(tmp_path / "in") as root:
        for name in ("v", "short", "unwritten"):
            root.createVariable(name, "i4", ("t", "y", "x"), chunksizes=(1, 32, 32), **options)
        root["v"][:2, :30] = VALUES[:, :30]
        root["short"][0] = VALUES[0]
    assert_as_in_library(tmp_path / "in")


def test_names_and_types_that_hdf5_stores_in_its_own_way(tmp_path):
    with create(tmp_path / "in") as root:
        root.setncattr_string("words", ["a", "é"])
        root.createVariable("y", "i4", ("y", "x"))[:] = VALUES[0]
        root.createVariable("t", "i4", ("x",))[:] = VALUES[0, 0]
        root.createVariable("unwritten", "f4", ("y", "x"))
        kind = root.createEnumType("u1", "kind", {"sea": 0, "land": 1})
        root.createVariable("cover", kind, ("y", "x"), fill_value=0)[:] = VALUES[0] % 2
        root.createVariable("names", str, ("x",))[3] = "é"
    assert_as_in_library(tmp_path / "in")


def test_plain_hdf5(tmp_path):
    with h5py.File(tmp_path / "in", "w", userblock_size=512) as root:
        root["a"], root["b"], root["c"] = VALUES, VALUES[0, :, :50].astype(">f8"), VALUES[0, 0]
        root["a"].attrs.update(text="é", fixed=np.bytes_("ab"), number=3)
    assert_as_in_library(tmp_path / "in")


def test_a_filter_that_is_not_installed_is_named(tmp_path):
    with h5py.File(tmp_path / "in", "w") as root:
        root.create_dataset("v", data=VALUES, compression=511, allow_unknown_filter=True)
    with pytest.raises(PoolingError, match="filter 511"):
        opened(tmp_path / "in").load()


def test_links_inside_a_file(tmp_path):
    with h5py.File(tmp_path / "in", "w") as root:
        root.create_dataset("group/v", data=VALUES, compression="lzf")
        root["group/alias"], root["group/broken"] = h5py.SoftLink("v"), h5py.SoftLink("/gone")
        root["group/up"] = root["/"]
    dataset = opened(tmp_path / "in")
    assert_array_equal(dataset.to_dataarray(), [VALUES, VALUES])
