"""The attributes of variables and coordinates, under the names that cfgrib gives them."""

from functools import lru_cache
from typing import Any

from xpool.formats.grib.handles import opened

_FILE_KEYS = ["edition", "centre", "centreDescription", "subCentre"]
_VARIABLE_KEYS = """
    paramId shortName cfVarName cfName name units dataType stepType typeOfLevel NV totalNumber
    numberOfDirections numberOfFrequencies uvRelativeToGrid gridType gridDefinitionDescription
    numberOfPoints Nx Ny N iScansNegatively jScansPositively jPointsAreConsecutive
    iDirectionIncrementInDegrees jDirectionIncrementInDegrees DxInMetres DyInMetres
    latitudeOfFirstGridPointInDegrees longitudeOfFirstGridPointInDegrees
    latitudeOfLastGridPointInDegrees longitudeOfLastGridPointInDegrees
    latitudeOfSouthernPoleInDegrees longitudeOfSouthernPoleInDegrees angleOfRotationInDegrees
    LaDInDegrees LoVInDegrees Latin1InDegrees Latin2InDegrees
""".split()  # noqa: SIM905
_CF_KEYS = {"long_name": "name", "units": "units", "standard_name": "cfName"}


def _described(standard_name: str, long_name: str, units: str, **more: str) -> dict[str, str]:
    return {"standard_name": standard_name, "long_name": long_name, "units": units, **more}


_DATES = {"units": "seconds since 1970-01-01T00:00:00", "calendar": "proleptic_gregorian"}
_DEPTH = _described("depth", "soil depth", "m", positive="down")
_PRESSURE = _described("air_pressure", "pressure", "Pa", positive="down")
_COORDINATES = {
    "number": _described("realization", "ensemble member numerical id", "1"),
    "time": _described("forecast_reference_time", "initial time of forecast", **_DATES),
    "valid_time": _described("time", "time", **_DATES),
    "step": _described(
        "forecast_period", "time since forecast_reference_time", "hours", dtype="timedelta64[ns]"
    ),
    "isobaricInhPa": _PRESSURE | {"units": "hPa", "stored_direction": "decreasing"},
    "isobaricInPa": _PRESSURE | {"stored_direction": "decreasing"},
    "isobaricLayer": _PRESSURE,
    "heightAboveGround": _described("height", "height above the surface", "m", positive="up"),
    "depthBelowLand": _DEPTH,
    "depthBelowLandLayer": _DEPTH,
    "hybrid": _described(
        "atmosphere_hybrid_sigma_pressure_coordinate", "hybrid level", "1", positive="down"
    ),
}


def of_coordinate(name: str) -> dict[str, str]:
    return _COORDINATES.get(name, {"long_name": name, "units": "1"})


@lru_cache(maxsize=2**12)
def of_variable(header: bytes) -> dict[str, Any]:
    found = _known(header, _VARIABLE_KEYS)
    return _prefixed(found) | {name: found[key] for name, key in _CF_KEYS.items() if key in found}


@lru_cache(maxsize=2**12)
def of_file(header: bytes) -> dict[str, Any]:
    found = _known(header, _FILE_KEYS)
    institution = (
        {"institution": found["centreDescription"]} if "centreDescription" in found else {}
    )
    return _prefixed(found) | {"Conventions": "CF-1.7"} | institution


def _known(header: bytes, names: list[str]) -> dict[str, Any]:
    with opened(header) as keys:
        return {key: value for key, value in keys.found(names).items() if value != "unknown"}


def _prefixed(found: dict[str, Any]) -> dict[str, Any]:
    return {f"GRIB_{key}": value for key, value in found.items()}
