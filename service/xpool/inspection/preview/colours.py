"""From values to pictures."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from xpool_kernels.dtypes import Array

# Lightness rises steadily along the first, and is highest at the middle of the second.
_RISING = bytes.fromhex("2b1055 3b3f8f 2a6f9e 1b9a93 55be6e b5d93f fdeb5a")
_DIVERGING = bytes.fromhex("173f87 4585c4 a6cbe5 f4f1ec f3b58f d45e43 851427")


@dataclass(frozen=True)
class ColourScale:
    low: float
    high: float
    stops: bytes = _RISING
    """Red, green and blue at even steps from low to high; or, for classes, for each number."""
    has_classes: bool = False

    def paint(self, values: Array) -> str:
        """A PNG as a data URL. Missing cells are transparent."""
        missing = np.isnan(values)
        known = np.where(missing, self.low, values).clip(self.low, self.high)
        stops = np.frombuffer(self.stops, np.uint8).reshape(-1, 3)
        places = np.arange(len(stops))
        # Halved first, so that a range as wide as the floats does not overflow.
        width = self.high / 2 - self.low / 2
        share = (known / 2 - self.low / 2) / width if width else np.full(known.shape, 0.5)
        at = known.round() if self.has_classes else share * places[-1]
        channels = [np.interp(at, places, one).round() for one in stops.T]
        pixels = np.stack([*channels, 255 * ~missing], axis=-1).astype(np.uint8)
        file = BytesIO()
        Image.fromarray(pixels).save(file, "PNG", compress_level=3)
        return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"

    def bar(self) -> str:
        share = np.linspace(0, 1, 256)
        return self.paint((self.low * (1 - share) + self.high * share)[None])


def find_scale(
    planes: Sequence[Array], attrs: Mapping[Any, Any], *, about_zero: bool = False
) -> ColourScale | None:
    """One that spans the finite values of all the planes. None if every cell is missing."""
    values = np.concatenate([one[~np.isnan(one)] for one in planes])
    if not values.size:
        return None
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (-1.0, 1.0)
    palette = np.asarray(attrs.get("palette", []))
    if palette.dtype.kind in "iu" and palette.size % 4 == 0 and 0 <= low <= high < palette.size / 4:
        rgb = palette.reshape(-1, 4)[:, :3].astype(np.uint8)
        return ColourScale(low, high, rgb.tobytes(), has_classes=True)
    if about_zero and low < 0 < high:
        return ColourScale(-max(-low, high), max(-low, high), _DIVERGING)
    return ColourScale(low, high)
