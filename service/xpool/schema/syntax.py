"""How options are written: in JSON, and as the text that people type after a flag.

Text that is not understood is passed on as it is, so that the request model words every refusal.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from xpool_kernels import PoolingError
from xpool_kernels.checks import as_keyword, as_type_name, as_whole


@dataclass(frozen=True)
class Syntax:
    """One way to write a value, which several options may share."""

    metavar: str
    parse: Callable[[str], Any] = str
    """From a flag's text to JSON."""
    page_reader: Literal["plain", "number", "sizes", "mapping", "location"] = "plain"
    """Its counterpart in the web page's typed.js."""
    normalisers: tuple[Callable[[Any], Any], ...] = ()
    """Applied to each item of a JSON value before it is checked."""
    as_json: str = ""
    """The accepted values, in words. ``{choices}`` stands for the option's own."""
    as_text: str | None = None
    """Likewise for typed text, where that differs."""

    def normalise(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.normalise(one) for one in value]
        if isinstance(value, dict):  # Its keys are the source's own names.
            return {name: self.normalise(one) for name, one in value.items()}
        for normaliser in self.normalisers:
            value = normaliser(value)
        return value


def _number(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _dims(text: str) -> list[Any]:
    """Plain digits stay text, since they may be a dimension's name."""
    return [int(name) if re.fullmatch(r"-\d+", name) else name for name in _names(text)]


def _one_or_more(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _sizes(text: str) -> Any:
    sizes = [_number(part.strip()) for part in re.split(r"[,xX\u00d7]", text.strip("[]() "))]
    return [sizes[:2], sizes[2:]] if len(sizes) == 4 else _one_or_more(sizes)


def _mapping(text: str) -> Any:
    entries = [entry.rpartition("=") for entry in _names(text)]
    if not entries or not all(name for name, _, _ in entries):
        return text
    names = [name.strip() for name, _, _ in entries]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise PoolingError(f"{text!r} names {repeated[0]!r} more than once. Give each name once.")
    return {name.strip(): _number(value.strip()) for name, _, value in entries}


SWITCH = Syntax("", as_json="true or false", as_text="")
NAMES = Syntax("NAME,...", _names)
DIMS = Syntax("ROWS,COLUMNS", _dims, normalisers=(as_whole,))
TYPE = Syntax(
    "TYPE", str, "plain", (as_type_name,), "a NumPy name, or 'same'", "such as float32, or same"
)
GROUP = Syntax("PATH")
PATH = Syntax("PATH", page_reader="location")
DATA = replace(
    PATH,
    as_json="a path or glob in a data root, a list of them, 'upload:ID' or 'job:ID'",
    as_text="a path, or a glob such as days/*.nc that joins a series",
)
VARIABLE = Syntax(
    "NAME",
    as_json="a variable's name, 'area', or {'source': ..., 'variable': ...}",
    as_text="a variable's name, or area",
)
NUMBER = Syntax("NUMBER", _number, "number", (as_keyword,))
COUNT = Syntax("N", _number, "number", (as_whole,), "a whole number from 1")
FACTOR = replace(COUNT, as_json="a whole number from 2")
VERSION = replace(COUNT, as_json="one of {choices}")
PAIR = Syntax("N|RxC", _sizes, "sizes", (as_whole,), f"{COUNT.as_json}, or a pair", "3, or 2x4")
WIDTHS = Syntax(
    "N|RxC|T,B,L,R",
    _sizes,
    "sizes",
    (as_whole, as_keyword),
    "a whole number from 0, a pair, [[top, bottom], [left, right]], 'same' or 'same_lower'",
    "1, 1x2, same, same_lower, or top, bottom, left, right",
)
SIZE_PER_DIM = Syntax(
    "DIM=N,...",
    _mapping,
    "mapping",
    (as_whole,),
    "a whole number from 1 per dimension name",
    "such as time=1, lat=512",
)
KEYWORD = Syntax("NAME", normalisers=(as_keyword,), as_json="one of {choices}")
KEYWORD_MAP = Syntax("VAR=NAME,...", _mapping, "mapping", as_text="such as ice=max, rain=sum")
KEYWORD_OR_PAIR = replace(
    KEYWORD,
    metavar="MODE[,MODE]",
    parse=lambda text: _one_or_more(_names(text)),
    as_json="one of {choices}; or a pair",
)
KEYWORD_OR_MAP = replace(
    KEYWORD,
    metavar="NAME|VAR=NAME,...",
    parse=_mapping,
    as_json="one of {choices}; or one per variable, with '*' for the rest",
)
