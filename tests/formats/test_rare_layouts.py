"""Files that are sound, but stored in ways that few writers choose."""

import ctypes

import h5py
import netCDF4
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from tests.formats.helpers import opened, pooled
from xpool import PoolingError

VALUES = np.arange(36, dtype="f4").reshape(6, 6)


@pytest.mark.parametrize("size", [512, 8192, 2**20])
@pytest.mark.parametrize("chunks", [None, (4, 4)])
def test_hdf5_after_a_user_block(tmp_path, size, chunks):
    with h5py.File(tmp_path / "in.h5", "w", userblock_size=size) as file:
        file.create_dataset("v", data=VALUES, chunks=chunks)
    assert_array_equal(opened(tmp_path / "in.h5").v, VALUES)


@pytest.mark.parametrize("add_filter", ["set_shuffle", "set_deflate", "set_fletcher32"])
def test_hdf5_whose_edge_chunks_are_not_filtered(tmp_path, add_filter):
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options.set_chunk((4, 4))
    getattr(options, add_filter)()
    # h5py has no call for H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(options.id), 2) == 0
    with h5py.File(tmp_path / "in.h5", "w", libver="latest") as file:
        file.create_dataset("v", data=VALUES, dcpl=options)
    assert_array_equal(opened(tmp_path / "in.h5").v, VALUES)


@pytest.mark.parametrize("group", ["", "inner"])
def test_nczarr(tmp_path, group):
    with netCDF4.Dataset(f"file://{tmp_path}/in.zarr#mode=nczarr,file", "w") as file:
        file.createDimension("lat", 6), file.createDimension("lon", 6)
        holder = file.createGroup(group) if group else file
        holder.createVariable("v", "f4", ("lat", "lon"))[:] = VALUES
    for suffix in (".nc", ".zarr"):
        result = pooled(tmp_path / "in.zarr", suffix, zarr_format=2)
        assert result.v.sizes == {"lat": 3, "lon": 3}
        assert not [
            key for key in (*result.attrs, *result.v.attrs) if key.lower().startswith("_nc")
        ]


@pytest.mark.parametrize(
    ("options", "name", "old", "new"),
    [
        ({"zarr_format": 2, "compressors": {"id": "zlib"}}, ".zarray", "zlib", "jpegxl"),
        ({}, "zarr.json", "zstd", "jpegxl"),
        ({"chunks": (3, 3), "shards": (6, 6)}, "zarr.json", "zstd", "jpegxl"),
    ],
)
def test_a_codec_that_is_not_installed_is_named(tmp_path, options, name, old, new):
    zarr.create_array(tmp_path / "in.zarr", data=VALUES, **options)
    metadata = tmp_path / "in.zarr" / name
    metadata.write_text(metadata.read_text().replace(old, new))
    with pytest.raises(PoolingError, match="needs the codec 'jpegxl', which is not installed"):
        opened(tmp_path / "in.zarr")
