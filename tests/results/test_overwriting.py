"""What `overwrite` replaces, and what it never does."""

import json
import os
import shutil

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
import zarr

from tests.running import After, job, run_once
from tests.samples import ocean
from xpool import PoolingError
from xpool.cli.running import run_here
from xpool.errors import ConflictError
from xpool.formats.zarr.marker import MARKER
from xpool.formats.zarr.reader import store_at
from xpool.results.targets import INCOMPLETE
from xpool.schema.request import JobSpec
from xpool.storage import open_store

SOURCE = ocean(times=3, rows=8, columns=8)
CLASSES = "<CategoryNames><Category>sea</Category><Category>land</Category></CategoryNames>"


@pytest.fixture
def source(tmp_path):
    SOURCE.to_netcdf(tmp_path / "in.nc", unlimited_dims=["time"])
    return tmp_path / "in.nc"


def write(source, target, process="pool", **options):
    sources = [str(one) for one in source] if isinstance(source, list) else str(source)
    inputs = {"source": sources, "target": str(target), "engine": "numpy", "overwrite": True}
    inputs |= {"levels": 2} if process == "pyramid" else {"window": 2}
    spec = JobSpec(process=process, inputs=inputs | options)
    run_here(spec, plan_only=False, scheduler=None, threads=1)


def assert_refused(folder, cause, *arguments, **options):
    def contents():
        return {key: (folder / key).read_bytes() for key in open_store(folder).files()}

    before = contents()
    with pytest.raises(PoolingError, match=cause):
        write(*arguments, **options)
    assert contents() == before


def opened(result):
    return store_at(result, read_only=False)


def add_variable(result, group):
    xr.Dataset({"mine": ("n", [1])}).to_zarr(opened(result), group=group, mode="a")


def append_step(result, group):
    """It fits into the last chunk, so the store has no new key."""
    step = xr.open_zarr(opened(result), group=group, chunks=None).isel(time=[0]).load()
    step.to_zarr(opened(result), group=group, append_dim="time")


def add_attribute(result, group):
    zarr.open_array(opened(result), path=f"{group}/sst").attrs["mine"] = 1


def add_result(result, group):
    SOURCE.to_zarr(opened(result / group / "more"))


def add_file(name):
    return lambda result, group: (result / group / name).write_bytes(b"mine")


ADDITIONS = {
    "variable": add_variable,
    "step": append_step,
    "attribute": add_attribute,
    "store": add_result,
    "hidden file": add_file(".notes"),
    "file in an array": add_file("sst/notes.txt"),
    "chunk past the end": add_file("sst/9.0.0"),
}


def as_first_release(result):
    """Its marker lists only members, and was renamed into place."""
    marker = result / MARKER
    members = json.dumps({"members": json.loads(marker.read_bytes())["members"]})
    before = marker.stat().st_mtime_ns
    marker.write_text(members)
    os.utime(marker, ns=(before, before))


@pytest.mark.parametrize("add", ADDITIONS)
@pytest.mark.parametrize(
    ("process", "version", "is_old"),
    [
        ("pyramid", 3, False),
        ("pool", 2, True),
        pytest.param("pyramid", 2, False, marks=pytest.mark.slow),
        pytest.param("pyramid", 3, True, marks=pytest.mark.slow),
    ],
)
def test_additions_to_a_store_stay(source, tmp_path, add, process, version, is_old):
    result, options = tmp_path / "out.zarr", {"zarr_format": version}
    write(source, result, process, **options)
    if is_old:
        as_first_release(result)
    ADDITIONS[add](result, "1" if process == "pyramid" else "")
    assert_refused(tmp_path, "has gained", source, result, process, **options)


@pytest.mark.slow
@pytest.mark.parametrize("add", ["variable", "step", "file in an array"])
def test_additions_in_an_object_store_stay(source, s3, add):
    write(source, s3 / "out.zarr", "pyramid")
    write(source, s3 / "out.zarr", "pyramid")
    ADDITIONS[add](s3 / "out.zarr", "1")
    assert_refused(s3, "has gained", source, s3 / "out.zarr", "pyramid")


