"""Finding arrays by name, in a store that has neither a listing nor consolidated metadata."""

from collections.abc import Collection, Iterator

from xpool.errors import listed
from xpool.formats.zarr import ome
from xpool.formats.zarr.nodes import Documents, Node
from xpool.labels.references import KEYS
from xpool.storage.stores import inner_path
from xpool_kernels import PoolingError


def no_listing(variables: Collection[str]) -> PoolingError:
    if variables:
        return PoolingError(f"it has none of {listed(variables)}. Check variables and group.")
    return PoolingError(
        "it has no consolidated metadata, and a web server cannot list its arrays. Name them in "
        "variables (and their group in group), give the URL of one array, or run "
        "zarr.consolidate_metadata on the store."
    )


def expect_named(documents: Documents, group: str, variables: Collection[str]) -> None:
    """The group, its variables, and the labels that those name, here or in a group above."""
    if not documents.is_unlisted:
        return
    names = group.split("/")
    folders = [inner_path(*names[:depth]) for depth in range(len(names) + 1)]
    documents.expect(folders)
    (node,) = documents.nodes(folders[-1:])
    if node and "bioformats2raw.layout" in ome.described(node.attrs):
        # The second shows whether there is a choice.
        documents.expect(inner_path(group, series) for series in "01")
    asked: set[str] = set()
    wanted = {*variables, *(_labels(node) if node and variables else ())}
    while wanted := {name for name in wanted - asked if ".." not in name.split("/")}:
        asked |= wanted
        paths = sorted({inner_path(folder, name) for folder in folders for name in wanted})
        documents.expect(paths)
        wanted = {name for one in documents.nodes(paths) if one for name in _labels(one)}


def _labels(node: Node) -> Iterator[str]:
    dims = node.metadata.get("dimension_names") or node.attrs.get("_ARRAY_DIMENSIONS") or ()
    yield from filter(None, dims)
    for key in KEYS:
        yield from str(node.attrs.get(key, "")).replace(":", " ").split()
