"""Writing small sources, running file-to-file jobs, and reading what they made."""

import pickle
import zipfile
from pathlib import Path
from uuid import uuid4

import netCDF4
import numpy as np
import rasterio
import xarray as xr
from affine import Affine

from xpool.cli.running import run_here
from xpool.formats.detect import open_file
from xpool.schema.request import JobSpec

UTM = {"crs": "EPSG:32618", "transform": Affine(30, 0, 5000, 0, -30, 9000)}
OUTPUTS = {
    "zarr3": ("out.zarr", {}),
    "zarr2": ("out.zarr", {"zarr_format": 2}),
    "netcdf": ("out.nc", {}),
    "geotiff": ("out.tif", {}),
}


def run(source, target, *, plan_only=False, **inputs):
    """A job with window 2, unless told otherwise. With a grad it is a backward one."""
    inputs = {"source": source, "target": target, "window": 2, "engine": "numpy"} | inputs
    spec = JobSpec(
        process="backward" if "grad" in inputs else "pool",
        inputs={key: _named(value) for key, value in inputs.items()},
    )
    run_here(spec, plan_only=plan_only, scheduler=None, threads=2)
    return target


def load(path, **options):
    engine = "zarr" if path.is_dir() else "netcdf4"
    return xr.load_dataset(path, engine=engine, **options)


def pooled(source, suffix=".nc", **inputs):
    """The result of a job whose target lies beside its source."""
    first = source[0] if isinstance(source, list) else source
    return load(run(source, first.with_name(f"result-{uuid4().hex}{suffix}"), **inputs))


def write_netcdf(path, format="NETCDF4", **variables):
    """Stores the values and attributes as they are."""
    with netCDF4.Dataset(path, "w", format=format) as root:
        add_variables(root, **variables)
    return path


def add_variables(group, **variables):
    for name, given in variables.items():
        one = xr.Variable(*given) if isinstance(given, tuple) else given
        for dim, size in one.sizes.items():
            if dim not in group.dimensions:
                group.createDimension(dim, size)
        attrs = dict(one.attrs)
        fill = attrs.pop("_FillValue", None)
        dtype = str if one.dtype.kind in "OU" else one.dtype
        stored = group.createVariable(name, dtype, one.dims, fill_value=fill)
        stored.set_auto_maskandscale(False)
        stored[...] = one.values
        stored.setncatts(attrs)


def write_tiff(path, bands, driver="GTiff", **profile):
    count, height, width = np.shape(bands)
    with rasterio.open(path, "w", driver, width, height, count, dtype=bands.dtype, **profile) as f:
        f.write(bands)
    return path


def _named(value):
    if isinstance(value, list):
        return [_named(one) for one in value]
    return str(value) if isinstance(value, Path) else value


def opened(place, group=None, bounds=None):
    """As a worker gets it: through a pickle."""
    return pickle.loads(pickle.dumps(open_file(place, group, "in", bounds)))


def upload(path, folder):
    """Copies a file or a store into an object store's folder."""
    files = [one for one in (path, *path.rglob("*")) if one.is_file()]
    keys = {f"{folder.path}/{one.relative_to(path.parent)}": one.read_bytes() for one in files}
    folder.fs.pipe(keys)
    return folder / path.name


def zipped(store, method=zipfile.ZIP_DEFLATED):
    path = store.with_suffix(".zip")
    with zipfile.ZipFile(path, "w", method) as archive:
        for one in sorted(store.rglob("*")):
            archive.write(one, one.relative_to(store))
    return path


def assert_same_bits(ours, theirs):
    xr.testing.assert_identical(ours, theirs)
    assert ours.encoding == theirs.encoding
    for name, one in ours.variables.items():
        other = theirs.variables[name]
        assert (one.dtype, one.encoding) == (other.dtype, other.encoding)
        assert one.dtype.hasobject or one.values.tobytes() == other.values.tobytes()
