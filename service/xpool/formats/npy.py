"""NumPy's .npy files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xpool.formats.variables import UNNAMED, default_dims, on_demand
from xpool_kernels import PoolingError


def read(path: Path, group: str | None) -> xr.Dataset:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        if "objects" in str(error):
            raise PoolingError(
                "it holds pickled Python objects. Save an array of numbers."
            ) from error
        raise PoolingError("it is truncated or damaged. Copy or download it again.") from error
    dims = default_dims(array.ndim)
    return xr.Dataset(
        {UNNAMED: on_demand(partial(_read, path), dims, array.shape, array.dtype, {})}
    )


def _read(path: Path, box: tuple[slice, ...]) -> Any:
    return np.array(np.load(path, mmap_mode="r", allow_pickle=False)[box])
