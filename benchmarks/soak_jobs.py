"""The kinds of job in the soak, their sources, and what each must give."""

import random
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from hashlib import sha256
from io import StringIO
from pathlib import Path
from typing import Any

import eccodes
import numpy as np
import rasterio
import xarray as xr

from xpool.cli.running import run_here
from xpool.schema.request import JobSpec

DAYS, ROWS, COLUMNS = 12, 120, 150
PREVIOUS = "job:previous"
Inputs = dict[str, Any]


def counted(rng: random.Random) -> Inputs:
    return {
        "source": rng.choice(["in.zarr", "in.nc"]),
        "reduction": rng.choice(["mean", "max", "std", "sum"]),
        "window": rng.randint(2, 3),
        "stride": 2,
        "padding": rng.randint(0, 1),
        "padding_mode": rng.choice(["clipped", "wrap", "reflect"]),
    }


def in_any_format(rng: random.Random, **inputs: Any) -> list[Inputs]:
    return [{"source": "in.zarr", "target": rng.choice(["out.zarr", "out.nc", None])} | inputs]


def gradient(rng: random.Random) -> list[Inputs]:
    forward = counted(rng)
    return [forward, *in_any_format(rng, **forward, process="backward", grad=PREVIOUS)]


def overwrite(rng: random.Random) -> list[Inputs]:
    target = {"target": rng.choice(["out.zarr", "out.nc"]), "overwrite": True}
    return [counted(rng) | target | {"window": 20}, counted(rng) | target]


def append(rng: random.Random) -> list[Inputs]:
    inputs = {
        "target": "out.zarr",
        "append": "time",
        "window": {"time": "3D", "lat": rng.randint(2, 3)},
    }
    return [inputs | {"source": ["days/0.nc", "days/3.nc"]}, inputs | {"source": "days/*.nc"}]


# Each gives jobs that run in turn, with targets in a folder of their own. A job that names PREVIOUS
# is submitted at once, and any other when the one before it has ended.
KINDS: dict[str, Callable[[random.Random], list[Inputs]]] = {
    "pool": lambda rng: in_any_format(rng, **counted(rng)),
    "geotiff": lambda rng: [counted(rng) | {"target": "out.tif"}],
    "pyramid": lambda rng: [
        {"process": "pyramid", "source": "in.nc", "levels": 3, "target": "out.zarr"}
    ],
    "gradient": gradient,
    "overwrite": overwrite,
    "append": append,
    "time": lambda rng: in_any_format(rng, window={"time": rng.choice(["3D", "all"]), "lat": 2}),
    "grid": lambda rng: in_any_format(rng, resolution=rng.choice([1.25, 2]), weights="area"),
    "steps": lambda rng: in_any_format(rng, window="2D", reduction="max", then={"window": 3}),
    "list": lambda rng: in_any_format(rng, window=3, reduction=["mean", "std", "median"]),
    "subset": lambda rng: in_any_format(rng, **counted(rng), bbox=[10, -20, 60, 20]),
    "series": lambda rng: in_any_format(rng, **counted(rng) | {"source": "days/*.nc"}),
    "mosaic": lambda rng: in_any_format(rng, **counted(rng) | {"source": "tiles/*.nc"}),
    "grib": lambda rng: in_any_format(rng, source="in.grib", window={"time": "2D", "latitude": 2}),
    "each file": lambda rng: [counted(rng) | {"source": "days/*.nc", "target": "{stem}.nc"}],
    "chain": lambda rng: [counted(rng), *in_any_format(rng, source=PREVIOUS, window=2)],
}


@dataclass(frozen=True)
class Step:
    """One job, with the digests of its results by their names when nothing disturbs it."""

    process: str
    inputs: Inputs
    digests: dict[str, str]

    def request(self, folder: str, previous: str | None) -> Inputs:
        inputs = {key: previous if one == PREVIOUS else one for key, one in self.inputs.items()}
        target = {"target": f"{folder}/{inputs['target']}"} if "target" in inputs else {}
        return {"process": self.process, "inputs": inputs | target}


