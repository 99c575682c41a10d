"""Attributes: all stay, except those that pooling makes false."""

import json
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from xpool.labels import decoding
from xpool.labels.kinds import CLASS_ATTRIBUTES
from xpool_kernels.reductions import VARIANCE, Reduction

Attributes: TypeAlias = dict[Any, Any]

_STALE = re.compile(
    r"""actual_(range|min|max)|(data|unpacked_valid)_(range|min|max)|(min|max)(imum)?(_?val(ue)?)?
    |statistics_.*|_?chunk_?sizes?|number_of_(lines|columns|rows|samples)
    |res|(?!.*(time|temporal|vertical|spectral|radiometric))(.*[_ ])?(resolution|spacing|step)
    |geospatial_(lat|lon)_(min|max)|geospatial_bounds|(spatial|proj):bbox|_quantize.*
    |grib_(n[xyij]?|numberofpoints|.directionincrement.*|d[xy]inmetres|.*of(fir|la)stgridpoint.*)
    |(west-east|south-north)_(grid_dimension|patch_.*)""",
    re.VERBOSE | re.IGNORECASE,
)
_TIME_STEP = re.compile(
    r"frequency|delta_t|avg_period|.*(time|temporal).*(resolution|step|increment)", re.IGNORECASE
)
_QUANTITY = ("units", "band_units", "band_tags", "standard_name", "cell_methods")


def without(attrs: Mapping[Any, Any], *keys: str) -> Attributes:
    return {key: value for key, value in attrs.items() if key not in keys}


def still_true(attrs: Mapping[Any, Any]) -> Attributes:
    """Without the ranges, resolutions, statistics and encoding of the source."""
    kept = without(attrs, *decoding.ATTRIBUTES)
    return {key: value for key, value in kept.items() if not _STALE.fullmatch(str(key))}


def without_time_step(attrs: Mapping[Any, Any]) -> Attributes:
    return {key: value for key, value in attrs.items() if not _TIME_STEP.fullmatch(str(key))}


def of_result(
    attrs: Mapping[Any, Any],
    reduction: Reduction,
    dims: Sequence[Hashable],
    *,
    kept: Collection[str],
    weight_units: str | None,
) -> Attributes:
    """``kept`` are those of the class attributes that still fit the values.

    ``weight_units`` is None without weights, and "" if theirs are unknown.
    """
    gone = [key for key in CLASS_ATTRIBUTES if key not in kept]
    gone += ["standard_name", "units_metadata"] * (reduction.counts or reduction.by_class)
    result = still_true(without(attrs, *gone))
    is_difference = reduction.is_spread or reduction.statistic == VARIANCE
    if is_difference and str(result.get("units_metadata")).startswith("temperature"):
        result["units_metadata"] = "temperature: difference"
    if "band_tags" in result:
        result["band_tags"] = json.dumps(
            [without(one, *gone) for one in json.loads(result["band_tags"])]
        )
    if reduction.counts:
        result = without(result, "units", "band_units", "calendar")
        if weight_units != "":
            result["units"] = weight_units or "1"
    elif reduction.by_class:
        result = without(result, "band_units", "calendar") | {"units": "1"}
    elif reduction.sums and weight_units not in (None, "", "1"):
        result = _with_units(without(result, "standard_name"), f"({{}}) {weight_units}")
    elif reduction.statistic.degree == 2 or reduction.is_spread:
        if " since " in str(result.get("units")):  # Dates spread by a duration.
            result = without(result, "calendar") | {"units": result["units"].split()[0]}
        result = _with_units(result, "{}" if reduction.degree == 1 else "({})^2")
    if not reduction.keeps_scale:  # These are no colours, and no opacity.
        result = without(result, "color_interpretation")
    method, comment = reduction.cf_method, reduction.cf_comment
    is_weighted = weight_units is not None and not reduction.counts
    if comments := ", ".join(filter(None, [comment, "weighted" * is_weighted])):
        method += f" (comment: {comments})"
    step = "".join(f"{dim}: " for dim in dims) + method
    return result | {"cell_methods": f"{result.get('cell_methods', '')} {step}".strip()}


def _with_units(attrs: Attributes, pattern: str) -> Attributes:
    def changed(units: Any) -> Any:
        if isinstance(units, list):
            return list(map(changed, units))
        is_plain = not isinstance(units, str) or not units or (units, pattern) == ("1", "({})^2")
        return units if is_plain else pattern.replace("{}", units, 1)

    return attrs | {key: changed(attrs[key]) for key in ("units", "band_units") if key in attrs}


def of_gradient(attrs: Mapping[Any, Any], name: Hashable) -> Attributes:
    result = still_true(without(attrs, *CLASS_ATTRIBUTES, *_QUANTITY, "color_interpretation"))
    return result | {"long_name": f"gradient with respect to {attrs.get('long_name') or name}"}


def own_steps(attrs: Mapping[Any, Any]) -> list[str]:
    """The calls of xpool in a history."""
    return re.findall(r"xpool\.\w+\(.*\)", str(attrs.get("history", "")))


def with_history(attrs: Mapping[Any, Any], step: str) -> Attributes:
    """The step has no time stamp, so that the same job always gives the same result."""
    earlier = attrs.get("history")
    lines = earlier if isinstance(earlier, list | tuple) else [] if earlier is None else [earlier]
    earlier = "\n".join(map(str, lines))
    return {**attrs, "history": f"{earlier}\n{step}".strip()}
