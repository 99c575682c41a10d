"""The attributes of a subset: its own transform, its own bands, and no range of the whole."""

import json
import re
from collections.abc import Hashable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from xpool.graph.taken import Cells
from xpool.labels import decoding
from xpool.labels.attributes import Attributes, still_true, without
from xpool.labels.bands import colours

_LISTS_BY_BAND = ("scales", "offsets", "band_names", "band_units", "long_name", "nodatavals")
_COVERAGE = re.compile(
    r"time_coverage_(start|end|duration)|geospatial_vertical_(min|max)"
    r"|(north|south|east|west)ernmost_(lat|long)itude",
    re.IGNORECASE,
)


def without_ranges(attrs: Mapping[Any, Any]) -> Attributes:
    """The cells are still as they are stored, so all that decodes them stays."""
    kept = {*still_true(attrs), *decoding.ATTRIBUTES}
    return {k: one for k, one in attrs.items() if k in kept and not _COVERAGE.fullmatch(str(k))}


def of_bands(attrs: Attributes, bands: Cells, count: int) -> Attributes:
    """``count`` is the source's number of bands."""

    def chosen(items: Any) -> Any:
        return [items[band] for band in bands.indices] if len(items) == count else items

    # Beside bands of other kinds, such as alpha, a palette is only the first one's.
    loses_palette = bands.runs[0].start > 0 and colours(attrs)
    result = without(attrs, "palette") if loses_palette else dict(attrs)
    for key in attrs.keys() & _LISTS_BY_BAND:
        if np.ndim(attrs[key]) == 1:
            result[key] = chosen(attrs[key])
    if "band_tags" in attrs:
        result["band_tags"] = json.dumps(chosen(json.loads(attrs["band_tags"])))
    if named := colours(attrs):
        result["color_interpretation"] = " ".join(chosen(named))
    return result


def of_image(ome: Mapping[str, Any], cells: Mapping[Hashable, Cells]) -> dict[str, Any]:
    """What an OME-Zarr says of its channels, of the size of its cells, and of the plane to show."""
    ome = deepcopy(dict(ome))
    image, omero = ome["image"], ome.get("omero") or {}
    steps = image["datasets"][0].get("coordinateTransformations", [])
    for place, axis in enumerate(image.get("axes", "tczyx")):
        name = axis if isinstance(axis, str) else axis["name"]
        if (chosen := cells.get(name)) is None:
            continue
        if name == "c" or (not isinstance(axis, str) and axis.get("type") == "channel"):
            if channels := omero.get("channels"):
                omero["channels"] = [channels[n] for n in chosen.indices if n < len(channels)]
            continue
        for step in (step for step in steps if "scale" in step):
            step["scale"][place] *= abs(chosen.step or 1)
        if (key := f"default{name.upper()}") in (shown := omero.get("rdefs", {})):
            shown[key] = int(abs(chosen.indices - shown[key]).argmin())
    return ome
