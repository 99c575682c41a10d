"""Reading a file of a long series by its differences from one that was read in full."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from xpool.formats.variables import unindexed
from xpool.graph.derived import Reader, on_demand
from xpool.labels.attributes import Attributes
from xpool_kernels.dtypes import Array

Matters: TypeAlias = Callable[[str], bool]
"""Whether an attribute of this name decides what values mean, or where they lie."""


class Glance(NamedTuple):
    """The little of a file that is read. Its other attributes are taken to be its model's."""

    kind: Hashable
    """Files of one kind can be models for one another."""
    own: Callable[[xr.Dataset], Mapping[Hashable, xr.Variable]]
    """Its variables, given the model. It raises if that has more than a glance sees."""

    def dataset(self, model: xr.Dataset) -> xr.Dataset | None:
        """None if anything is unusual. Reading the file in full then says what."""
        with suppress(Exception):
            variables = {**model.variables, **self.own(model)}
            return unindexed(variables, model.coords, model.attrs, model.encoding)
        return None

    def agrees_with(self, whole: xr.Dataset) -> bool:
        """Whether it has the labels and attributes that its own file gave when read in full."""
        if (seen := self.dataset(whole)) is None:
            return False
        pairs = zip(whole.variables.values(), seen.variables.values(), strict=True)
        return all(
            ours is theirs if ours._in_memory else ascii(ours.attrs) == ascii(theirs.attrs)
            for ours, theirs in pairs
        )


def like(model: xr.Variable, cells: Array | Reader, attrs: Attributes) -> xr.Variable:
    """With these cells and further attributes. What equals its model is not held twice."""
    attrs = {key: one for key, one in attrs.items() if one != model.attrs[key]}
    if not isinstance(cells, np.ndarray):
        variable = on_demand(cells, model.dims, model.shape, model.dtype, model.attrs | attrs)
    elif not attrs and cells.tobytes() == model.data.tobytes():
        return model
    else:
        variable = xr.Variable(model.dims, cells, model.attrs | attrs, fastpath=True)
    variable.encoding = model.encoding
    return variable
