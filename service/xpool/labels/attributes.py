"""Attributes: all stay, except those that pooling makes false."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from xpool.labels import decoding

Attributes: TypeAlias = dict[Any, Any]

_STALE = re.compile(
    r"""actual_(range|min|max)|(data|unpacked_valid)_(range|min|max)|(min|max)(imum)?(_?val(ue)?)?
    |statistics_.*|_?chunk_?sizes?|number_of_(lines|columns|rows|samples)
    |res|(?!.*(time|temporal|vertical|spectral|radiometric))(.*[_ ])?(resolution|spacing|step)
    |geospatial_(lat|lon)_(min|max)|geospatial_bounds|(spatial|proj):bbox|cell_measures
    |grib_(n[xy]|numberofpoints|.directionincrement.*|d[xy]inmetres|.*of(fir|la)stgridpoint.*)
    |(west-east|south-north)_(grid_dimension|patch_.*)""",
    re.VERBOSE | re.IGNORECASE,
)
_CLASSES = ("flag_values", "flag_masks", "flag_meanings", "palette")
_QUANTITY = ("units", "standard_name", "cell_methods")
_CF_METHODS = {
    "max": "maximum",
    "min": "minimum",
    "var": "variance",
    "std": "standard_deviation",
    "count": "sum (comment: of valid cells)",
}


def without(attrs: Mapping[Any, Any], *keys: str) -> Attributes:
    return {key: value for key, value in attrs.items() if key not in keys}


def still_true(attrs: Mapping[Any, Any]) -> Attributes:
    """Without the ranges, resolutions, statistics and encoding of the source."""
    kept = without(attrs, *decoding.ATTRIBUTES)
    return {key: value for key, value in kept.items() if not _STALE.fullmatch(str(key))}


def of_result(
    attrs: Mapping[Any, Any],
    reduction: str,
    dims: Sequence[Hashable],
    *,
    selects: bool,
    weight_units: str | None,
) -> Attributes:
    """``weight_units`` is None without weights, and "" if theirs are unknown."""
    result = still_true(attrs if selects else without(attrs, *_CLASSES))
    units = result.get("units")
    if reduction == "count":
        result = without(result, "units", "standard_name")
        if weight_units != "":
            result["units"] = weight_units or "1"
    elif reduction == "var" and isinstance(units, str) and units not in ("", "1"):
        result["units"] = f"({units})^2"
    elif reduction == "sum" and weight_units and weight_units != "1":
        result = without(result, "standard_name")
        if units:
            result["units"] = f"({units}) {weight_units}"
    method = _CF_METHODS.get(reduction, reduction)
    if weight_units is not None and reduction != "count":
        method += " (comment: weighted)"
    step = "".join(f"{dim}: " for dim in dims) + method
    return result | {"cell_methods": f"{result.get('cell_methods', '')} {step}".strip()}


def of_gradient(attrs: Mapping[Any, Any], name: Hashable) -> Attributes:
    result = still_true(without(attrs, *_CLASSES, *_QUANTITY))
    return result | {"long_name": f"gradient with respect to {attrs.get('long_name') or name}"}


def with_history(attrs: Mapping[Any, Any], step: str) -> Attributes:
    """The step has no time stamp, so that the same job always gives the same result."""
    earlier = attrs.get("history")
    lines = earlier if isinstance(earlier, list | tuple) else [] if earlier is None else [earlier]
    earlier = "\n".join(map(str, lines))
    return {**attrs, "history": f"{earlier}\n{step}".strip()}
