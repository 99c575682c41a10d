"""The labels that a group's variables have in other groups, as CF 2.7 finds them."""

import re
from collections.abc import Iterator, Mapping

import xarray as xr

from xpool.formats.groups import Group
from xpool.labels.dims import is_unnamed, with_dims
from xpool.labels.references import LABELLING, named_by, reference
from xpool.labels.roles import angle

_GEOLOCATION = re.compile("geo|navigation|location", re.IGNORECASE)
_REFERENCES = (*LABELLING, "cell_measures")


def with_labels(group: Group) -> dict[str, xr.Variable]:
    """The group's variables, and those that they name or that lie above them."""
    found = dict(group.variables)
    if group.parent is None and not group.groups and not any(map(_names_a_path, found.values())):
        return found
    pending = [(group, one) for one in found.values()]
    while pending:
        owner, variable = pending.pop()
        paths = [path for key in _REFERENCES for path in named_by(variable, key)]
        for path in (*map(str, variable.dims), *paths):
            folder, _, name = path.rpartition("/")
            holder = _at(owner, folder) if "/" in path else _nearest(owner, name)
            label = holder.variables.get(name) if holder else None
            is_known = found.get(name) is label
            if holder is None or label is None or not (is_known or _fits(label, found)):
                continue
            if "/" in path and found.get(name, label) is not label:
                name = path.strip("./").replace("/", "_")
            if path != name:
                _rename(variable, path, name)
            if name not in found:
                found[name] = label
                pending.append((holder, label))
    return found | _angles_above(group, found)


def _names_a_path(variable: xr.Variable) -> bool:
    return any("/" in str(variable.attrs.get(key)) for key in variable.attrs.keys() & _REFERENCES)


def _lineage(group: Group | None) -> Iterator[Group]:
    while group is not None:
        yield group
        group = group.parent


def _nearest(group: Group, name: str) -> Group | None:
    return next((one for one in _lineage(group) if name in one.variables), None)


def _at(start: Group, folder: str) -> Group | None:
    group: Group | None = [*_lineage(start)][-1] if folder[:1] in ("", "/") else start
    for name in (name for name in folder.split("/") if name not in ("", ".")):
        group = group and (group.parent if name == ".." else group.groups.get(name))
    return group


def _rename(variable: xr.Variable, path: str, name: str) -> None:
    """Refer to a label by its name and not its path, since a result has no groups."""
    names = {path: name, f"{path}:": f"{name}:"}
    for key in _REFERENCES:
        if words := reference(variable, key).split():
            variable.attrs[key] = " ".join(names.get(word, word) for word in words)


def _fits(label: xr.Variable, variables: Mapping[str, xr.Variable]) -> bool:
    """A group may have a dimension of its own with the name of one further up."""
    sizes = {dim: size for one in variables.values() for dim, size in one.sizes.items()}
    return all(sizes.get(dim, size) == size for dim, size in label.sizes.items())


def _angles_above(group: Group, found: Mapping[str, xr.Variable]) -> dict[str, xr.Variable]:
    """Swath products keep their latitudes and longitudes apart, and do not name them."""
    kinds = {angle(name, one) for name, one in found.items()}
    arrays = sorted(group.variables.values(), key=lambda one: -one.size)
    angles = {}
    beside = [
        one
        for above in _lineage(group)
        for name, one in above.groups.items()
        if _GEOLOCATION.search(name) and one is not group
    ]
    for above in (*_lineage(group.parent), *beside):
        for name, label in above.variables.items():
            if name in found or (kind := angle(name, label)) is None or kind in kinds:
                continue
            if fitted := [one for array in arrays if (one := _along(label, array)) is not None]:
                angles[name] = fitted[0]
                kinds.add(kind)
    for array in arrays:
        if named := [name for name, one in angles.items() if {*one.dims} <= {*array.dims}]:
            array.attrs["coordinates"] = " ".join([*named_by(array, "coordinates"), *named])
    return angles


def _along(label: xr.Variable, array: xr.Variable) -> xr.Variable | None:
    """The label with the array's dimensions. Unnamed ones are matched by their lengths."""
    if not (is_unnamed(label) and is_unnamed(array)):
        return label if label.ndim and label.sizes.items() <= array.sizes.items() else None
    for start in range(array.ndim) if label.ndim >= 2 else ():
        if array.shape[start : start + label.ndim] == label.shape:
            return with_dims(label, array.dims[start : start + label.ndim])
    return None
