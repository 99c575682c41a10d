"""What each field of a file is: its parameter, its level, its dates and its ensemble member.

ecCodes takes a millisecond for a header. So what changes from field to field is read here and
then overwritten, and ecCodes is asked only about headers that are still new after that.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from xpool.formats.grib.handles import Handle, blaming, opened
from xpool.formats.grib.messages import Address, scan, without_values
from xpool.storage.files import File
from xpool_kernels import PoolingError

_SOME_DATE = (2001).to_bytes(2) + bytes([1, 1, 0, 0, 0])
_ECMWF, _MARS_LABELLING = 98, 1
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
    start: int
    end: int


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
    member = product.member if member is None else member
    return Field(address, product, member, time, product.start, product.end)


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
    delay = (units - 1) * product.start
    member = product.member if member is None else member
    return Field(address, product, member, time, product.start + delay, product.end + delay)


def _replace(section: bytearray, offset: int, new: bytes) -> bytearray:
    """Gives what was there."""
    old, section[offset : offset + len(new)] = section[offset : offset + len(new)], new
    return old


def _seconds(year: int, month: int, day: int, hour: int, minute: int, second: int = 0) -> int:
    return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp())


@lru_cache(maxsize=2**14)
def _product(header: bytes, grid_section: bytes) -> Product:
    with opened(header) as keys:
        has_step = "endStep" in keys  # A satellite's or a radar's image has none.
        if has_step:
            keys["stepUnits"] = "s"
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
            start=keys.integer("startStep") if has_step else 0,
            end=keys.integer("endStep") if has_step else 0,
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
