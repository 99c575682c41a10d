"""What workers run. A task reads and writes files itself, so any task can run again."""

import shutil
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import zarr
from zarr.storage import LocalStore

from xpool.blueprint import Blueprint
from xpool.formats.outputs import Output
from xpool.recipe import Recipe, Region, as_slices, evaluate
from xpool_kernels import PoolingError

# A staging folder holds this file for as long as its job wants the tasks' work.
WANTED = "wanted"


def write_block(recipe: Recipe, region: Region, array: Path, staging: Path) -> None:
    with _while_wanted(staging):
        values = evaluate(recipe, region)
        # With every chunk on disk, a missing one is a fault and never just missing data.
        _open(array, "r+").with_config({"write_empty_chunks": True})[as_slices(region)] = values


def write_file(
    result: Blueprint, arrays: Mapping[Hashable, Path], output: Output, path: Path, staging: Path
) -> None:
    with _while_wanted(staging):
        values = {name: da.from_zarr(_open(array, "r")) for name, array in arrays.items()}
        output.writer.write(result.assemble(values), result.dims, path)


def _open(array: Path, mode: Any) -> Any:
    return zarr.open_array(LocalStore(array, read_only=mode == "r"), mode=mode)


@contextmanager
def _while_wanted(staging: Path) -> Iterator[None]:
    if not (staging / WANTED).exists():
        raise PoolingError(
            f"A worker cannot see {staging.parent}. Every worker needs the data and the store "
            "at the same paths as the service."
        )
    try:
        yield
    finally:
        # Dask cannot stop a running task, and its write brings a removed folder back.
        if not (staging / WANTED).exists():
            shutil.rmtree(staging, ignore_errors=True)
