"""Groups of variables, in NetCDF and in Zarr, and finding the one to read."""

from collections.abc import Mapping
from itertools import count
from typing import Protocol, Self, TypeVar

import xarray as xr

from xpool.errors import TooLargeError, listed
from xpool_kernels import PoolingError

# Links between groups can make a small file an endless tree.
_MOST_VISITS = 20_000


class Group(Protocol):
    """A node in a file's tree of groups."""

    @property
    def parent(self) -> Self | None: ...

    @property
    def groups(self) -> Mapping[str, Self]: ...

    @property
    def variables(self) -> Mapping[str, xr.Variable]: ...

    def has_data(self) -> bool:
        """Whether it has something to pool, not counting its subgroups."""


_G = TypeVar("_G", bound=Group)


def descend(node: _G, group: str | None = None) -> _G:
    """The named group; then, while it has no data of its own, the one subgroup that has."""
    visits = count()

    def leads_to_data(one: Group) -> bool:
        if next(visits) > _MOST_VISITS:
            raise TooLargeError(
                "it has too many groups to search. Set group to the one to read.", option="group"
            )
        return one.has_data() or any(map(leads_to_data, one.groups.values()))

    for name in filter(None, (group or "").split("/")):
        found = node.groups
        if name not in found:
            raise PoolingError(
                f"it has no group {name!r}. The groups there are: {listed(found)}.", option="group"
            )
        node = found[name]
    while not node.has_data() and leads_to_data(node):
        found = {name: one for name, one in node.groups.items() if leads_to_data(one)}
        if len(found) > 1:
            inside = [f"{group.strip('/')}/{name}" if group else name for name in found]
            raise PoolingError(
                f"its data is in groups. Set group to one of {listed(inside)}.", option="group"
            )
        ((name, node),) = found.items()
        group = f"{group or ''}/{name}"
    return node
