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
    """The named group; then, while it has no data of its own, the one subgroup that has."""

    def holds_data(one: Node) -> bool:
        return has_data(one) or any(map(holds_data, children(one).values()))

    for name in filter(None, (group or "").split("/")):
        found = children(node)
        if name not in found:
            raise PoolingError(f"it has no group {name!r}. The groups there are: {listed(found)}.")
        node = found[name]
    while not has_data(node) and holds_data(node):
        found = {name: one for name, one in children(node).items() if holds_data(one)}
        if len(found) > 1:
            inside = [f"{group.strip('/')}/{name}" if group else name for name in found]
            raise PoolingError(f"its data is in groups. Set group to one of {listed(inside)}.")
        ((name, node),) = found.items()
        group = f"{group or ''}/{name}"
    return node
