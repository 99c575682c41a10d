"""Each codec reads a sound chunk, and takes no memory for one that inflates past its shape."""

import json
import struct
import tracemalloc
import zipfile
import zlib

import h5py
import msgpack
import numcodecs
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from tests.formats.helpers import opened
from xpool import PoolingError

MIB = 2**20
VALUES = np.arange(64, dtype="f4").reshape(8, 8)
HUGE = np.zeros((2048, 4096), "f4")
BOMB = zlib.compress(HUGE)
BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def read(path):
    return next(iter(opened(path).data_vars.values())).to_numpy()


def assert_refused(path, message="inflates to more than"):
    tracemalloc.start()
    try:
        with pytest.raises((PoolingError, ValueError), match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < HUGE.nbytes / 2
    finally:
        tracemalloc.stop()


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("name", ["lzma", "zfpy", "pcodec"])
def test_a_rare_codec_of_zarr_2(tmp_path, name):
    if name in ("zfpy", "pcodec"):
        pytest.importorskip(name)
    codec = numcodecs.get_codec({"id": name})
    zarr.create_array(tmp_path, data=VALUES, zarr_format=2, compressors=codec)
    assert_array_equal(read(tmp_path), VALUES)
    (tmp_path / "0.0").write_bytes(codec.encode(HUGE))
    assert_refused(tmp_path)


def test_a_list_that_repeats_one_cell(tmp_path):
    zarr.create_array(tmp_path, shape=(8, 8), dtype=str, zarr_format=2)
    edit(tmp_path / ".zarray", compressor={"id": "msgpack2"})
    (tmp_path / "0.0").write_bytes(msgpack.packb([0, "<f4", HUGE.shape]))
    assert_refused(tmp_path, "for Python objects")


@pytest.mark.parametrize(
    "filters",
    [
        [{"id": "packbits"}] * 6,
        [{"id": "astype", "encode_dtype": "u1", "decode_dtype": "S200000"}],
        [{"id": "categorize", "labels": ["a"], "dtype": "U50000"}],
        [{"id": "delta", "astype": "u1", "dtype": "f8"}] * 6,
    ],
)
def test_filters_of_zarr_2_that_widen(tmp_path, filters):
    zarr.create_array(tmp_path, data=VALUES, zarr_format=2, compressors=None)
    edit(tmp_path / ".zarray", filters=filters)
    assert_refused(tmp_path)


def shard(*codecs):
    index = [BYTES, {"name": "crc32c"}]
    settings = {"chunk_shape": [8, 8], "codecs": list(codecs), "index_codecs": index}
    return {"name": "sharding_indexed", "configuration": settings}


def as_shard(data):
    return data + bytes(numcodecs.CRC32C(location="end").encode(struct.pack("<QQ", 0, len(data))))


def rare(name, **settings):
    return {"name": f"numcodecs.{name}", "configuration": settings}


def zarr_3(path, codecs, values=VALUES):
    zarr.create_array(path, shape=values.shape, dtype=values.dtype)
    edit(path / "zarr.json", codecs=codecs)
    zarr.open_array(path)[...] = values
    assert_array_equal(read(path), values)
    return path / "c/0/0"


TURNED = {"name": "transpose", "configuration": {"order": [1, 0]}}


@pytest.mark.parametrize(
    ("codecs", "stored"),
    [
        ([rare("delta", dtype="f4"), BYTES, rare("zlib")], BOMB),
        ([shard(shard(BYTES, rare("zlib")))], as_shard(as_shard(BOMB))),
        ([TURNED, shard(BYTES, rare("zlib"))], as_shard(BOMB)),
        ([shard(BYTES, rare("zlib")), rare("zlib")], zlib.compress(as_shard(BOMB))),
    ],
    ids=["filtered", "shards in shards", "transposed shards", "compressed shards"],
)
def test_codecs_that_are_left_to_zarr(tmp_path, codecs, stored):
    zarr_3(tmp_path, codecs).write_bytes(stored)
    assert_refused(tmp_path)


@pytest.mark.parametrize("name", ["zfpy", "pcodec"])
def test_a_serializer_of_zarr_3(tmp_path, name):
    pytest.importorskip(name)
    zarr_3(tmp_path, [rare(name)]).write_bytes(numcodecs.get_codec({"id": name}).encode(HUGE))
    assert_refused(tmp_path)


def test_countless_strings_in_nested_shards(tmp_path):
    text = {"name": "vlen-utf8", "configuration": {}}
    chunk = zarr_3(tmp_path, [shard(shard(text))], VALUES.astype("U4").astype("T"))
    chunk.write_bytes(as_shard(as_shard(struct.pack("<I", 10**8))))
    assert_refused(tmp_path)


def test_a_filter_of_zarr_3_that_widens(tmp_path):
    zarr_3(tmp_path, [rare("astype", encode_dtype="u1", decode_dtype="f4"), BYTES])
    wide = rare("astype", encode_dtype="u1", decode_dtype="S1000000")
    edit(tmp_path / "zarr.json", codecs=[wide, BYTES])
    assert_refused(tmp_path)


def lzf_of_zeros():
    return b"\0\0" + b"\xe0\xff\0" * 300


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"compression": "gzip"}, zlib.compress(bytes(MIB))),
        ({"compression": "gzip"}, zlib.compress(bytes(100 * MIB))),
        ({"compression": "gzip", "chunks": (5, 5)}, zlib.compress(bytes(70000)).ljust(100)),
        ({"compression": "gzip", "scaleoffset": 2}, BOMB),
        ({"compression": "gzip", "dtype": h5py.string_dtype()}, BOMB),
        ({"compression": "lzf", "shuffle": True}, lzf_of_zeros()),
        ({"compression": "szip"}, struct.pack("<I", 2**30) + bytes(99)),
    ],
    ids=["deflate", "long", "edge", "scale and offset", "text", "lzf", "szip"],
)
def test_hdf5(tmp_path, options, stored):
    values = VALUES.astype(str).astype(object) if "dtype" in options else VALUES // 4
    with h5py.File(path := tmp_path / "in.h5", "w") as file:
        chunk = file.create_dataset("v", data=values, **{"chunks": (8, 8)} | options).chunks
    assert_array_equal(read(path), values)
    with h5py.File(path, "r+") as file:
        file["v"].id.write_direct_chunk([7 // side * side for side in chunk], stored)
    assert_refused(path)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f8"])
def test_lzf_is_read_as_h5py_reads_it(tmp_path, dtype):
    values = np.random.default_rng(0).geometric(0.4, (300, 70)).repeat(9, 1).astype(dtype)
    values[100:200] = 0
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=(128, 128), compression="lzf")
    assert_array_equal(read(tmp_path / "in.h5"), values)


def test_a_zip_entry_that_understates_its_size(tmp_path):
    zarr.create_array(tmp_path / "in", data=VALUES, compressors=None)
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "in/zarr.json", "zarr.json")
        archive.writestr("c/0/0", HUGE.tobytes())
        archive.getinfo("c/0/0").file_size = VALUES.nbytes
    with pytest.raises(zipfile.BadZipFile):
        read(tmp_path / "in.zip")
