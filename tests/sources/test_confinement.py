"""A source makes the service read nothing outside its roots, run no code, and fill no memory."""

import json
import pickle
import shutil
import struct
import tracemalloc
import zipfile

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from tests.formats.helpers import UTM, opened, write_tiff, zipped
from tests.formats.layouts import DIMS, LAYOUTS, noise
from xpool import PoolingError
from xpool.errors import NotAllowedError, TooLargeError
from xpool.storage.paths import DataRoots

VALUES = noise(2, 8, 8)
MIB = 2**20


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data/state").mkdir(parents=True)
    return tmp_path / "data"


@pytest.fixture
def bounds(root):
    return DataRoots((root,), private=(root / "state",))


def store(path, version=3, consolidated=False):
    xr.Dataset({"v": (DIMS, VALUES)}).to_zarr(path, zarr_format=version, consolidated=consolidated)
    return path


def move_behind_link(path, folder):
    path.symlink_to(path.rename(folder / "moved"))


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


LINKED = [(3, "v/c/0/0/0"), (3, "v/c"), (3, "v"), (3, "v/zarr.json"), (3, "zarr.json")]
LINKED += [(2, "v/0.0.0"), (2, "v/.zattrs")]


@pytest.mark.parametrize(("version", "key"), LINKED)
@pytest.mark.parametrize("folder", ["..", "state"])
def test_a_link_that_leaves_the_roots_is_refused(root, bounds, version, key, folder):
    move_behind_link(store(root / "in", version) / key, root / folder)
    with pytest.raises(NotAllowedError, match=r"outside the data roots|service's own"):
        opened(root / "in", bounds=bounds).load()
    assert_array_equal(opened(root / "in").v, VALUES)


@pytest.mark.parametrize(("version", "key"), LINKED)
def test_a_link_inside_the_roots_is_followed(root, bounds, version, key):
    move_behind_link(store(root / "in", version) / key, root)
    assert_array_equal(opened(root / "in", bounds=bounds).v, VALUES)


@pytest.mark.parametrize("layout", ["zarr3", "shards", "deflated zip", "netcdf4", "tiles", "npy"])
def test_a_link_made_after_planning_is_refused(root, bounds, layout):
    path = LAYOUTS[layout](root / "in", VALUES, 16 if layout == "tiles" else 4)
    dataset = opened(path, bounds=bounds)
    move_behind_link(path / "c/1" if path.is_dir() else path, root.parent)
    with pytest.raises(NotAllowedError):
        dataset.load()


@pytest.mark.parametrize("key", ["v/c/0/0/0", "v/c"])
def test_a_link_to_nothing_is_not_an_unwritten_chunk(root, key):
    move_behind_link(store(root / "in") / key, root)
    (root / "moved").rename(root / "elsewhere")
    with pytest.raises(PoolingError, match=f"'{key}' is a link to a file that is not there"):
        opened(root / "in").load()


@pytest.mark.parametrize("layout", ["zarr2", "zarr3", "shards"])
def test_a_store_that_vanishes_is_not_missing_data(root, layout):
    dataset = opened(LAYOUTS[layout](root / "in", VALUES, 4))
    shutil.rmtree(root / "in")
    with pytest.raises(FileNotFoundError):
        dataset.load()


@pytest.mark.parametrize(("path", "message"), [("../out/v", r"'\.\.'"), ("state/out/v", "own")])
def test_an_ome_path_stays_inside(root, bounds, path, message):
    store((root / path).parent.resolve())
    image = {"axes": list(DIMS), "datasets": [{"path": path}]}
    zarr.open_group(root, mode="a", attributes={"ome": {"multiscales": [image]}})
    with pytest.raises(NotAllowedError, match=message):
        opened(root, bounds=bounds)


@pytest.mark.parametrize(("version", "name"), [(2, ".zmetadata"), (3, "zarr.json")])
def test_consolidated_paths_stay_inside(root, version, name):
    path = store(root / "in", version, consolidated=True) / name
    path.write_text(path.read_text().replace('"v"', '"../v"').replace('"v/', '"../v/'))
    with pytest.raises(NotAllowedError, match=r"'\.\.'"):
        opened(root / "in")


