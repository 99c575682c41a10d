"""Whatever can be uploaded, as one open file."""

import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO, TypeAlias

import xarray as xr

from xpool.client.downloads import is_zarr_store, local_path
from xpool.errors import explain
from xpool.formats.completeness import check_complete
from xpool.formats.stores import keys_at
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES, find_decoding, unpack_bands
from xpool_kernels import PoolingError

Uploadable: TypeAlias = str | os.PathLike[str] | xr.DataArray | xr.Dataset

# The rest of an encoding describes the file that an object came from, and could round its values.
_LABELS = ("grid_mapping", "bounds", "climatology", "cell_measures", "formula_terms")
_CHUNK_SIZE: Any = "16MiB"


@contextmanager
def as_file(data: Uploadable) -> Iterator[tuple[str, BinaryIO]]:
    """A name and a file. Stores and objects pass through the temporary folder, not memory."""
    with ExitStack() as stack:
        if isinstance(data, str | os.PathLike):
            path = local_path(data)
        else:
            path = Path(stack.enter_context(TemporaryDirectory(prefix="xpool-")), "data.zarr")
            _write(_as_dataset(data), path)
        name = path.name.encode(errors="replace").decode()
        if path.is_file():
            yield name, stack.enter_context(path.open("rb"))
        elif is_zarr_store(path):
            file = stack.enter_context(TemporaryFile())
            _zip(path, file)
            yield f"{name}.zip", file
        else:
            raise PoolingError(f"There is no file or Zarr store at {path}. Check the path.")


def _zip(store: Path, file: BinaryIO) -> None:
    def refuse(error: OSError) -> None:
        raise error  # A chunk that was left out would read as missing values.

    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for folder, _, names in os.walk(store, onerror=refuse, followlinks=True):
            for path in (Path(folder, name) for name in names):
                archive.write(path, path.relative_to(store))
        # The service could not tell, if the store is only a part of a result.
        check_complete(keys_at(store.resolve(), None), archive.namelist())


def _as_dataset(data: object) -> xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data.copy()
    if not isinstance(data, xr.DataArray):
        raise PoolingError(
            f"Upload a path, a DataArray or a Dataset, not {type(data).__name__}. "
            "Wrap a plain array in xarray.DataArray."
        )
    name = "data" if data.name is None or data.name in data.coords else str(data.name)
    return unpack_bands(data).to_dataset(name=name).copy()


def _write(dataset: xr.Dataset, path: Path) -> None:
    for variable in dataset.variables.values():
        _prepare(variable)
    try:
        with warnings.catch_warnings(action="ignore"):
            writes = dataset.to_zarr(path, consolidated=False, compute=False)
    except (TypeError, ValueError) as error:
        raise PoolingError(
            f"The object cannot be saved as Zarr ({explain(error)}). Drop or convert that part."
        ) from error
    # A cluster's workers would write to temporary folders of their own.
    writes.compute(scheduler="threads")


def _prepare(variable: xr.Variable) -> None:
    """Make it mean the same without its encoding, in chunks that Zarr can hold."""
    if variable.ndim >= 2 and variable.dtype.kind in "biufc":
        variable.data = variable.chunk({} if variable.chunks else _CHUNK_SIZE).data
        # xarray decodes values, but leaves their valid range in the file's units.
        if variable.dtype.kind == "f" and {*variable.encoding} & {*ATTRIBUTES} - {"dtype"}:
            decoding = find_decoding(variable)
            variable.data = variable.data.map_blocks(decoding.decode, dtype=decoding.dtype)
            variable.attrs = without(variable.attrs, *ATTRIBUTES)
    if variable.chunks:
        variable.data = variable.data.rechunk(variable.data.chunksize)
    variable.encoding = {key: variable.encoding[key] for key in _LABELS if key in variable.encoding}
