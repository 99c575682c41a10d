"""Finding the group to read in a file that has several."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from xpool.errors import listed
from xpool_kernels import PoolingError

Node = TypeVar("Node")


def descend(
    node: Node,
    group: str | None,
    children: Callable[[Node], Mapping[str, Node]],
    has_data: Callable[[Node], bool],
) -> Node:
    """The named group; then, while it has no data of its own, its only subgroup."""
    for name in filter(None, (group or "").split("/")):
        found = children(node)
        if name not in found:
            raise PoolingError(f"it has no group {name!r}. The groups there are: {listed(found)}.")
        node = found[name]
    while not has_data(node) and (found := children(node)):
        if len(found) > 1:
            inside = [f"{group.strip('/')}/{name}" if group else name for name in found]
            raise PoolingError(f"its data is in groups. Set group to one of {listed(inside)}.")
        ((name, node),) = found.items()
        group = f"{group or ''}/{name}"
    return node