@pytest.mark.parametrize("name", ["in.tif.aux.xml", "in.tif.msk", "in.tfw", "in.WLD", "in.RPB"])
def test_a_sidecar_outside_the_roots_is_refused(root, bounds, name):
    (root / name).symlink_to(write_tiff(root.parent / "other", VALUES))
    with pytest.raises(NotAllowedError, match=name):
        opened(write_tiff(root / "in.tif", VALUES), bounds=bounds)


def test_gdal_sees_no_other_file(root, bounds):
    path = write_tiff(root / "in.tif", VALUES, **UTM)
    (root / "in.tif.ovr").symlink_to(write_tiff(root.parent / "other", VALUES[:, :4, :4]))
    with rasterio.open(path) as raster:
        assert raster.overviews(1) == [2]
    with pytest.raises(PoolingError, match="no group '1'"):
        opened(path, "1", bounds)


OVERVIEWS = '<Metadata domain="OVERVIEWS"><MDI key="overview_file">other.tif</MDI></Metadata>'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.tif", b"<VRTDataset/>", "VRT"),
        ("in.tif", b'{"version": 1, "refs": {}}', "kerchunk"),
        ("in.tif", pickle.dumps(VALUES), "pickle"),
        ("in.tif.msk", b"<VRTDataset/>", "not a TIFF"),
        ("in.tif.aux.xml", f"<PAMDataset>{OVERVIEWS}</PAMDataset>".encode(), "names another file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pointers_and_pickles(root, name, content, message):
    write_tiff(root / "in.tif", VALUES)
    (root / name).write_bytes(content)
    with pytest.raises(PoolingError, match=message):
        opened(root / "in.tif")


def test_kerchunk_references_in_parquet(root):
    edit(store(root / "in", 2, True) / ".zmetadata", lambda one: one.update(record_size=9))
    with pytest.raises(PoolingError, match="kerchunk"):
        opened(root / "in")


@pytest.mark.parametrize("kind", ["external link", "external storage", "virtual dataset"])
def test_hdf5_that_reads_other_files(root, kind):
    other = str(LAYOUTS["contiguous netcdf4"](root / "other", VALUES, 4))
    with h5py.File(root / "in", "w") as file:
        if kind == "external link":
            file["z/link"] = h5py.ExternalLink(other, "/")
            file["v"] = h5py.SoftLink("/z/link/data")
        elif kind == "external storage":
            file.create_dataset("v", (8, 8), "u1", external=[(other, 0, 64)])
        else:
            layout = h5py.VirtualLayout(VALUES.shape, "f4")
            layout[...] = h5py.VirtualSource(other, "data", VALUES.shape)
            file.create_virtual_dataset("v", layout)
    with pytest.raises(PoolingError, match=f"{kind}.*Save a copy"):
        opened(root / "in")


PICKLE = {"name": "numcodecs.pickle", "configuration": {}}
DISGUISED = {"name": "numcodecs.zlib", "configuration": {"id": "pickle"}}


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        ("zarr2", lambda one: one.update(compressor={"id": "pickle"})),
        ("zarr2", lambda one: one.update(filters=[{"id": "pickle"}], dtype="|O")),
        ("zarr3", lambda one: one["codecs"].append(PICKLE)),
        ("zarr3", lambda one: one["codecs"].append(DISGUISED)),
        ("shards", lambda one: one["codecs"][0]["configuration"]["codecs"].append(PICKLE)),
        ("shards", lambda one: one["codecs"][0]["configuration"]["index_codecs"].append(PICKLE)),
    ],
)
def test_pickle_codecs(root, layout, change):
    path = LAYOUTS[layout](root / "in", VALUES, 4, attributes={"about": "pickles"})
    opened(path)
    edit(path / (".zarray" if layout == "zarr2" else "zarr.json"), change)
    for source in (path, zipped(path)):
        with pytest.raises(PoolingError, match="pickle codec"):
            opened(source)