def draw(rng: random.Random, kind: str, folder: Path) -> list[Step]:
    """The results to expect come from this process, in other blocks. Run it in the data root."""
    steps, previous, engine = [], None, rng.choice(["numba", "numpy"])
    for number, drawn in enumerate(KINDS[kind](rng)):
        inputs = {key: one for key, one in drawn.items() if one is not None}
        process, inputs["engine"] = inputs.pop("process", "pool"), engine
        name = inputs.get("target", f"kept-{number}/result.zarr")
        request = Step(process, inputs | {"target": name}, {}).request(str(folder), previous)
        with redirect_stderr(StringIO()):  # Its progress bar.
            run_here(JobSpec(**request), plan_only=False, scheduler=None, threads=1)
        results = (folder / name).parent.glob(Path(name).name.replace("{stem}", "*"))
        chunks = {"time": rng.randint(1, 3)}
        if kind != "grib":
            chunks["lat"] = rng.randint(30, 90)
        digests = {one.name: digest(one) for one in results}
        assert digests, kind
        steps.append(Step(process, inputs | {"chunks": chunks}, digests))
        previous = str(folder / name)
    return steps


def digest(path: Path) -> str:
    """Of every bit of every variable, as other libraries read them."""
    if path.suffix == ".tif":
        with rasterio.open(path) as raster:
            return sha256(raster.read().tobytes()).hexdigest()
    found = sha256()
    engine = "zarr" if path.suffix == ".zarr" else "netcdf4"
    with xr.open_datatree(path, engine=engine, decode_cf=False) as tree:
        for node in sorted(tree.subtree, key=lambda one: one.path):
            for name, variable in sorted(node.variables.items()):
                found.update(f"{node.path} {name} {variable.shape}".encode())
                found.update(variable.to_numpy().tobytes())
    return found.hexdigest()


def write_sources(data: Path) -> None:
    values = np.random.default_rng(0).normal(15, 8, (DAYS, ROWS, COLUMNS)).astype("float32")
    _write_grib(data / "in.grib", values)
    values[:, values[0] > 20] = np.nan
    coords = {
        "time": xr.date_range("2020-01-01", periods=DAYS),
        "lat": ("lat", np.arange(ROWS) / 2 - 30, {"units": "degrees_north"}),
        "lon": ("lon", np.arange(COLUMNS) / 2, {"units": "degrees_east"}),
    }
    source = xr.Dataset({"sst": (("time", "lat", "lon"), values)}, coords)
    source.to_zarr(data / "in.zarr", encoding={"sst": {"chunks": (1, 50, 100)}})
    source.to_netcdf(data / "in.nc")
    for folder, dim, step in (("days", "time", 3), ("tiles", "lat", 40)):
        (data / folder).mkdir()
        for start in range(0, source.sizes[dim], step):
            source.isel({dim: slice(start, start + step)}).to_netcdf(data / folder / f"{start}.nc")


def _write_grib(path: Path, values: np.ndarray) -> None:
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
    keys = {"paramId": 167, "bitsPerValue": 16, "Nj": ROWS, "Ni": COLUMNS}
    keys |= {"jDirectionIncrementInDegrees": 1, "iDirectionIncrementInDegrees": 1}
    for angle, first, last in (("latitude", 60, 61 - ROWS), ("longitude", 0, COLUMNS - 1)):
        keys[f"{angle}OfFirstGridPointInDegrees"] = first
        keys[f"{angle}OfLastGridPointInDegrees"] = last
    with path.open("wb") as file:
        for day, plane in enumerate(values):
            for key, value in (keys | {"dataDate": 20200101 + day}).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, plane.astype("float64").ravel())
            eccodes.codes_write(message, file)
    eccodes.codes_release(message)
