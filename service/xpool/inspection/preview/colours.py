"""From values to pictures."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from xpool.inspection.preview.document import ColourBar
from xpool_kernels.dtypes import Array


def _ramp(stops: str) -> Array:
    """Colours at even steps through these. The count is odd, so that one is in the middle."""
    colours = np.frombuffer(bytes.fromhex(stops), np.uint8).reshape(-1, 3)
    at = np.linspace(0, len(colours) - 1, 1025)
    channels = [np.interp(at, range(len(colours)), one) for one in colours.T]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


# Lightness rises steadily along the first, and is highest at the middle of the second.
_RISING = _ramp("2b1055 3b3f8f 2a6f9e 1b9a93 55be6e b5d93f fdeb5a")
_DIVERGING = _ramp("173f87 4585c4 a6cbe5 f4f1ec f3b58f d45e43 851427")


@dataclass(frozen=True)
class ColourScale:
    low: float
    high: float
    colours: Array
    """Red, green and blue at even steps from low to high."""

    def paint(self, values: Array) -> str:
        # Halved first, so that a range as wide as the floats does not overflow.
        width = self.high / 2 - self.low / 2
        shares = values.clip(self.low, self.high) / 2 - self.low / 2
        shares = shares / width if width else shares + 0.5
        places = np.nan_to_num(shares * (len(self.colours) - 1), copy=False).round()
        return as_png(self.colours, places.astype(np.int32), np.isnan(values))

    def bar(self) -> ColourBar:
        share = np.linspace(0, 1, 256)
        image = self.paint((self.low * (1 - share) + self.high * share)[None])
        return ColourBar(low=self.low, high=self.high, image=image)


def as_png(colours: Array, places: Array, missing: Array) -> str:
    """A data URL, with the colour at each cell's place. Missing cells are transparent."""
    pixels = np.dstack([colours.take(places, 0, mode="clip"), ~missing * np.uint8(255)])
    file = BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=3)
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"


def blank(shape: tuple[int, ...]) -> str:
    return as_png(_RISING, np.zeros(shape, np.uint8), np.ones(shape, bool))


def find_scale(
    planes: Sequence[Array], attrs: Mapping[Any, Any], *, about_zero: bool = False
) -> ColourScale | None:
    """One that spans the finite values of all the planes. None if every cell is missing."""
    if all(np.isnan(one).all() for one in planes):
        return None
    low = min(float(one.min(where=np.isfinite(one), initial=np.inf)) for one in planes)
    high = max(float(one.max(where=np.isfinite(one), initial=-np.inf)) for one in planes)
    low, high = (low, high) if low <= high else (-1.0, 1.0)
    if (palette := find_palette(attrs, low, high)) is not None:
        return ColourScale(low, high, palette[round(low) : round(high) + 1])
    if about_zero and low < 0 < high:
        return ColourScale(-max(-low, high), max(-low, high), _DIVERGING)
    return ColourScale(low, high, _RISING)


def find_palette(attrs: Mapping[Any, Any], low: float, high: float) -> Array | None:
    """The file's own colour for each whole number, if it has one for all of these."""
    palette = np.asarray(attrs.get("palette", []))
    fits = (
        palette.dtype.kind in "iu"
        and palette.size % 4 == 0
        and 0 <= low <= high <= palette.size / 4 - 1
    )
    return palette.reshape(-1, 4)[:, :3].astype(np.uint8) if fits else None
