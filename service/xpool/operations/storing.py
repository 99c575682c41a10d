"""Results that go back into the integers of their source, though they are pooled as floats."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.graph.expr import Expr, mapped
from xpool.labels.attributes import Attributes
from xpool.labels.bands import WHITE_IS_ZERO, colours
from xpool.labels.decoding import Decoding, find_decoding, with_sign
from xpool.labels.fills import declared
from xpool.labels.kinds import has_grey_ramp
from xpool.labels.packing import ATTRIBUTES as PACKING
from xpool.labels.packing import Packing, find_packing
from xpool.operations.layout import Computed
from xpool.operations.request import Request
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array, DType, as_cell, limits, to_integer
from xpool_kernels.reductions import find_reduction

# Unpacking errs by far less, and must not decide which way a half is rounded.
_DECIMALS = 6


@dataclass(frozen=True)
class Storage:
    """The integers that stand for a result's values."""

    dtype: DType
    packing: Packing | None
    marker: Any
    """For missing cells. If ``dtype`` has none to spare, it is of the next wider type."""
    is_transparent: bool
    """Missing cells are 0, since the alpha band marks them."""
    selects: bool
    is_circular: bool

    @property
    def attrs(self) -> Attributes:
        marked = {} if self.marker is None else {"_FillValue": self.marker}
        return marked | dict(self.packing.attrs if self.packing else {})

    @property
    def held_as(self) -> DType:
        return self.dtype if self.marker is None else np.dtype(self.marker.dtype)

    def apply(self, result: Expr) -> Expr:
        applied = self.packing.applied if self.packing else mapped
        return applied(self._pack, result, self.held_as, 6 * 8)

    def _pack(self, values: Array, scale: Any = 1, offset: Any = 0) -> Array:
        raw = ((values.astype(np.float64) - offset) / scale).round(_DECIMALS)
        if self.is_circular:  # The type may have room only for -180 to 180.
            raw = np.where(raw > limits(self.dtype)[1], (raw - 360 / scale).round(_DECIMALS), raw)
        if self.selects:  # They came from this type, by way of float32 perhaps.
            raw = raw.clip(*limits(self.dtype))
        if self.held_as == self.dtype and not self.is_transparent:
            return to_integer(raw, None, self.dtype, self.marker)
        missing = np.isnan(raw)
        whole = to_integer(np.where(missing, 0, raw), None, self.dtype, None)
        return whole if self.marker is None else np.where(missing, self.marker, whole)


def stored_type(variable: xr.Variable, decoding: Decoding) -> DType:
    return np.dtype(str(variable.encoding.get("masked_type", decoding.raw_type)))


def asked_dtype(variable: xr.Variable, decoding: Decoding, reduction: str, request: Request) -> Any:
    """Images stay images: in a pyramid, and in a GeoTIFF that needs whole numbers for its greys."""
    is_shaded = has_grey_ramp(variable) or WHITE_IS_ZERO in colours(variable.attrs)
    stays_an_image = request.has_levels or (
        is_shaded and request.format and request.format.is_image
    )
    is_plain = stored_type(variable, decoding).kind in "iu" and not decoding.packing
    keeps_type = stays_an_image and is_plain and find_reduction(reduction).is_average
    return "same" if request.dtype is None and keeps_type else request.dtype


def find_storage(
    variable: xr.Variable,
    decoding: Decoding,
    reduction: str,
    request: Request,
    *,
    has_alpha: bool,
    has_sparse_windows: bool,
) -> Storage | None:
    """None where the kernels' own result serves."""
    record = find_reduction(reduction)
    asked, selects = request.dtype, record.selects and not request.pads_with_constant
    dtype, packing = stored_type(variable, decoding), decoding.packing
    marker = decoding.marker(dtype) if dtype.kind in "iu" else None
    if dtype.kind == "f" and (packing := find_packing(encoding := variable.encoding)):
        # xarray has unpacked it, so only the name of the file's type asks for that.
        dtype = with_sign(np.dtype(encoding.get("dtype", dtype)), encoding)
        marker = next((as_cell(one, dtype) for one in declared(encoding)), None)
        asked = None if _is_same(asked) else asked
    is_masked = "masked_type" in variable.encoding
    if dtype.kind not in "iu" or not (packing or is_masked or has_alpha):
        return None
    packing = None if record.counts else packing
    can_hold = _can_hold(request, packing)
    if asked is not None and not (_is_same(asked) or _names(asked, dtype)):
        return None
    if asked is None and not (selects and can_hold and (request.format or not packing)):
        return None
    if request.format and not can_hold:
        raise PoolingError(
            f"Format {request.format.name} cannot hold its packing. Set a float dtype, or use "
            f"format {'geotiff' if packing and packing.is_by_band else 'zarr'}.",
            option="format",
        )

    marker = as_cell(request.nodata, dtype) if marker is None and not packing else marker
    has_gaps = request.min_count > 1 or has_sparse_windows or request.nodata is not None
    has_gaps = (
        has_gaps or is_masked or decoding.masks_unpacked or (has_alpha and not request.skipna)
    )
    if record.counts:
        marker = None
    elif marker is None and has_gaps:
        if dtype.itemsize == 8 or (packing and asked is None):
            return None
        marker = np.dtype(f"i{2 * dtype.itemsize}").type(-(256 ** (2 * dtype.itemsize) // 2))
    return Storage(
        dtype, packing, marker, has_alpha and marker is None, selects, record.is_circular
    )


def rounding_warnings(source: xr.Dataset, results: Mapping[Hashable, Computed]) -> list[str]:
    """Packed values are often fractions, such as reflectances, which whole numbers would erase."""
    rounded = [
        name
        for name, one in results.items()
        if one.expr.dtype.kind in "iu"
        and not (one.reduction and find_reduction(one.reduction).counts)
        if find_decoding(source.variables[name]).packing and one.attrs.keys().isdisjoint(PACKING)
    ]
    fix = "Use dtype 'same' to keep the packing."
    return [f"dtype rounds the unpacked values of {listed(rounded)}. {fix}"] if rounded else []


def _can_hold(request: Request, packing: Packing | None) -> bool:
    held = request.format.packing if request.format else "by band"
    return packing is None or held == "by band" or (held != "none" and not packing.is_by_band)


def _is_same(asked: Any) -> bool:
    return isinstance(asked, str) and asked == "same"


def _names(asked: Any, dtype: DType) -> bool:
    try:
        return bool(np.dtype(asked).newbyteorder("=") == dtype)
    except (TypeError, ValueError, SyntaxError):  # The kernels will refuse it.
        return False
