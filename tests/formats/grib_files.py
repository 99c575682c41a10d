"""Writing GRIB from ecCodes' samples, and reading it with xpool, cfgrib and GDAL."""

import pickle

import eccodes
import numpy as np
import xarray as xr

from xpool.formats.grib.reader import read
from xpool.storage.files import File

SHAPE = (6, 8)
MISSING = 9999


def corners(north, west, south, east):
    return {
        "latitudeOfFirstGridPointInDegrees": north,
        "longitudeOfFirstGridPointInDegrees": west,
        "latitudeOfLastGridPointInDegrees": south,
        "longitudeOfLastGridPointInDegrees": east,
    }


def lat_lon(north=50, west=10, south=45, east=17):
    steps = {"iDirectionIncrementInDegrees": 1, "jDirectionIncrementInDegrees": 1}
    return {"Nj": SHAPE[0], "Ni": SHAPE[1], **corners(north, west, south, east), **steps}


def noise(seed=0, shape=SHAPE):
    return 280 + 10 * np.random.default_rng(seed).random(shape)


def message(values=None, *, edition=2, sample="regular_ll_sfc", grid=None, packing=None, **keys):
    """The keys are set in their order. NaN goes into a bitmap."""
    values = noise() if values is None else np.asarray(values, float)
    handle = eccodes.codes_grib_new_from_samples(f"{sample}_grib{edition}")
    usual = {"paramId": 130, "dataDate": 20200101, "dataTime": 0, "bitsPerValue": 16}
    for key, value in [
        *(lat_lon() if grid is None else grid).items(),
        *usual.items(),
        *keys.items(),
    ]:
        eccodes.codes_set(handle, key, value)
    if np.isnan(values).any():
        eccodes.codes_set(handle, "bitmapPresent", 1)
    cells = np.nan_to_num(values, nan=MISSING).ravel()
    eccodes.codes_set_values(handle, cells)
    for key, value in (packing or {}).items():
        eccodes.codes_set(handle, key, value)
    return _bytes_of(handle)


def sample(name):
    return _bytes_of(eccodes.codes_grib_new_from_samples(name))


def _bytes_of(handle):
    data = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return data


def sections(data):
    """Of a message of GRIB 2, by their numbers."""
    found, position = {}, 16
    while position < len(data) - 4:
        size = int.from_bytes(data[position : position + 4])
        found[data[position + 4]] = data[position : position + size]
        position += size
    return found


def joined(start, *parts):
    body = b"".join(parts) + b"7777"
    return start[:8] + (16 + len(body)).to_bytes(8) + body


def write(folder, *messages, name="in.grib"):
    (folder / name).write_bytes(b"".join(messages))
    return folder / name


def ours(path, group=None, variables=()):
    """As a worker gets it: through a pickle."""
    return pickle.loads(pickle.dumps(read(File.at(path), group, variables)))


def cfgribs(path, **filters):
    options = {"indexpath": "", "filter_by_keys": filters, "decode_timedelta": False}
    return xr.load_dataset(path, engine="cfgrib", decode_times=False, **options)


def assert_as_cfgrib(path, group=None):
    own, theirs = ours(path, group), cfgribs(path, **({"typeOfLevel": group} if group else {}))
    assert {*own.coords} == {*theirs.coords}
    xr.testing.assert_equal(own.drop_vars(own.coords), theirs.drop_vars(theirs.coords))
    xr.testing.assert_allclose(own, theirs, rtol=0, atol=1e-6)
    assert own.attrs == {key: one for key, one in theirs.attrs.items() if key != "history"}
    for name, variable in own.variables.items():
        expected = _telling(theirs[name].attrs)
        assert {key: variable.attrs.get(key) for key in expected} == expected
    assert all(one.dtype == np.float32 for one in own.values())


def _telling(attrs):
    """Without cfgrib's own settings, and its words for what it does not know."""
    own = ("GRIB_missingValue", "GRIB_stepUnits", "GRIB_Ni", "GRIB_Nj")
    return {
        key: value
        for key, value in attrs.items()
        if key not in own and not str(value).startswith(("unknown", "original GRIB"))
    }
