"""How options are written: in JSON, and as the text that people type after a flag.

Text that is not understood is passed on as it is, so that the request model words every refusal.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias
from unicodedata import normalize

import numpy as np

from xpool_kernels import PoolingError
from xpool_kernels.checks import as_keyword, as_type_name, as_whole

_Reader: TypeAlias = Literal[
    "plain",
    "number",
    "location",
    "names",
    "list",
    "mapping",
    "sizes",
    "lengths",
    "widths",
    "labels",
    "reductions",
    "numbers",
    "footprint",
    "factors",
]
# Between the sides of a window. An x inside a word, as in max, is a letter.
_BETWEEN = re.compile(
    r"[,;*\u00d7]|(?<=[\d.\s])x|x(?=[\d\s]|all|same)|(?<=\d)\s+(?=[-\u2212]?\d)", re.I
)
_ONE_OR_TWO = re.compile(r"(?=.*\d,\d)[^.=(\[{]*|\d+,\d{3}\.\d*")
_BEFORE_UNNAMED = re.compile(r"[,;](?=[^=,;]*\w[^=,;]*(?:[,;]|$))")
_BRACKETS = re.compile(r"[(\[]|,?\s*[)\]]")


@dataclass(frozen=True)
class Syntax:
    """One way to write a value, which several options may share."""

    metavar: str
    parse: Callable[[str], Any] = str
    """From a flag's text to JSON."""
    page_reader: _Reader = "plain"
    """Its counterpart in the web page's typed.js."""
    normalisers: tuple[Callable[[Any], Any], ...] = ()
    """Applied to each item of a JSON value before it is checked."""
    as_json: str = ""
    """The accepted values, in words. ``{choices}`` stands for the option's own."""
    as_text: str | None = None
    """Likewise for typed text, where that differs."""
    repeats: bool = False
    """Its flag may be given several times, and the texts are joined by commas."""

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
            return kind(text.replace("\u2212", "-"))
    return text


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _dims(text: str) -> list[Any]:
    """Plain digits stay text, since they may be a dimension's name."""
    return [int(name) if re.fullmatch(r"-\d+", name) else name for name in _names(text)]