@pytest.mark.parametrize(
    ("name", "size", "method", "message"),
    [
        ("../out", 1, zipfile.ZIP_STORED, "leads out"),
        ("..\\out", 1, zipfile.ZIP_STORED, "leads out"),
        ("/out", 1, zipfile.ZIP_STORED, "leads out"),
        ("v/c/9/0/0", 1, zipfile.ZIP_BZIP2, "neither stored nor deflated"),
        ("v/c/9/0/0", 2 * MIB, zipfile.ZIP_DEFLATED, "more than a chunk"),
        ("w/zarr.json", 65 * MIB, zipfile.ZIP_DEFLATED, "metadata is larger"),
    ],
)
def test_bad_zip_entries(root, name, size, method, message):
    with zipfile.ZipFile(path := zipped(store(root / "in")), "a", method) as archive:
        archive.writestr(name, bytes(size), compresslevel=1)
    with pytest.raises(PoolingError, match=message):
        opened(path)


def test_a_zip_that_shrinks_a_thousandfold_is_ordinary(root):
    values = np.ones((1, 4096, 4096), "u1")
    path = LAYOUTS["deflated zip"](root / "in", values, 4096)
    assert path.stat().st_size < values.nbytes / 900
    assert opened(path)["data"].values.all()


def refused_in_little_memory(path, kind, message):
    tracemalloc.start()
    try:
        with pytest.raises(kind, match=message):
            opened(path)
        assert tracemalloc.get_traced_memory()[1] < 24 * MIB
    finally:
        tracemalloc.stop()


def coordinate(path, **options):
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("v", shape=(2, 2), dtype="f4")
    return group.create_array("t", **{"shape": (2,), "dtype": "i8"} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (10**10,), "chunks": (1000,)}, "coordinates"),
        ({"shape": (10**7,), "chunks": (1000,), "dtype": str}, "coordinates"),
        ({"chunks": (10**10,)}, "'t' in chunks"),
    ],
)
def test_a_small_store_that_declares_huge_coordinates(root, options, message):
    coordinate(root / "in", **options)
    refused_in_little_memory(root / "in", TooLargeError, message)


@pytest.mark.parametrize("name", ["zstd", "zlib", "gzip", "blosc", "lz4", "bz2"])
def test_a_chunk_that_inflates_past_its_shape(root, name):
    codec = numcodecs.get_codec({"id": name})
    coordinate(root / "in", compressors=codec)
    (root / "in/t/0").write_bytes(codec.encode(bytes(32 * MIB)))
    refused_in_little_memory(root / "in", PoolingError, "inflates to more than")


def test_a_chunk_that_declares_countless_strings(root):
    coordinate(root / "in", dtype=str, compressors=None)
    (root / "in/t/0").write_bytes(struct.pack("<I", 10**8))
    refused_in_little_memory(root / "in", PoolingError, "inflates to more than")


def test_metadata_of_countless_values(root):
    coordinate(root / "in")
    (root / "in/.zattrs").write_text(f'{{"a": [{"[]," * 2_000_000}0]}}')
    refused_in_little_memory(root / "in", TooLargeError, "metadata is larger")


def test_small_files_that_declare_huge_coordinates(root):
    with netCDF4.Dataset(root / "netcdf", "w") as file:
        file.createDimension("t", 10**10)
        file.createVariable("t", "f8", ("t",), chunksizes=(1000,))
    image = {"axes": ["y", "x"], "datasets": [{"path": "0"}]}
    group = zarr.create_group(root / "ome", attributes={"ome": {"multiscales": [image]}})
    group.create_array("0", shape=(2, 10**10), dtype="u1", chunks=(2, 1000))
    sparse = {"sparse_ok": True, "blockysize": 10**6, "compress": "lzw", "bigtiff": "yes"}
    rasterio.open(root / "tiff", "w", "GTiff", 1, 10**9, 1, dtype="uint8", **sparse, **UTM).close()
    for name in ("netcdf", "ome", "tiff"):
        refused_in_little_memory(root / name, TooLargeError, "coordinates")
