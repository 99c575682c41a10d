"""Any box of any layout reads as it was written, from a disk and from S3."""

from concurrent.futures import ThreadPoolExecutor

import numcodecs
import numpy as np
import psutil
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, ZstdCodec
from zarr.codecs import TransposeCodec as Transpose
from zarr.codecs import numcodecs as wrapped

from tests.formats.helpers import assert_same_bits, opened, upload, write_tiff
from tests.formats.layouts import LAYOUTS, noise
from tests.formats.test_real_files import FILES
from xpool import PoolingError

VALUES = noise(3, 150, 170)
BOXES = [np.s_[:], np.s_[1:, 31:130, 64:97], np.s_[2, 149, 169], np.s_[:1, 32:64, :32]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_boxes_are_read_and_no_file_stays_open(tmp_path, layout):
    variable = opened(LAYOUTS[layout](tmp_path / "in", VALUES, 32))["data"]
    for box in BOXES:
        assert_array_equal(variable[box].values, VALUES[box], strict=True)
    assert not [one for one in psutil.Process().open_files() if str(tmp_path) in one.path]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_s3_gives_what_a_disk_gives(tmp_path, s3, layout):
    path = LAYOUTS[layout](tmp_path / "é [1] #2 50%+", VALUES, 64)
    dataset = opened(upload(path, s3))
    assert_array_equal(dataset["data"][BOXES[1]], VALUES[BOXES[1]])
    assert_same_bits(dataset, opened(path))


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_real_files_on_s3(test_data, s3, name):
    path = test_data / "data" / name
    assert_same_bits(opened(upload(path, s3)).load(), opened(path).load())


@pytest.mark.parametrize(
    ("layout", "encoding"),
    [
        ("shards", {"preferred_chunks": {"band": 1, "y": 32, "x": 32}}),
        ("netcdf4", {"preferred_chunks": {"band": 1, "y": 32, "x": 32}}),
        ("tiles", {"preferred_chunks": {"band": 1, "y": 32, "x": 32}}),
        ("pixel tiles", {"preferred_chunks": {"band": 3, "y": 32, "x": 32}}),
        ("strips", {"preferred_chunks": {"band": 1, "y": 12, "x": 170}}),
        ("contiguous netcdf4", {}),
        ("netcdf3", {}),
        ("npy", {}),
        ("fortran npy", {"stored_order": ("x", "y", "channel")}),
    ],
)
def test_the_unit_of_decoding_is_told(tmp_path, layout, encoding):
    told = opened(LAYOUTS[layout](tmp_path / "in", VALUES, 32))["data"].encoding
    assert {
        key: told[key] for key in told.keys() & {"preferred_chunks", "stored_order"}
    } == encoding


def test_one_large_strip_is_one_unit(tmp_path):
    path = write_tiff(tmp_path / "in", np.ones((1, 3000, 9), "u1"), compress="lzw", blockysize=3000)
    assert opened(path)["data"].encoding["preferred_chunks"]["y"] == 3000


def shard(*codecs, chunk=(1, 2, 3), **options):
    return ShardingCodec(chunk_shape=chunk, codecs=codecs or [BytesCodec()], **options)


CODECS = {
    "none": {"compressors": None},
    "checked": {"compressors": [GzipCodec(), Crc32cCodec()]},
    "twice": {"compressors": [BloscCodec(), ZstdCodec(checksum=True)]},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "transposed": {"filters": [Transpose(order=(2, 0, 1)), Transpose(order=(0, 2, 1))]},
    "numcodecs": {"compressors": [wrapped.Shuffle(elementsize=4), wrapped.LZ4()]},
    "delta": {"filters": [wrapped.Delta(dtype="int32")]},
    "index first": {"serializer": shard(index_location="start"), "compressors": None},
    "bare index": {"serializer": shard(index_codecs=[BytesCodec()]), "compressors": None},
    "shards in shards": {"serializer": shard(shard(chunk=(1, 1, 3))), "compressors": None},
    "compressed shards": {"serializer": shard()},
    "2 fortran": {"order": "F", "compressors": numcodecs.Blosc()},
    "2 big-endian": {"dtype": ">i4", "compressors": numcodecs.Zlib()},
    "2 no fill": {"fill_value": None, "compressors": numcodecs.BZ2()},
    "2 nested": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "2 delta": {"filters": [numcodecs.Delta("i4")], "compressors": numcodecs.LZMA()},
    "2 widened": {"filters": [numcodecs.AsType("f8", "i4"), numcodecs.Shuffle(8)]},
    "text": {"dtype": str, "fill_value": "?"},
    "sharded text": {"dtype": str, "fill_value": "?", "shards": (2, 8, 6)},
    "2 text": {"dtype": str, "fill_value": "?", "order": "F"},
    "2 fixed text": {"dtype": "U3", "fill_value": "?"},
    "2 dates": {"dtype": "M8[s]", "fill_value": None},
}


@pytest.mark.parametrize("name", CODECS)
def test_zarr_codecs_and_unwritten_chunks_read_as_in_zarr(tmp_path, name):
    options = {"dtype": "int32", "fill_value": 7, "zarr_format": 2 if name[0] == "2" else 3}
    array = zarr.create_array(
        tmp_path, shape=(3, 9, 11), chunks=(2, 4, 6), **options | CODECS[name]
    )
    array[:2, :6] = np.arange(132).reshape(2, 6, 11).astype(array.dtype)
    variable = opened(tmp_path)["data"]
    for box in (np.s_[:], np.s_[1:, 3:, 5:7], np.s_[:2, :4, :6]):
        assert variable[box].values.tolist() == array[box].tolist()


@pytest.mark.parametrize("name", ["none", "checked", "twice", "numcodecs", "2 fortran", "2 nested"])
@pytest.mark.parametrize("kept", [0, 10, -9])
def test_a_short_chunk_is_an_error(tmp_path, name, kept):
    version = 2 if name[0] == "2" else 3
    array = zarr.create_array(tmp_path, data=VALUES, zarr_format=version, **CODECS[name])
    chunk = tmp_path / array.metadata.encode_chunk_key((0, 0, 0))
    chunk.write_bytes(chunk.read_bytes()[:kept])
    with pytest.raises((ValueError, EOFError, RuntimeError)):
        opened(tmp_path).load()


@pytest.mark.parametrize("version", [2, 3])
def test_a_pyramid_opens_as_its_first_level(tmp_path, version):
    levels = {str(n): xr.Dataset({"v": (("y", "x"), VALUES[0, :: 2**n])}) for n in (0, 1)}
    root = xr.Dataset(attrs={"multiscales": {"layout": [{"asset": "0"}, {"asset": "1"}]}})
    xr.DataTree.from_dict({"/": root, **levels}).to_zarr(tmp_path / "in", zarr_format=version)
    assert opened(tmp_path / "in").v.shape == (150, 170)
    assert opened(tmp_path / "in", "1").v.shape == (75, 170)


def test_a_missing_place_on_s3(s3):
    with pytest.raises(PoolingError, match="is not there"):
        opened(s3 / "gone.nc")


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["zarr3", "deflated shards", "netcdf4", "netcdf3", "tiles"])
def test_many_threads_open_and_read_at_once(tmp_path, s3, layout):
    path = LAYOUTS[layout](tmp_path / "in", VALUES, 64)
    places = [path] * 9 + [upload(path, s3)]
    with ThreadPoolExecutor(8) as pool:
        for values in pool.map(lambda place: opened(place)["data"].values, places * 20):
            assert_array_equal(values, VALUES)