def _one_or_more(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def each_once(entries: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in entries:
        if name in found:
            raise PoolingError(f"The map names {name!r} more than once. Give each name once.")
        found[name] = value
    return found


def _entries(text: str) -> list[tuple[str, str]]:
    """Each item's name and value. One without a name has ""."""
    items = (item.rpartition("=") for item in _names(text.replace(";", ",")))
    return [(name.strip(), value.strip()) for name, _, value in items]


def _json(text: str) -> Any:
    with suppress(json.JSONDecodeError, RecursionError):
        return json.loads(text, object_pairs_hook=each_once)
    return text


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def _mapping(text: str, read: Callable[[str], Any] = _number) -> Any:
    if _is_json(text):
        return _json(text)
    if not (entries := _entries(text)) or not all(name for name, _ in entries):
        return text
    return each_once((name, read(value)) for name, value in entries)


def _sizes(text: str, read: Callable[[str], Any] = _number) -> Any:
    """One value, one for each dimension in turn, or a map. ``(3,)`` is a list of one."""
    if "=" in text or _is_json(text):
        return _mapping(text, read)
    parts = [one.strip() for one in _BETWEEN.split(_BRACKETS.sub("", normalize("NFKC", text)))]
    # A gap, as in 2x, may be a shell variable that was not set.
    if not all(parts):
        return text
    items = [*map(read, parts)]
    is_list = re.search(r",\s*[)\]]", text) or any(isinstance(one, list) for one in items)
    return items if is_list else _one_or_more(items)


def _several(text: str) -> Any:
    """Brackets make a list of one."""
    names = re.split(r"\s*[,;+\s]\s*", re.sub(r"""[][()'"]""", "", text).strip(" ,;"))
    return names if names[1:] or re.search(r"[(\[]", text) else names[0]


def _reductions(text: str) -> Any:
    """In a map, an item without a name is another reduction of the variable before it."""
    if _is_json(text):
        return _json(text)
    return _mapping(_BEFORE_UNNAMED.sub("+", text), _several) if "=" in text else _several(text)


def _numbers(text: str) -> list[Any]:
    return [*map(_number, re.findall(r"[^][(),;\s]+", text))]


def _footprint(text: str) -> Any:
    """A file is read here, so that a service need not see it."""
    if not text.strip().lower().endswith(".npy"):
        return _json(text) if text.lstrip().startswith("[") else text
    try:
        with Path(text.strip()).expanduser().open("rb") as file:
            return np.lib.format.read_array(file).tolist()
    except (OSError, ValueError, EOFError) as error:
        raise PoolingError(
            f"The footprint {text!r} cannot be read ({error}). Save its array with numpy.save."
        ) from error


def _factors(text: str) -> Any:
    if text.lstrip().startswith(("[", "{")):
        return _json(text)
    return _one_or_more([*map(_mapping, text.split("/"))]) if "=" in text else _number(text)


def _lengths(text: str) -> Any:
    """1,5 and 1,000.5 stay text, since each may be one number."""
    return text if _ONE_OR_TWO.fullmatch(text.strip()) else _sizes(text)


def _as_center(value: Any) -> Any:
    return "center" if value == "centre" else value


def _width(text: str) -> Any:
    return _one_or_more([_number(side.strip()) for side in text.split(":")])


def _widths(text: str) -> Any:
    widths = _sizes(text, _width)
    is_sides = isinstance(widths, list) and len(widths) == 4 and ":" not in text
    return [widths[:2], widths[2:]] if is_sides else widths


def _label(text: str) -> Any:
    """A number only if nothing is lost, since 007 may be a station's name."""
    is_plain = re.fullmatch(r"0|-?[1-9][0-9]{0,14}|-?(0|[1-9][0-9]{0,6})\.[0-9]{0,6}[1-9]", text)
    return _number(text) if is_plain else text


def _labels(text: str) -> Any:
    """An item without a name is another label of the dimension before it."""
    if _is_json(text):
        return _json(text)
    if not (entries := _entries(text)) or not entries[0][0]:
        return text
    lists: list[tuple[str, list[Any]]] = []
    for name, value in entries:
        if name:
            lists.append((name, []))
        lists[-1][1].append(_label(value.strip("[] ")))
    return each_once((name, _one_or_more(labels)) for name, labels in lists)


SWITCH = Syntax("", as_json="true or false", as_text="")
NAMES = Syntax("NAME,...", _names, "list")
DIMS = Syntax("DIM,...", _dims, "list", (as_whole,))
STEP = Syntax(
    "",
    as_json="an object with window or a grid, and any other option of a pooling",
    as_text="the flags after it are the next step's",
)
TYPE = Syntax(
    "TYPE", str, "plain", (as_type_name,), "a NumPy name, or 'same'", "such as float32, or same"
)
GROUP = Syntax("PATH")
DIM = Syntax("DIM")
TEXT = Syntax("TEXT")
PATH = Syntax("PATH", page_reader="location")
DATA = replace(
    PATH,
    as_json="a path or glob in a data root, a list of them, 'upload:ID' or 'job:ID'",
    as_text="a path, or a glob such as days/*.nc that joins a series",
)
WEIGHTS = Syntax(
    "NAME,...",
    lambda text: _one_or_more(_names(text)),
    "names",
    as_json="a variable's name, 'area', 'duration', a list of these to multiply, "
    "or {'source': ..., 'variable': ...} with one name",
    as_text="area, duration or a variable's name; several multiply, unless from another file",
)
MASK = Syntax(
    "NAME|TEST",
    as_json="a variable's name, a comparison such as 'lsm<0.5', "
    "or {'source': ..., 'variable': ...} with either",
    as_text="a variable that is not 0 there, or a comparison such as lsm<0.5",
)
LABELS = Syntax(
    "DIM=LABELS",
    _labels,
    "labels",
    as_json="for each dimension's name a label, a list of labels, or 'FIRST..LAST'",
    as_text="such as time=2020-06..2020-08, or level=500,850",
    repeats=True,
)
BOX = Syntax(
    "W,S,E,N",
    _sizes,
    "sizes",
    as_json="four numbers, [west, south, east, north]",
    as_text="west, south, east, north, such as -25,34,45,72",
)
NUMBER = Syntax("NUMBER", _number, "number", (as_keyword,))
FRACTION = replace(NUMBER, as_json="a number from 0 to 1")
COUNT = Syntax("N", _number, "number", (as_whole,), "a whole number from 1")
FACTOR = Syntax(
    "N|auto|DIM=N,.../...",
    _factors,
    "factors",
    (as_whole, as_keyword),
    "a whole number from 2, 'auto', a map from dimensions to factors, or a list of maps with one "
    "for each step",
    "2, auto, z=2, y=2, x=2, or a map for each step, such as y=2, x=2 / z=2, y=2, x=2",
)
VERSION = replace(COUNT, as_json="one of {choices}")
_OR_EACH = "a list with one for each pooled dimension; or a map from their names"
WINDOW = Syntax(
    "N|RxC|DIM=N,...",
    _sizes,
    "sizes",
    (as_whole,),
    f"{COUNT.as_json}, 'all', or such as '6h', '1D' or 'MS'; {_OR_EACH}",
    "3, 2x4, 1D, or time=MS, lat=2, lon=2",
)
STEPS = replace(WINDOW, as_json=f"{COUNT.as_json}; {_OR_EACH}", as_text="2, 1x2, or time=1")
SIZES = replace(STEPS, as_text="7, 120x240, or z=4")
LENGTHS = Syntax(
    "D|DYxDX|DIM=D,...",
    _lengths,
    "lengths",
    as_json=f"a number above 0; {_OR_EACH}",
    as_text="1.5 (with a decimal point), 1x1.25, or lat=1, lon=1.25",
)
WIDTHS = Syntax(
    "N|RxC|T,B,L,R|DIM=N:N,...",
    _widths,
    "widths",
    (as_whole, as_keyword),
    f"a whole number from 0, 'same' or 'same_lower'; {_OR_EACH}. "
    "In those, [before, after] is uneven",
    "1, 1x2, same, same_lower, time=6:0, or top, bottom, left, right",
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
KEYWORD_OR_CENTRE = replace(KEYWORD, normalisers=(as_keyword, _as_center))
REDUCTIONS = Syntax("NAME,...", _reductions, "reductions", as_text="such as p90, or min, max")
KEYWORD_MAP = replace(REDUCTIONS, as_text="such as ice=max, rain=sum+p90")
WHOLE_NUMBERS = Syntax(
    "N,...", _numbers, "numbers", (as_whole,), "a list of whole numbers", "such as 10, 20, 30"
)
FOOTPRINT = Syntax(
    "disc|JSON|FILE.npy",
    _footprint,
    "footprint",
    (as_keyword,),
    "'disc', or a list of rows of weights with the window's shape",
    "disc, or rows of weights such as [[1,2,1],[2,4,2],[1,2,1]]",
)
KEYWORD_PER_DIM = Syntax("DIM=MODE,...", _sizes, "sizes", as_text="such as lon=wrap, time=edge")
KEYWORD_ALONG = replace(
    KEYWORD,
    metavar="MODE,...|DIM=MODE,...",
    parse=_sizes,
    as_json=f"one of {{choices}}; {_OR_EACH}",
)
KEYWORD_OR_MAP = replace(
    KEYWORD,
    metavar="NAME,...|VAR=NAME+...,...",
    parse=_reductions,
    as_json="one of {choices}, or a percentile such as p90; a list of them; or either per "
    "variable, with '*' for the rest",
)
