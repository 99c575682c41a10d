"""Finding the group to read in a file that has several."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import TypeVar

from xpool.errors import TooLargeError, listed
from xpool_kernels import PoolingError

Node = TypeVar("Node")

# Links between groups can make a small file an endless tree.
_MOST_VISITS = 20_000


def descend(
    node: Node,
    group: str | None,
    children: Callable[[Node], Mapping[str, Node]],
    has_data: Callable[[Node], bool],
) -> Node:
    """The named group; then, while it has no data of its own, the one subgroup that has."""

    visits = count()

    def holds_data(one: Node) -> bool:
        if next(visits) > _MOST_VISITS:
            raise TooLargeError("it has too many groups to search. Set group to the one to read.")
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
