"""Refusals of kerchunk and Icechunk sources, which their own libraries open for xarray."""

import re

from xpool.storage.stores import ICECHUNK, WritableStore

_THEN = "and pool that in Python: xpool.pool(ds, window=2).to_netcdf(TARGET)."
KERCHUNK = (
    "it is a set of kerchunk references to other files. With kerchunk installed, open it as "
    f"ds = xarray.open_dataset(SOURCE, engine='kerchunk', chunks={{}}), {_THEN}"
)
ICECHUNK_REPOSITORY = (
    "it is an Icechunk repository. Open it as session = icechunk.Repository.open(STORAGE)"
    ".readonly_session('main'), with a STORAGE such as icechunk.local_filesystem_storage(PATH), "
    f"then ds = xarray.open_zarr(session.store, consolidated=False), {_THEN}"
)
# Version 0 has only Zarr's keys, and version 1 has them under refs.
_KERCHUNK_KEY = re.compile(rb'"(refs|templates|gen)"\s*:\s*[{\[]|\.z(group|array|attrs)"\s*:')


def is_kerchunk(json_head: bytes) -> bool:
    return bool(_KERCHUNK_KEY.search(json_head)) and b'"metadata"' not in json_head[:100]


def is_icechunk(store: WritableStore) -> bool:
    return any((store / key).is_file() for key in ICECHUNK)
