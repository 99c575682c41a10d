"""Units of length and time, as OME-Zarr spells them."""

import re

_PREFIXES = {"": "", "k": "kilo", "c": "centi", "m": "milli", "n": "nano", "p": "pico"}
_PREFIXES |= dict.fromkeys("u\u00b5\u03bc", "micro")
_UNITS = {
    **{f"{short}m": f"{prefix}meter" for short, prefix in _PREFIXES.items()},
    **{f"{short}s": f"{prefix}second" for short, prefix in _PREFIXES.items()},
    **{"micron": "micrometer", "ft": "foot", "feet": "foot", "in": "inch"},
    **dict.fromkeys("\u00e5\u00c5\u212b", "angstrom"),
    **{"sec": "second", "msec": "millisecond", "min": "minute", "h": "hour", "hr": "hour"},
}
_SPELLED_OUT = r"\w*(meter|second)|micron|angstrom|foot|inch|yard|mile|parsec|minute|hour|day"
_POWERS = {"": 0, "kilo": 3, "centi": -2, "milli": -3, "micro": -6, "nano": -9, "pico": -12}
_METRES = {f"{prefix}meter": 10.0**power for prefix, power in _POWERS.items()}
_METRES |= {"angstrom": 1e-10, "inch": 0.0254, "foot": 0.3048}


def spelled_out(units: str) -> str:
    """OME-Zarr allows other units too, which stay as they are."""
    word = units.split(" since ")[0].replace("metre", "meter")
    word = word[:-1] if re.fullmatch(f"({_SPELLED_OUT})s", word) else word
    return _UNITS.get(word, word)


def in_metres(units: str) -> float | None:
    return _METRES.get(spelled_out(units))
