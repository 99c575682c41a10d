"""Where each file of a series lies along the dimensions in which the files differ."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import xarray as xr

from xpool.sources.members import Member, label_names, unlike


class Layout(NamedTuple):
    """The files along one dimension."""

    spans: Sequence[slice]
    """Each one's cells."""
    labels: xr.Variable | None

    @property
    def size(self) -> int:
        return int(max(one.stop for one in self.spans))


def differing_dims(files: Sequence[Member]) -> list[Hashable]:
    """Dimensions with other labels in some files, and scalars that tell the rest apart."""
    names = label_names(files[0].dataset)
    keys = {name: [file.key(name) for file in files] for name in names}
    differing = [name for name in names if len({*keys[name]}) > 1]
    found = [name for name in differing if any(name in file.dataset.sizes for file in files)]

    def count_places(dims: Iterable[Hashable]) -> int:
        return len({*zip(*(keys[dim] for dim in dims), strict=True)}) or 1

    for name in differing:
        if count_places([*found, name]) > count_places(found):
            found.append(name)
    return [name for name in names if name in found]


def in_given_order(files: Sequence[Member]) -> dict[Hashable, Layout]:
    """For files that no label tells apart."""
    first = files[0].dataset
    candidates = (*sorted(first.encoding.get("unlimited_dims", ())), "batch", "time", "Time")
    for dim in (dim for dim in candidates if dim in first.dims):
        if dim in first.variables:
            raise overlapping(files[0], files[1], [dim])
        return {dim: Layout(_end_to_end(file.dataset.sizes.get(dim, 1) for file in files), None)}
    names = np.array([PurePath(file.name).name for file in files], object)
    return {"file": Layout(_end_to_end([1] * len(files)), xr.Variable("file", names))}


def by_labels(files: Sequence[Member], dim: Hashable) -> Layout:
    """Numbers are put in order, and may not overlap. Other labels keep the files' order."""
    keys = [file.key(dim) for file in files]
    distinct: dict[Hashable, Member] = {}
    for key, file in zip(keys, files, strict=True):
        distinct.setdefault(key, file)
    labels = {key: file.labels(dim) for key, file in distinct.items()}
    order = [key for key, values in labels.items() if values.size]
    if labels[keys[0]].dtype.kind in "iufmM":
        falls = any(labels[key][0] > labels[key][-1] for key in order)
        order.sort(key=lambda key: labels[key][0], reverse=falls)
        for earlier, later in pairwise(order):
            last, following = labels[earlier][-1], labels[later][0]
            if last <= following if falls else last >= following:
                raise overlapping(distinct[earlier], distinct[later], [dim])
    spans = dict(zip(order, _end_to_end(len(labels[key]) for key in order), strict=True))
    values = np.concatenate([labels[key] for key in order])
    whole = xr.Variable([dim], values, files[0].dataset.variables[dim].attrs)
    return Layout([spans.get(key, slice(0, 0)) for key in keys], whole)


def overlapping(one: Member, other: Member, dims: Collection[Hashable]) -> Exception:
    return unlike(one, other, f"they overlap along {' and '.join(repr(str(dim)) for dim in dims)}")


def _end_to_end(sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
