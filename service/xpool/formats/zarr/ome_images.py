"""The images of an OME-Zarr that holds several: one with its labels, a well, or a plate."""

from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from xpool.errors import listed
from xpool.formats.groups import descend
from xpool.formats.zarr import ome
from xpool.formats.zarr.nodes import Documents, Node
from xpool.formats.zarr.reader import ZarrGroup, read_image
from xpool.formats.zarr.unlisted import expect_named
from xpool.storage.stores import Store, inner_path
from xpool_kernels import PoolingError


@dataclass
class Images:
    """All by their paths, from the group that was asked for."""

    datasets: dict[str, xr.Dataset] = field(default_factory=dict)
    """An image comes before its labels."""
    labelled: dict[str, str] = field(default_factory=dict)
    """For each image of labels, the image that it belongs to."""
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What links them, in OME's terms."""

    def only_image(self, format: str, warnings: list[str]) -> xr.Dataset:
        """For a result in another format, which holds one."""
        if "" not in self.datasets:
            images = [path for path in self.datasets if path not in self.labelled]
            raise PoolingError(
                f"{format} cannot hold a plate or a well. Use format ome-zarr, or set group to one "
                f"of its images: {listed(images)}.",
                option="format",
            )
        warnings.append(f"Left out {listed(self.labelled)}, which only format ome-zarr holds.")
        return self.datasets[""]


def read_images(store: Store, group: str | None) -> Images | None:
    """None for any other store."""
    # Programs add labels without bringing the consolidated metadata up to date.
    documents = Documents(store, trusts_summary=False)
    if (node := documents.nodes([inner_path(group or "")])[0]) is None or node.is_array:
        return None
    expect_named(documents, node.path, ())
    images, said = Images(), ome.described(node.attrs)
    if "plate" in said:
        images.groups[""] = {"plate": said["plate"]}
        for well in said["plate"]["wells"]:
            _add_well(images, node.at(well["path"]), inner_path(well["path"]))
    elif "well" in said:
        _add_well(images, node, "")
    elif "bioformats2raw.layout" in said:
        _add_image(images, descend(ZarrGroup(node, None)).node, "")
    elif ome.find_image(node.attrs):
        _add_image(images, node, "")
    return images if images.groups else None


def _add_well(images: Images, well: Node, path: str) -> None:
    images.groups[path] = {"well": (said := ome.described(well.attrs)["well"])}
    for one in said["images"]:
        _add_image(images, well.at(one["path"]), inner_path(path, one["path"]))


def _add_image(images: Images, image: Node, path: str) -> None:
    images.datasets[path] = read_image(ZarrGroup(image, None))
    (folder,) = image.documents.nodes([inner_path(image.path, "labels")])
    if folder is None or not (names := ome.described(folder.attrs).get("labels")):
        return
    images.groups[inner_path(path, "labels")] = {"labels": names}
    for name in names:
        own = inner_path(path, "labels", name)
        images.datasets[own] = read_image(ZarrGroup(folder.at(name), ZarrGroup(folder, None)))
        images.labelled[own] = path