def test_a_file_in_a_half_published_store_stays(source, s3):
    for name in (INCOMPLETE, "sst/c/0/0/0", "notes.txt"):
        open_store(s3 / "out.zarr" / name).write(b"")
    assert_refused(s3, "notes.txt", source, s3 / "out.zarr")


def test_a_link_and_what_is_added_during_the_job_stay(source, tmp_path):
    write(source, result := tmp_path / "out.zarr")
    link = result / "sst/mine"
    with pytest.raises(ConflictError, match="sst/mine"):
        run_once(job(source, result, overwrite=True), After(0, lambda: link.symlink_to(tmp_path)))
    assert link.is_symlink()


@pytest.mark.parametrize("is_old", [False, True])
def test_a_copy_is_judged_like_its_original(source, tmp_path, is_old):
    write(source, result := tmp_path / "out.zarr", "pyramid")
    if is_old:
        as_first_release(result)
    zarr.consolidate_metadata(result)
    (result / "1/.DS_Store").touch()
    for name in ("same.zarr", "longer.zarr"):
        shutil.copytree(result, tmp_path / name, copy_function=shutil.copyfile)
    append_step(tmp_path / "longer.zarr", "1")
    assert_refused(tmp_path, "has gained", source, tmp_path / "longer.zarr", "pyramid")
    for untouched in (result, tmp_path / "same.zarr"):
        write(source, untouched, "pyramid")


@pytest.mark.parametrize(
    "added", ["variable", "group", "step", "attribute", "history", "variable, unmarked"]
)
def test_additions_to_a_netcdf_file_stay(source, tmp_path, added):
    write(source, result := tmp_path / "out.nc")
    if "unmarked" in added:
        with h5py.File(result, "r+") as root:
            root.id.set_comment(b".", b"")
        shutil.copy(result, tmp_path / "untouched.nc")
        write(source, tmp_path / "untouched.nc")
    with netCDF4.Dataset(result, "a") as file:
        if added == "step":
            file["sst"][3] = 1
        elif added == "attribute":
            file["sst"].mine = 1
        elif added == "history":
            file.history += "\nchecked"
        elif added == "group":
            file.createGroup("mine")
        else:
            file.createVariable("mine", "f4", ("lat", "lon"))[:] = 1
    assert_refused(tmp_path, "has gained", source, result)


@pytest.mark.parametrize("added", ["step", "variable"])
def test_so_do_those_that_xarray_saves_anew(source, tmp_path, added):
    write(source, result := tmp_path / "out.nc")
    xr.load_dataset(result).to_netcdf(result)
    write(source, result)
    old = xr.load_dataset(result)
    grown = xr.concat([old, old], "time") if added == "step" else old.assign(mine=old.sst)
    grown.to_netcdf(result)
    before = result.read_bytes()
    with pytest.raises(ConflictError, match="has gained"):
        write(source, result)
    assert result.read_bytes() == before


@pytest.mark.parametrize("added", ["tag", "mask", "page"])
def test_additions_inside_a_geotiff_stay(source, tmp_path, added):
    write(source, result := tmp_path / "out.tif")
    with rasterio.open(result, "r+") as image:
        image.build_overviews([2])
    write(source, result)
    if added == "page":
        profile = {"width": 2, "height": 2, "count": 1, "dtype": "uint8"}
        rasterio.open(tmp_path / "page.tif", "w", **profile).close()
        rasterio.shutil.copy(tmp_path / "page.tif", result, append_subdataset=True)
    else:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(result, "r+") as image:
            image.update_tags(by="me") if added == "tag" else image.write_mask(True)
    assert_refused(tmp_path, "has gained", source, result)


