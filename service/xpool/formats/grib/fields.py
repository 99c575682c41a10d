"""What each field of a file is: its parameter, its level, its dates and its ensemble member.

ecCodes takes a millisecond for a header. So what changes from field to field is read here and
then overwritten, and ecCodes is asked only about headers that are still new after that.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from xpool.formats.grib.handles import Handle, blaming, opened
from xpool.formats.grib.messages import Address, scan, without_values
from xpool.storage.files import File
from xpool_kernels import PoolingError

_SOME_DATE = (2001).to_bytes(2) + bytes([1, 1, 0, 0, 0])
_ECMWF, _MARS_LABELLING = 98, 1
_UNITS = ("indicatorOfUnitOfTimeRange", "indicatorOfUnitForTimeRange")
_NO_UNIT, _CLIMATOLOGY = 255, 51
# By the code of the unit: ecCodes gives every month 30 days, and every year 365.
_MONTH = {3: 30 * 86_400, 4: 365 * 86_400 // 12}
_SPECTRAL_AXES = ("directionNumber", "frequencyNumber")
_QUALIFIERS = (
    *("paramId", "stepType", "derivedForecast", "percentileValue", "probabilityType"),
    *("lowerLimit", "upperLimit", "constituentType", "aerosolType"),
)


class _Template(NamedTuple):
    """Offsets in a product definition section of GRIB 2."""

    forecast_time: int
    member: int | None = None
    end_date: int | None = None


# Other templates are read just as well, but more slowly.
_TEMPLATES = {
    0: _Template(18),
    1: _Template(18, 35),
    2: _Template(18),
    8: _Template(18, None, 34),
    9: _Template(18, None, 47),
    10: _Template(18, None, 35),
    11: _Template(18, 35, 37),
    12: _Template(18, None, 36),
    40: _Template(20),
    41: _Template(20, 37),
}


@dataclass(frozen=True, eq=False)
class Product:
    """What ecCodes says of a header."""

    header: bytes
    """As a message without values, and with a made-up date."""
    grid_section: bytes
    name: str
    qualifiers: dict[str, Any]
    """What may tell apart two quantities of one name."""
    level_type: str
    level: float
    bottom: float | None
    member: int | None
    spectral: dict[str, int]
    period: tuple[int, int]
    """Its start and its end, in seconds after the reference time."""
    month: int
    """The seconds that ecCodes counts for one, if the steps are in months or years. Else 0."""


class Field(NamedTuple):
    """One map of values. Its time is in seconds since 1970, and its steps in seconds from then."""

    address: Address
    product: Product
    member: int | None
    time: int
    start: int
    step: int


def find_fields(file: File) -> list[Field]:
    fields = []
    for address, edition, sections in scan(file):
        with blaming(address.offset):
            fields.append((_field_1 if edition == 1 else _field_2)(address, sections))
    if not fields:
        raise PoolingError("it has no message of GRIB 1 or 2. Convert it to one of those.")
    return fields


def _field_1(address: Address, sections: dict[int, bytes]) -> Field:
    definition, member = bytearray(sections[1]), None
    year, *rest = definition[12:17]
    time = _seconds(100 * (definition[24] - 1) + year, *rest)
    definition[12:17], definition[24] = (1, 1, 1, 0, 0), 21
    if len(definition) > 49 and (definition[4], definition[40]) == (_ECMWF, _MARS_LABELLING):
        member, definition[49] = definition[49], 0
    grid = sections.get(2, b"")
    if grid and len(grid) < 32 + 4 * grid[3]:  # ecCodes would read past its end.
        raise ValueError("the vertical coordinates do not fit their section")
    product = _product(
        without_values(sections[0], definition, grid), grid or bytes(definition[4:7])
    )
    return _field(address, product, member, time, 0)


def _field_2(address: Address, sections: dict[int, bytes]) -> Field:
    origin, definition = sections[1], bytearray(sections[4])
    time = _seconds(int.from_bytes(origin[12:14]), *origin[14:19])
    units, member = 1, None
    if template := _TEMPLATES.get(int.from_bytes(definition[7:9])):
        units = int.from_bytes(_replace(definition, template.forecast_time, (1).to_bytes(4)))
        units = units if units < 2**31 else 2**31 - units  # The first bit is the sign.
        if template.member:
            (member,) = _replace(definition, template.member, b"\0")
        if template.end_date:
            _replace(definition, template.end_date, _SOME_DATE)
    origin, local, grid = origin[:12] + _SOME_DATE + origin[19:], sections.get(2, b""), sections[3]
    product = _product(without_values(sections[0], origin, local, grid, definition), grid)
    # With a forecast time of 1, the product starts after one unit of time.
    return _field(address, product, member, time, (units - 1) * product.period[0])


def _field(address: Address, product: Product, member: int | None, time: int, delay: int) -> Field:
    start, end = (_by_calendar(time, one + delay, product.month) for one in product.period)
    return Field(address, product, product.member if member is None else member, time, start, end)


def _by_calendar(time: int, step: int, month: int) -> int:
    if not month or step % month:
        return step
    first = np.datetime64(time, "s").astype("M8[M]")
    return int(((first + step // month).astype("M8[s]") - first).astype(int))


def _replace(section: bytearray, offset: int, new: bytes) -> bytearray:
    """Gives what was there."""
    old, section[offset : offset + len(new)] = section[offset : offset + len(new)], new
    return old


def _seconds(year: int, month: int, day: int, hour: int, minute: int, second: int = 0) -> int:
    return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())


@lru_cache(maxsize=2**14)
def _product(header: bytes, grid_section: bytes) -> Product:
    with opened(header) as keys:
        month = max(_MONTH.get(keys.integer(key), 0) if key in keys else 0 for key in _UNITS)
        if has_step := _has_step(keys):
            keys["stepUnits"] = "s"  # This changes the message's own units.
        has_level = bool(keys.found(["level"]))
        return Product(
            header=header,
            grid_section=grid_section,
            name=_name(keys),
            qualifiers=keys.found(_QUALIFIERS),
            level_type=_level_type(keys),
            level=keys.real("level") if has_level else 0.0,
            bottom=keys.real("bottomLevel") if keys.found(["bottomLevel"]) else None,
            member=keys.integer("number") if "number" in keys else None,
            spectral=keys.found(_SPECTRAL_AXES),
            period=(keys.integer("startStep"), keys.integer("endStep")) if has_step else (0, 0),
            month=month,
        )


def _has_step(keys: Handle) -> bool:
    """A satellite's image and a climatology have none."""
    return (
        "endStep" in keys
        and keys.integer(_UNITS[0]) != _NO_UNIT
        and not (keys["edition"] == 1 and keys.integer("timeRangeIndicator") == _CLIMATOLOGY)
    )


def _name(keys: Handle) -> str:
    for key in ("cfVarName", "shortName"):
        if (name := str(keys[key])) not in ("unknown", "~"):
            return name
    codes = {
        1: ("table2Version", "indicatorOfParameter"),
        2: ("discipline", "parameterCategory", "parameterNumber"),
    }
    return "_".join(["param", *(str(keys.integer(key)) for key in codes[keys["edition"]])])


def _level_type(keys: Handle) -> str:
    if "typeOfLevel" not in keys:
        return "level"
    if (name := str(keys["typeOfLevel"])) != "unknown":
        return name
    code = "indicatorOfTypeOfLevel" if keys["edition"] == 1 else "typeOfFirstFixedSurface"
    return f"level_{keys.integer(code)}"
