"""`xpool.open`: what a job reads, for Python."""

import os
import warnings
from collections.abc import Hashable, Sequence
from uuid import uuid4

import dask.array as da
import xarray as xr

from xpool.graph.derived import derived
from xpool.graph.expr import stored
from xpool.labels import decoding
from xpool.labels.attributes import without
from xpool.labels.kinds import gap_flags
from xpool.labels.references import KEYS
from xpool.labels.roles import find_data
from xpool.operations.choosing import check_exists
from xpool.operations.selection import labels_of, only
from xpool.sources.opening import Sources, UnconfinedResolver

_Path = str | os.PathLike[str]


def open(
    source: _Path | Sequence[_Path],
    *,
    group: str | None = None,
    variables: str | Sequence[Hashable] | None = None,
) -> xr.Dataset:
    """Open anything that a job can read, without reading its values.

    Parameters
    ----------
    source : str, path, or a list of them
        A path or URL of a file, a store or a folder of slices. A glob or a list is a series or a
        mosaic.
    group : str, optional
        A group of the source, a level of a pyramid, a series of an OME-TIFF, or GRIB's level type.
    variables : str or sequence of str, optional
        Those to keep, with their labels. By default, all.

    Returns
    -------
    Dataset
        Its data is backed by Dask, in whole stored chunks. Packed values are unpacked, missing
        floats are NaN, and times are decoded. Other integers stay so, with a ``_FillValue``.

    Raises
    ------
    PoolingError
        If the source cannot be read.
    """
    names = [source] if isinstance(source, str | os.PathLike) else source
    sources = Sources(UnconfinedResolver())
    wanted = [variables] if isinstance(variables, str) else [*(variables or ())]
    dataset = sources.open([os.fspath(name) for name in names], group, [*map(str, wanted)])
    for warning in sources.warnings:
        warnings.warn(warning, stacklevel=2)
    if variables is not None:
        for name in wanted:
            check_exists(dataset, name, "variables")
        dataset = only(dataset, [*wanted, *labels_of(dataset, wanted)])
    data = {*find_data(dataset)}
    own = {name: _decoded(name, one, name in data) for name, one in dataset.variables.items()}
    dataset = xr.Dataset(own, attrs=dataset.attrs).set_coords([*dataset.coords])
    return xr.decode_cf(dataset, mask_and_scale=False, decode_coords=False, decode_timedelta=False)


def _decoded(name: Hashable, variable: xr.Variable, is_data: bool) -> xr.Variable:
    """As a job decodes it, which xarray's rules would not always do."""
    expr, attrs = stored(name, variable), variable.attrs
    if variable.dtype.kind in "iuf":
        how = decoding.find_decoding(variable)
        expr = how.apply(name, variable)
        attrs = without(
            decoding.with_unsigned_flags(variable), *decoding.ATTRIBUTES, *gap_flags(variable)
        )
        attrs |= {} if how.nodata is None else {"_FillValue": how.nodata}
    cells = derived(expr)
    if is_data or variable.ndim > 1:
        unit = tuple(next(expr.leaves()).read_unit.get(dim, 1) for dim in expr.dims)
        sizes = -1 if expr.dtype.hasobject or not cells.size else "auto"
        chunks = da.core.normalize_chunks(sizes, expr.shape, dtype=expr.dtype, previous_chunks=unit)
        cells = cells.chunk(chunks, name=f"open-{uuid4().hex}")
    kept = {key: one for key, one in variable.encoding.items() if key in KEYS}
    return xr.Variable(variable.dims, cells.data, attrs, kept)