@pytest.mark.parametrize("name", ["out.nc", "out.tif"])
def test_a_damaged_file_is_replaced(source, tmp_path, name):
    write(source, result := tmp_path / name)
    result.write_bytes(result.read_bytes()[:500])
    write(source, result)


def test_a_netcdf_file_in_an_object_store(source, tmp_path, s3):
    for _ in range(2):
        write(source, s3 / "out.nc")
    (tmp_path / "out.nc").write_bytes((s3 / "out.nc").read_bytes())
    xr.Dataset({"mine": 1}).to_netcdf(tmp_path / "out.nc", mode="a")
    (s3 / "out.nc").write_bytes((tmp_path / "out.nc").read_bytes())
    assert_refused(s3, "has gained", source, s3 / "out.nc")


def sidecar(content):
    return f'<PAMDataset><PAMRasterBand band="1">{content}</PAMRasterBand></PAMDataset>'


@pytest.fixture
def classes(tmp_path):
    profile = {"width": 8, "height": 8, "count": 1, "dtype": "uint8"}
    with rasterio.open(tmp_path / "in.tif", "w", **profile) as image:
        image.write(np.eye(8, dtype="u1"), 1)
    (tmp_path / "in.tif.aux.xml").write_text(sidecar(CLASSES))
    return tmp_path / "in.tif"


def test_a_geotiffs_own_table_statistics_and_overviews_go_with_it(source, classes, tmp_path):
    write(classes, result := tmp_path / "out.tif")
    result.unlink()
    (tmp_path / "out.tif.aux.xml.new").write_text("mine")
    write(classes, result)
    with rasterio.open(result) as image:
        image.stats()
    assert "STATISTICS_MEAN" in (tmp_path / "out.tif.aux.xml").read_text()
    (tmp_path / "out.tif.ovr").write_text("overviews")
    write(source, result)
    assert sorted(one.name for one in tmp_path.glob("out*")) == ["out.tif", "out.tif.aux.xml.new"]


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        (".msk", "mine"),
        (".vat.dbf", "mine"),
        (".aux.xml", sidecar(CLASSES.replace("land", "forest"))),
        (".aux.xml", sidecar(f'{CLASSES}<Metadata><MDI key="by">me</MDI></Metadata>')),
    ],
)
def test_a_users_sidecars_stay(classes, folder, ending, content):
    write(classes, folder / "out.tif")
    (folder / f"out.tif{ending}").write_text(content)
    assert_refused(folder, "has gained", classes, folder / "out.tif")


def test_a_removed_geotiffs_sidecars_never_describe_the_next(source, tmp_path):
    for ending in (".ovr", ".msk"):
        (tmp_path / f"out.tif{ending}").write_text("old")
    assert_refused(tmp_path, "out.tif.msk", source, tmp_path / "out.tif")
    (tmp_path / "out.tif.msk").unlink()
    (tmp_path / "out.tif.aux.xml").write_text(sidecar("<Histograms/>"))
    write(source, tmp_path / "out.tif")
    assert [one.name for one in tmp_path.glob("out*")] == ["out.tif"]


def test_also_without_their_geotiff(classes, tmp_path):
    (theirs := tmp_path / "out.tif.aux.xml").write_text(text := sidecar("<Offset>3</Offset>"))
    with pytest.raises(ConflictError, match="has gained"):
        write(classes, tmp_path / "out.tif")
    assert theirs.read_text() == text


@pytest.mark.parametrize("names", [["day1", "day2", "day3"], ["feb", "jan"]])
@pytest.mark.parametrize("are_results", [False, True])
def test_the_last_of_a_series_is_no_target(tmp_path, folder, names, are_results):
    files = [folder / f"{name}.nc" for name in names]
    for step, file in enumerate(files):
        SOURCE.isel(time=[step]).to_netcdf(tmp_path / "step.nc")
        if are_results:
            write(tmp_path / "step.nc", file)
        else:
            file.write_bytes((tmp_path / "step.nc").read_bytes())
    assert_refused(folder, "one more of the sources", files[:-1], files[-1])


