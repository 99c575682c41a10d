"""The memory, threads and disk that reading and writing take, each in a process of its own."""

import errno
import multiprocessing
import pickle
import resource
import shutil
import struct
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio

from tests.formats.helpers import opened, upload
from tests.formats.layouts import LAYOUTS, noise
from xpool.planning.plan import make_plan
from xpool.results.workspace import Workspace
from xpool.schema.capacity import Capacity
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver
from xpool.sources.series import join_files

MIB = 2**20
WRITERS = {"netcdf": ("pool", ".nc"), "geotiff": ("pool", ".tif"), "cog": ("pyramid", ".tif")}
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]


def in_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def growth(action):
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    action()
    return peak() - before


def read_box(pickled, warm_up, box):
    """The memory that it takes beside the box, and the share of its CPU on other threads."""
    pickle.loads(warm_up).to_numpy()
    variable, own, total = pickle.loads(pickled)[box], time.thread_time(), time.process_time()
    beside = growth(variable.to_numpy) - variable.nbytes
    return beside, 1 - (time.thread_time() - own) / (time.process_time() - total)


def assert_reads_within_bounds(variable, small, *, local):
    chunk = np.prod([*variable.encoding.get("preferred_chunks", {}).values()]) * 4
    box = np.s_[..., 1:, 1:]
    beside, elsewhere = in_process(read_box, pickle.dumps(variable), pickle.dumps(small), box)
    assert beside < 3 * chunk + 32 * MIB
    assert elsewhere < 0.05 or not local


SMALL = ["zarr3", "shards", "deflated shards", "netcdf4", "pixel tiles", "netcdf3", "fortran npy"]
LARGE = ["zarr3", "netcdf4", "tiles"]
CASES = [(layout, 256) for layout in SMALL] + [(layout, 3072) for layout in LARGE]


@pytest.mark.parametrize(("layout", "tile"), CASES)
@pytest.mark.parametrize("local", [True, False])
def test_a_box_takes_three_chunks_beside_itself(tmp_path, request, layout, tile, local):
    sources = ("in", noise(3, 3072, 3072), tile), ("small", noise(1, 16, 16), 16)
    places = [LAYOUTS[layout](tmp_path / name, *rest) for name, *rest in sources]
    if not local:
        folder = request.getfixturevalue("s3")
        request.addfinalizer(lambda: folder.fs.rm(folder.path, recursive=True))
        places = [upload(path, folder) for path in places]
    assert_reads_within_bounds(*(opened(one)["data"].variable for one in places), local=local)


@pytest.mark.parametrize("layout", ["npy", "fortran npy"])
def test_a_box_across_files(tmp_path, layout):
    part = opened(LAYOUTS[layout](tmp_path / "in", noise(3, 3072, 2048), 0))
    small = opened(LAYOUTS[layout](tmp_path / "small", noise(1, 4, 4), 0))
    series = join_files([("a", part), ("b", part)])
    assert_reads_within_bounds(series["data"].variable, small["data"].variable, local=True)


def last_task(writer, folder, shape):
    """The one that writes the file, once all the others have run."""
    folder.mkdir(exist_ok=True)
    np.save(folder / "in.npy", noise(*shape))
    process, suffix = WRITERS[writer]
    options = {"levels": 2} if process == "pyramid" else {"window": 1}
    inputs = {"source": str(folder / "in.npy"), "target": str(folder / f"out{suffix}")}
    spec = JobSpec(process=process, inputs=inputs | options)
    tasks = make_plan(spec, UnconfinedResolver(), Capacity(1, 256 * MIB)).tasks
    (space := Workspace(folder / "space", "run")).create()
    with space.in_use():
        *stages, last = tasks.stages(space)
        for stage in stages:
            for number in range(stage.count):
                stage.run(number)
        yield partial(last.run, 0), space.result


def memory_of_writing(writer, folder, shape):
    for write, _ in last_task(writer, folder / "small", (1, 8, 8)):
        write()
    return [
        (growth(write), file.stat().st_size) for write, file in last_task(writer, folder, shape)
    ]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("shape", [(1, 8000, 8000), (256, 500, 500)])
def test_writing_streams(tmp_path, writer, shape):
    [(memory, size)] = in_process(memory_of_writing, writer, tmp_path, shape)
    assert memory < 48 * MIB
    assert size > 180 * MIB
    shutil.rmtree(tmp_path)


def errors_with_little_room(writer, folder):
    """A limit on a file's size fails a write as a full disk does."""
    numbers = []
    for write, file in last_task(writer, folder, (2, 600, 600)):
        write()
        size = file.stat().st_size
        for room in (0, 100, 3000, size // 2, size - 5000, size - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            try:
                write()
            except OSError as error:
                numbers.append(error.errno)
    return numbers


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_that_does_not_fit_raises_the_disks_error(tmp_path, writer):
    assert in_process(errors_with_little_room, writer, tmp_path) == [errno.EFBIG] * 6


def memory_of_a_tile_that_inflates(path, codec):
    for side in (16, 4096):
        tile = {"tiled": True, "blockxsize": side, "blockysize": side, "compress": codec}
        with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", **tile) as image:
            image.write(np.full((3, side, side), 7, "u1"))
        opened(path)["data"][0, 0, 0].to_numpy()
    data = bytearray(path.read_bytes())
    (first,) = struct.unpack_from("<I", data, 4)
    for entry in range(first + 2, first + 12 * data[first], 12):
        # The width and height of the image and of a tile.
        if struct.unpack_from("<H", data, entry)[0] in (256, 257, 322, 323):
            struct.pack_into("<I", data, entry + 8, 16)
    path.write_bytes(data)

    def read():
        with suppress(OSError):
            assert opened(path)["data"].to_numpy().shape == (3, 16, 16)

    return growth(read)


@pytest.mark.parametrize("codec", ["deflate", "lzw", "zstd", "jpeg", "webp", "lerc"])
def test_a_tile_is_never_inflated_past_its_shape(tmp_path, codec):
    assert in_process(memory_of_a_tile_that_inflates, tmp_path / "in.tif", codec) < 8 * MIB
