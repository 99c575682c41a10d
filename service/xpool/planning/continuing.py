"""Whether a job asks for the result that its target holds the beginning of."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from xpool.errors import ConflictError, listed
from xpool.formats.detect import open_file
from xpool.formats.writer import ChunkSizes
from xpool.labels import decoding
from xpool.labels.attributes import own_steps
from xpool.labels.roles import text
from xpool.operations import ResultLayout
from xpool.results.appending import Found, Record
from xpool.schema.request import Inputs
from xpool.sources.growing import MismatchError
from xpool.sources.past import thawed
from xpool.storage import stamps
from xpool.storage.paths import StoragePath

# These change neither a result's values nor how they are stored.
_FREE = {"source", "target", "format", "chunks", "overwrite", "skip_existing", "keep_going", "name"}
_FIX = "or set overwrite to build it anew from the files that are named."


def options_of(inputs: Inputs) -> dict[str, Any]:
    return inputs.model_dump(mode="json", exclude=_FREE, exclude_defaults=True)


def check_options(target: StoragePath, theirs: Mapping[str, Any], inputs: Inputs) -> None:
    ours = options_of(inputs)

    def shown(options: Mapping[str, Any], name: str) -> str:
        return json.dumps(options[name], sort_keys=True) if name in options else "the default"

    if odd := [name for name in {**ours, **theirs} if shown(ours, name) != shown(theirs, name)]:
        both = (f"{name} was {shown(theirs, name)} and is {shown(ours, name)}" for name in odd)
        raise ConflictError(
            f"The target {target} was made with other options: {'; '.join(both)}. "
            f"Use the same ones, {_FIX}",
            option="append",
        )


def storage_of(layout: ResultLayout, chunks: ChunkSizes, dim: Hashable) -> dict[str, str]:
    """If any of this changes, old and new files do not make one array."""
    found = {}
    for name, one in layout.with_placeholders().variables.items():
        packing = {
            key: np.asarray(one.attrs[key]).tolist()
            for key in decoding.ATTRIBUTES
            if key in one.attrs
        }
        facts = {**one.sizes, dim: 0}, one.dims, one.dtype.str, chunks.get(name), packing
        found[str(name)] = f"{stamps.digest(*facts, text(one.attrs, 'units')):016x}"
    return found


def why_rebuilt(old: Record, new: Record) -> str | None:
    """None if the target's arrays can simply grow."""
    if odd := [name for name in old.grid if old.grid[name] != new.grid.get(name)]:
        raise MismatchError.of(f"the result would have another grid, in {listed(odd)}")
    names = {**new.storage, **old.storage}
    if odd := [name for name in names if old.storage.get(name) != new.storage.get(name)]:
        return f"The type, packing, units or dimensions of {listed(odd)} change with the new steps"
    return (
        "The result gets shorter" if len(thawed(new.digests)) < len(thawed(old.digests)) else None
    )


def check_same_result(found: Found, layout: ResultLayout, dim: Hashable) -> None:
    """For a target that was made without append, and so has only its history and its labels."""
    old, new = (
        open_file(found.target, None, found.target.name, found.roots),
        layout.with_placeholders(),
    )
    theirs, ours = own_steps(old.attrs), own_steps(new.attrs)
    begun = new.isel({dim: slice(old.sizes.get(dim))})
    if theirs != ours:
        cause = f"by other options ({', then '.join(theirs)}, and not {', then '.join(ours)})"
    elif odd := {*old.variables} ^ {*new.variables}:
        cause = f"with other variables ({listed(sorted(map(str, odd)))})"
    elif odd := {
        along
        for along, size in old.sizes.items()
        if size != begun.sizes.get(along) or not np.array_equal(old[along], begun[along])
    }:
        cause = f"on another grid or from other steps (in {listed(sorted(map(str, odd)))})"
    else:
        return
    raise ConflictError(
        f"The target {found.target} was made without append, and {cause}. "
        f"Give its options and its whole source, {_FIX}",
        option="append",
    )