def test_nor_is_the_last_of_several_images_that_xpool_wrote(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((8, 8), "f4"))
    images = [tmp_path / f"well{number}.ome.zarr" for number in (1, 2)]
    for image in images:
        write(tmp_path / "in.npy", image, "pyramid")
    assert_refused(tmp_path, "one more of the sources", *images, "pyramid")


@pytest.mark.parametrize("other", ["variable", "size", "history"])
def test_nor_is_a_source_that_differs(source, tmp_path, other):
    first, last = tmp_path / "sst_north.nc", tmp_path / "sst_south.nc"
    if other == "history":
        write(source, first, reduction="mean")
        write(source, last)
    elif other == "size":
        SOURCE.to_netcdf(first)
        ocean(rows=3, columns=5).to_netcdf(last)
    else:
        first = source
        SOURCE.rename({name: f"my_{name}" for name in SOURCE.data_vars}).to_netcdf(last)
    assert_refused(tmp_path, "one more", first, last)


def test_but_another_tools_result_is_replaced(source, tmp_path):
    ocean(rows=4, columns=4).to_netcdf(result := tmp_path / "in_coarse.nc")
    write(source, result)
    assert "xpool" in xr.load_dataset(result).history


def test_nor_is_a_tile_of_another_size(tmp_path):
    SOURCE.to_netcdf(tmp_path / "tile9.nc")
    ocean(rows=3, columns=5).to_netcdf(tmp_path / "tile10.nc")
    assert_refused(tmp_path, "one more", tmp_path / "tile9.nc", tmp_path / "tile10.nc")


@pytest.mark.parametrize(
    ("process", "suffix"),
    [("pool", ".nc"), ("pool", ".tif"), ("pyramid", ".tif"), ("pyramid", ".ome.zarr")],
)
def test_a_result_with_its_sources_shape_and_name_is_replaced(tmp_path, process, suffix):
    np.save(tmp_path / "in.npy", np.ones((8, 8), "f4"))
    options = {"window": 1} if process == "pool" else {}
    write(tmp_path / "in.npy", tmp_path / f"step1{suffix}", process, **options)
    for _ in range(2):
        write(tmp_path / f"step1{suffix}", tmp_path / f"step2{suffix}", process, **options)


def test_so_is_a_geotiff_whose_bands_have_its_sources_history(classes, tmp_path):
    write(classes, first := tmp_path / "step1.tif", window=1)
    write(first, second := tmp_path / "step2.tif", window=1)
    edited = second.rename(tmp_path / "edited.tif")
    with rasterio.open(first) as given, rasterio.open(edited, "r+") as image:
        image.update_tags(1, history=given.tags()["history"])
    rasterio.shutil.copy(edited, second)
    write(first, second, window=1)


def test_and_that_of_a_series_of_results(tmp_path):
    files = [tmp_path / f"day{step}.nc" for step in range(2)]
    for step, file in enumerate(files):
        SOURCE.isel(time=[step]).assign_attrs(history=f"day {step}").to_netcdf(tmp_path / "raw.nc")
        write(tmp_path / "raw.nc", file, window=1)
    for _ in range(2):
        write(files, tmp_path / "all.nc", window=1)


@pytest.mark.parametrize("key", ["sst/c/0/0/0", "sst/c/7", "sst/a.nc", "zarr.json", ".zattrs"])
def test_a_target_is_no_part_of_another_store(source, folder, key):
    SOURCE.to_zarr(opened(folder / "mine.zarr"))
    target = folder / "mine.zarr" / key
    assert_refused(folder, "of a Zarr store", source, target, format="netcdf")


def test_but_may_be_a_new_member_of_its_group(source, tmp_path):
    SOURCE.to_zarr(tmp_path / "mine.zarr")
    write(source, tmp_path / "mine.zarr/2")
