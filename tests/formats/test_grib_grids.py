"""GRIB's grids: where their cells are, beside ecCodes' and GDAL's answers."""

from itertools import product

import numpy as np
import pytest
import rasterio
from pyproj import Transformer

from tests.formats.grib_files import (
    SHAPE,
    assert_as_cfgrib,
    cfgribs,
    corners,
    lat_lon,
    message,
    noise,
    ours,
    sample,
    write,
)
from tests.formats.helpers import pooled, run
from xpool_kernels import PoolingError

editions = pytest.mark.parametrize("edition", [1, 2])


def projected(kind, latitude, longitude, letters="xy", **keys):
    i, j = letters
    return {
        "gridType": kind,
        **{f"N{i}": SHAPE[1], f"N{j}": SHAPE[0], f"D{i}InMetres": 30_000, f"D{j}InMetres": 30_000},
        "latitudeOfFirstGridPointInDegrees": latitude,
        "longitudeOfFirstGridPointInDegrees": longitude,
        "jScansPositively": 1,
    } | keys


def cone(latitude):
    return {"LoVInDegrees": 262.5, "Latin1InDegrees": latitude, "Latin2InDegrees": latitude + 5}


PROJECTED = {
    "lambert": projected("lambert", 21, 237, **cone(35)),
    "southern lambert": projected("lambert", -41, 237, **cone(-35), projectionCentreFlag=128),
    "north pole": projected("polar_stereographic", 50, 200, orientationOfTheGridInDegrees=225),
    "south pole": projected("polar_stereographic", -50, 20, projectionCentreFlag=128),
    "mercator": projected("mercator", 18, 179, "ij", LaDInDegrees=20),
}


def write_projected(folder, name, edition):
    grid = PROJECTED[name]
    if edition == 2 and name != "mercator":
        true_scale = grid.get("Latin1InDegrees", 60 if name == "north pole" else -60)
        grid = grid | {"LaDInDegrees": true_scale}
    return write(folder, message(edition=edition, grid=grid, paramId=167))


@editions
@pytest.mark.parametrize("flags", [*product([0, 1], repeat=3)], ids=str)
def test_scanning_modes(tmp_path, edition, flags):
    westward, northward, by_column = flags
    down, across = (-1 if flag else 1 for flag in (northward, westward))
    (first_row, last_row), (first_column, last_column) = (50, 45)[::down], (10, 17)[::across]
    names = "iScansNegatively", "jScansPositively", "jPointsAreConsecutive"
    grid = dict(zip(names, flags, strict=True))
    grid |= lat_lon(first_row, first_column, last_row, last_column)
    stored = noise()[::down, ::across]
    path = write(tmp_path, message(stored.T if by_column else stored, edition=edition, grid=grid))
    (own,) = ours(path).sel(latitude=range(50, 44, -1), longitude=range(10, 18)).values()
    np.testing.assert_allclose(own, noise(), atol=1e-3)


def test_rows_that_alternate(tmp_path):
    assert_as_cfgrib(write(tmp_path, message(alternativeRowScanning=1)))


@editions
@pytest.mark.parametrize("west", [357, -3, 180])
def test_longitudes(tmp_path, edition, west):
    grid = lat_lon(west=west, east=(west + 7) % 360)
    assert_as_cfgrib(write(tmp_path, message(edition=edition, grid=grid)))


@editions
def test_gaussian_grids(tmp_path, edition):
    keys = {"edition": edition, "sample": "regular_gg_sfc"}
    assert_as_cfgrib(write(tmp_path, message(noise(0, (64, 128)), grid={}, **keys)))
    part = {"Nj": SHAPE[0], "Ni": SHAPE[1], **corners(82.313, 0, 68.368, 19.688)}
    assert_as_cfgrib(write(tmp_path, message(grid=part, **keys)))


@editions
def test_a_rotated_pole(tmp_path, edition):
    pole = {"latitudeOfSouthernPoleInDegrees": -40, "longitudeOfSouthernPoleInDegrees": 10}
    grid = lat_lon(2, -3, -3, 4) | pole
    path = write(tmp_path, message(edition=edition, sample="rotated_ll_sfc", grid=grid))
    own, theirs = ours(path), cfgribs(path)
    for name in (*theirs, "latitude", "longitude"):
        assert own[name].dims == theirs[name].dims
        np.testing.assert_allclose(own[name], theirs[name], atol=1e-4)
    assert pooled(path, resolution=2, window=None, weights="area").x.diff("x")[0] == 2


@editions
@pytest.mark.parametrize("name", PROJECTED)
def test_projected_grids_lie_where_gdal_puts_them(tmp_path, name, edition):
    source = write_projected(tmp_path, name, edition)
    own = ours(source).sortby("y", ascending=False)
    with rasterio.open(source) as file:
        np.testing.assert_allclose(own.t2m, file.read(1) + 273.15 * (edition == 2), rtol=1e-6)
        expected = _angles(file)
    with rasterio.open(run(source, tmp_path / "out.tif", window=1)) as file:
        written = _angles(file)[:, :: -1 if file.transform.e > 0 else 1]
    np.testing.assert_allclose(written, expected, atol=1e-3)
    np.testing.assert_allclose([own.longitude, own.latitude], expected, atol=1e-3)


def _angles(file):
    x, y = file.transform * np.meshgrid(np.arange(file.width) + 0.5, np.arange(file.height) + 0.5)
    longitudes, latitudes = Transformer.from_crs(file.crs, 4326, always_xy=True).transform(x, y)
    return np.array([longitudes % 360, latitudes])


def test_a_projected_grid_takes_a_resolution_and_areas(tmp_path):
    source = write_projected(tmp_path, "lambert", 2)
    for name in ("latitude", "longitude"):
        np.testing.assert_allclose(ours(source)[name], cfgribs(source)[name], atol=1e-6)
    assert pooled(source, resolution=60_000, window=None).x.diff("x")[0] == 60_000
    area = pooled(source, window=1, reduction="count", weights="area").t2m
    np.testing.assert_allclose(area, 30_000**2, rtol=0.1)


def test_an_unknown_projection_has_no_coordinates(tmp_path):
    grid = {"gridType": "space_view", "Nx": SHAPE[1], "Ny": SHAPE[0]}
    dataset = ours(write(tmp_path, message(grid=grid)))
    assert dataset.t.sizes == {"y": 6, "x": 8}
    assert "space_view is read without coordinates" in dataset.encoding["warnings"][0]


@editions
@pytest.mark.parametrize(
    ("name", "cause"),
    [("reduced_gg_pl_32", "differ in length.*setgridtype"), ("sh_ml", "spectral")],
)
def test_grids_that_are_not_rectangular(tmp_path, edition, name, cause):
    with pytest.raises(PoolingError, match=f"not rectangular: .*{cause}"):
        ours(write(tmp_path, sample(f"{name}_grib{edition}")))


def test_an_unstructured_grid_is_refused_only_if_it_is_read(tmp_path):
    cells = message(grid={"gridType": "unstructured_grid"}, paramId=151)
    path = write(tmp_path, cells, message())
    assert ours(path, "surface").t.shape == SHAPE
    with pytest.raises(PoolingError, match="not rectangular: it is unstructured"):
        ours(path, "meanSea")


def test_several_grids(tmp_path):
    path = write(tmp_path, message(), message(paramId=134, grid=lat_lon(west=11, east=18)))
    with pytest.raises(PoolingError, match=r"several grids: 6x8 regular_ll for 't'; .* for 'sp'"):
        ours(path)
    assert ours(path, variables=["sp"]).longitude[0] == 11
