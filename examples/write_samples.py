"""Write the small, made-up files that the manual's examples read: python write_samples.py FOLDER"""

import sys
from pathlib import Path

import eccodes
import numpy as np
import rasterio
import tifffile
import xarray as xr
from write_sst import made_up_sst

LAND_COVER = {10: (0, 100, 0), 30: (255, 255, 76), 50: (250, 0, 0), 80: (0, 100, 200)}


def made_up_weather(day: int) -> xr.Dataset:
    """One day of January 2025 over Europe, by the hour and with ERA5's names."""
    time = xr.date_range(f"2025-01-{day:02}", periods=24, freq="h")
    lat, lon = np.arange(72, 32.5, -0.5), np.arange(-27, 45.5, 0.5)
    hour, north, east = np.meshgrid(time.hour, lat, lon, indexing="ij")
    waves = np.sin(east / 6 + day) * np.cos(north / 4)
    warmth = 305 - north / 2 + 3 * waves - 4 * np.cos(hour * np.pi / 12)
    is_land = np.sin(east[0] / 9) + np.cos(north[0] / 5) > 0
    dims = ("time", "latitude", "longitude")
    return xr.Dataset(
        {
            "t2m": (dims, warmth.astype("float32"), {"units": "K"}),
            "tp": (dims, (waves.clip(0) / 1000).astype("float32"), {"units": "m"}),
            "lsm": (dims[1:], is_land.astype("float32"), {"long_name": "Land-sea mask"}),
        },
        coords={
            "time": time,
            "latitude": ("latitude", lat, {"units": "degrees_north"}),
            "longitude": ("longitude", lon, {"units": "degrees_east"}),
        },
    )


def write_grib(path: Path, t2m: xr.DataArray) -> None:
    lat, lon = t2m.latitude.values, t2m.longitude.values
    keys = {
        "shortName": "2t",
        "Nj": len(lat),
        "Ni": len(lon),
        "latitudeOfFirstGridPointInDegrees": lat[0],
        "latitudeOfLastGridPointInDegrees": lat[-1],
        "longitudeOfFirstGridPointInDegrees": lon[0],
        "longitudeOfLastGridPointInDegrees": lon[-1],
        "jDirectionIncrementInDegrees": lat[0] - lat[1],
        "iDirectionIncrementInDegrees": lon[1] - lon[0],
    }
    with path.open("wb") as file:
        for time, field in zip(t2m.indexes["time"], t2m.values, strict=True):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
            stamp = {"dataDate": int(f"{time:%Y%m%d}"), "dataTime": 100 * time.hour}
            for key, value in (keys | stamp).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, field.ravel().astype(float))
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)


def write_raster(path: Path, bands: np.ndarray, top=0, left=0, nodata=0, palette=None) -> None:
    """With pixels of 30 m in UTM zone 33, starting at that row and column of the scene."""
    count, height, width = bands.shape
    transform = rasterio.Affine(30, 0, 510000 + 30 * left, 0, -30, 6000000 - 30 * top)
    profile = {"crs": "EPSG:32633", "transform": transform, "dtype": bands.dtype, "nodata": nodata}
    with rasterio.open(path, "w", "GTiff", width, height, count, **profile) as raster:
        raster.write(bands)
        if palette:
            raster.write_colormap(1, palette)


def write_climate(folder: Path) -> None:
    made_up_sst().to_netcdf(folder / "sst.nc")
    (folder / "era5").mkdir(exist_ok=True)
    days = {day: made_up_weather(day) for day in (1, 2, 3)}
    for day, weather in days.items():
        weather.to_netcdf(folder / f"era5/2025-01-{day:02}.nc")
    write_grib(folder / "era5.grib", xr.concat([one.t2m for one in days.values()], "time"))
    lat = ("lat", np.arange(90.0, -91, -5), {"units": "degrees_north"})
    lon = ("lon", np.arange(-180.0, 180, 5), {"units": "degrees_east"})
    xr.Dataset(coords={"lat": lat, "lon": lon}).to_netcdf(folder / "grid.nc")


def write_rasters(folder: Path, random: np.random.Generator) -> None:
    rows, columns = np.mgrid[:600, :600]
    hills = np.sin(rows / 40) * np.cos(columns / 55) + random.normal(0, 0.05, rows.shape)
    write_raster(folder / "dem.tif", (500 + 300 * hills[None]).astype("float32"), nodata=-9999)
    classes = np.array([*LAND_COVER], "uint8")[np.digitize(hills, [-0.4, 0, 0.4])]
    write_raster(folder / "cover.tif", classes[None], palette=LAND_COVER)
    write_raster(folder / "clouds.tif", (hills[None] > 0.7).astype("uint8"), nodata=None)

    scene = (3000 + np.multiply.outer([600, 900, 1200], hills)).astype("uint16")
    write_raster(folder / "scene.tif", scene)
    for name in ("tiles", "scenes"):
        (folder / name).mkdir(exist_ok=True)
    for top, left in [(0, 0), (0, 300), (300, 0), (300, 300)]:
        tile = scene[:, top : top + 300, left : left + 300]
        write_raster(folder / f"tiles/{top}_{left}.tif", tile, top, left)
    for day in ("01", "11", "21"):
        is_clear = random.random(hills.shape) > 0.2
        write_raster(folder / f"scenes/2025-06-{day}.tif", scene * is_clear)


def write_images(folder: Path, random: np.random.Generator) -> None:
    cells = random.integers(0, 4096, (2, 16, 256, 256), "uint16")
    voxel = {"PhysicalSizeZ": 1.0, "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.25}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **voxel}
    tifffile.imwrite(folder / "cells.ome.tif", cells, metadata=metadata)
    nuclei = random.integers(0, 99, (4, 16, 16), "uint32").repeat(4, 0).repeat(16, 1).repeat(16, 2)
    tifffile.imwrite(folder / "nuclei.ome.tif", nuclei, metadata={"axes": "ZYX", **voxel})
    (folder / "slices").mkdir(exist_ok=True)
    for z, plane in enumerate(cells[0]):
        tifffile.imwrite(folder / f"slices/z{z:03}.tif", plane)
    np.save(folder / "images.npy", random.random((8, 3, 96, 96), "float32"))


if __name__ == "__main__":
    folder, random = Path(sys.argv[1]), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    write_climate(folder)
    write_rasters(folder, random)
    write_images(folder, random)
