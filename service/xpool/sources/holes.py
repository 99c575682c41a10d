"""What an archive lacks, or has twice."""

from collections.abc import Hashable
from contextlib import suppress
from math import prod

import numpy as np
import xarray as xr

from xpool.errors import listed
from xpool.labels.timeline import Timeline, time_name
from xpool.sources.archive import Archive
from xpool.sources.ordering import overlapping
from xpool_kernels import PoolingError


def check_places(archive: Archive) -> list[str]:
    """Only tiles may have the same place. It gives the warnings."""
    groups, warnings = archive.groups(archive.layouts), []
    if twins := next((numbers for numbers in groups if numbers[1:]), None):
        one, other = (archive.files[number] for number in twins[:2])
        if not archive.tiled:
            raise overlapping(one, other, archive.layouts)
        warnings.append(
            f"{other.name!r} covers the same cells as {one.name!r}, and its valid ones win. "
            "If they are other dates or bands, pool them in separate jobs."
        )
    sides = (archive.tiled, *([dim] for dim in archive.stacked))
    if lacking := (places := prod(len(archive.groups(dims)) for dims in sides)) - len(groups):
        warnings.append(
            f"No file has {lacking:,} of the {places:,} combinations of {listed(archive.layouts)}, "
            "so their cells are missing."
        )
    return warnings


def note_time(whole: xr.Dataset, archive: Archive, dim: Hashable) -> None:
    """Puts in the encoding where steps are missing, or which file has them out of order."""
    if (name := time_name(whole, dim)) is None:
        return
    owners = np.empty(whole.sizes[dim], object)
    for file, span in zip(archive.files, archive.layouts[dim].spans, strict=True):
        owners[span] = file.name
    with suppress(PoolingError):  # Dates that cannot be read stop only a job that needs them.
        timeline = Timeline(whole, name)
        if (unsorted := np.flatnonzero(np.diff(timeline.instants) <= 0)).size:
            whole.encoding["unsorted_file"] = owners[unsorted[0] + 1]
        if timeline.holes.size:
            holes = timeline.name_holes(timeline.holes, lambda cell: f" in {owners[cell]!r}")
            whole.encoding["warnings"].append(f"{holes}. A file may be missing.")
