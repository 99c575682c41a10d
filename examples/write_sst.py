"""Write a small, made-up sea surface temperature file: python write_sst.py PATH."""

import sys
from pathlib import Path

import numpy as np
import xarray as xr


def made_up_sst() -> xr.Dataset:
    time = xr.date_range("2025-01-01", periods=12, freq="MS")
    lat, lon = np.arange(-89.5, 90), np.arange(0.5, 360)
    season = np.cos(np.linspace(0, 2 * np.pi, 12, endpoint=False))[:, None, None]
    north, east = np.radians(lat)[:, None], np.radians(lon)
    sst = 29 * np.cos(north + 0.1 * season) ** 2 - 1 + np.sin(5 * east) * np.cos(3 * north)
    land = np.sin(2 * east) * np.cos(2 * north) + 0.3 * np.sin(7 * east + 5 * north) > 0.6
    values = np.where(land, np.nan, sst).astype("float32")
    return xr.Dataset(
        {"sst": (("time", "lat", "lon"), values, {"units": "degC"})},
        coords={
            "time": time,
            "lat": ("lat", lat, {"units": "degrees_north"}),
            "lon": ("lon", lon, {"units": "degrees_east"}),
        },
        attrs={"title": "Made-up monthly sea surface temperature"},
    )


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    made_up_sst().to_netcdf(path)
