"""Whatever can be uploaded, as one open file."""

import os
import shutil
import warnings
import zipfile
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO, TypeAlias

import xarray as xr

from xpool.client.downloads import local_path
from xpool.errors import about, explain
from xpool.formats.zarr.completeness import check_complete
from xpool.formats.zarr.reader import is_store
from xpool.graph.lazy import as_dask
from xpool.labelled.objects import as_dataset
from xpool.labels.attributes import without
from xpool.labels.decoding import ATTRIBUTES, as_floats
from xpool.labels.references import references
from xpool.storage import open_store
from xpool_kernels import PoolingError

Uploadable: TypeAlias = str | os.PathLike[str] | xr.DataArray | xr.Dataset

_CHUNK_SIZE: Any = "16MiB"


@contextmanager
def as_file(data: Uploadable, decode: bool | None = None) -> Iterator[tuple[str, BinaryIO]]:
    """A name and a file. Stores and objects pass through the temporary folder, not memory."""
    with ExitStack() as stack:
        if isinstance(data, str | os.PathLike):
            path = local_path(data)
        elif isinstance(data, xr.DataArray | xr.Dataset):
            path = Path(stack.enter_context(TemporaryDirectory(prefix="xpool-")), "data.zarr")
            _write(as_dataset(data, decode), path)
        else:
            raise PoolingError(
                f"Upload a path, a DataArray or a Dataset, not {type(data).__name__}. "
                "Wrap a plain array in xarray.DataArray."
            )
        name = path.name.encode(errors="replace").decode()
        if path.is_file():
            yield name, stack.enter_context(path.open("rb"))
        elif is_store(path):
            file = stack.enter_context(TemporaryFile())
            _zip(path, file)
            yield f"{name}.zip", file
        else:
            raise PoolingError(f"There is no file or Zarr store at {path}. Check the path.")


def _zip(store: Path, file: BinaryIO) -> None:
    """The same store always gives the same bytes, by which the service knows a retry."""

    def refuse(error: OSError) -> None:
        raise error  # A chunk that was left out would read as missing values.

    folders = os.walk(store, onerror=refuse, followlinks=True)
    with zipfile.ZipFile(file, "w") as archive:
        for path in sorted(Path(folder, name) for folder, _, names in folders for name in names):
            entry = zipfile.ZipInfo(str(path.relative_to(store)))
            entry.file_size = path.stat().st_size
            with path.open("rb") as content, archive.open(entry, "w") as member:
                shutil.copyfileobj(content, member)
        # The service could not tell, if the store is only a part of a result.
        check_complete(open_store(store.resolve()), archive.namelist())


def _write(dataset: xr.Dataset, path: Path) -> None:
    for name, variable in dataset.variables.items():
        with about(name):
            _prepare(name, variable)
    try:
        with warnings.catch_warnings(action="ignore"):
            writes = dataset.to_zarr(path, consolidated=False, compute=False)
    except (TypeError, ValueError) as error:
        raise PoolingError(
            f"The object cannot be saved as Zarr ({explain(error)}). Drop or convert that part."
        ) from error
    # A cluster's workers would write to temporary folders of their own.
    writes.compute(scheduler="threads")


def _prepare(name: Hashable, variable: xr.Variable) -> None:
    """Make it mean the same without its encoding, in chunks that Zarr can hold."""
    if variable.ndim >= 2 and variable.dtype.kind in "biufc":
        variable.data = variable.chunk({} if variable.chunks else _CHUNK_SIZE).data
        # xarray decodes values, but leaves their valid range in the file's units.
        says_more = {*variable.encoding} & {*ATTRIBUTES, "default_fill"} - {"dtype"}
        if variable.dtype.kind == "f" and (says_more or variable.encoding.get("doubt")):
            variable.data = as_dask(as_floats(name, variable.copy(deep=False)))
            variable.attrs = without(variable.attrs, *ATTRIBUTES)
    if variable.chunks:
        variable.data = variable.data.rechunk(variable.data.chunksize)
    # The rest describes the file that the object came from, and could round its values.
    variable.encoding = without(references(variable), "calendar")
