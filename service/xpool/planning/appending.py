"""Planning an append: the job on the whole source, less the steps that the target already has.

The files that the target knows stay closed, and its record stands in for them. That is enough to
lay the whole result out, and the layout then says which of them the new windows reach into.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from xpool.errors import ConflictError, listed
from xpool.formats.zarr.nodes import Documents
from xpool.graph.expr import Stored
from xpool.graph.tails import Tails
from xpool.labelled.objects import undecoded_data
from xpool.operations import ResultLayout
from xpool.operations.digests import DIGEST, step_digests
from xpool.operations.levels import Levels
from xpool.operations.steps import chained
from xpool.planning.continuing import (
    check_options,
    check_same_result,
    options_of,
    storage_of,
    why_rebuilt,
)
from xpool.planning.growing import steady_chunks, sweeps_from, with_labels_read
from xpool.planning.requests import open_requests, source_subset
from xpool.planning.tasks import TaskPlan, begin_part, in_stages
from xpool.results.appending import Append, Found, Record
from xpool.results.extending import check_extendable
from xpool.results.lookalikes import check_no_input
from xpool.schema.capacity import Capacity
from xpool.schema.formats import Format
from xpool.schema.request import JobSpec
from xpool.schema.step import VariableSource
from xpool.sources.growing import GrowingSource, Grown, MismatchError, name_step, shallow_stamp
from xpool.sources.opening import PathResolver, Report, Sources
from xpool.sources.past import constants, frozen, labels_along, thawed
from xpool.storage import open_store, stamps
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError
from xpool_kernels.dtypes import Array


def plan_append(
    spec: JobSpec,
    resolver: PathResolver,
    target: StoragePath,
    format: Format,
    capacity: Capacity,
    report: Report | None,
) -> tuple[TaskPlan, Sources, Append]:
    inputs, dim, roots = spec.inputs, str(spec.inputs.append), resolver.data_roots(target)
    found = None if inputs.overwrite else Found.at(target, roots)
    if record := found and found.record:
        check_options(target, record.options, inputs)
        check_extendable(target)
    files = Sources(resolver).expand_all(inputs.source)
    source = GrowingSource(files, dim, record.past if record else None)
    step = source.first_suspect
    while True:
        sources = Sources(resolver, inputs, report)
        try:
            grown = source.open(sources, step)
        except MismatchError:
            # Only all the files together can tell, as where an old one has another name now.
            if source.files_from(0) == source.files_from(step):
                raise
            step = 0
            continue
        draft = _Draft(spec, format, capacity, sources, grown, found)
        check_no_input(target, sources, roots)
        if draft.first_read >= grown.first_open:
            sources.watch_from(dim, draft.first_read - grown.first_open)
            return draft.tasks(), sources, Append(found, draft.record, draft.steps, draft.start)
        if source.files_from(min(draft.first_read, step)) == source.files_from(step):
            raise draft.lacks_steps(target)
        step = draft.first_read


class _Draft:
    """The whole result, and how much of it has to be computed."""

    def __init__(
        self,
        spec: JobSpec,
        format: Format,
        capacity: Capacity,
        sources: Sources,
        grown: Grown,
        found: Found | None,
    ) -> None:
        self._format, self._grown, self._found = format, grown, found
        self._dim = dim = str(spec.inputs.append)
        source = grown.dataset if spec.inputs.decode else undecoded_data(grown.dataset)
        self._data = {*source.variables} - labels_along(source, dim)
        subset = source_subset(spec.inputs, source)
        requests = open_requests(spec, format, sources, subset)
        layout = chained(source := subset.of(source), None, requests)
        if unlisted := [n for one in requests for n in (*one.census.found, *one.census.deferred)]:
            raise PoolingError(
                f"The classes of {listed(unlisted)} would be found from the data, and later steps "
                "may have others. To append, list them in classes.",
                option="classes",
            )
        layout = with_labels_read(layout, dim, self._data)
        self._exprs = {name: one.expr for name, one in layout.computed.items()}
        self._growing = [one for one in self._exprs.values() if dim in one.sizes]
        if not self._growing:
            raise PoolingError(
                f"No variable of the result has values along {dim!r}. Append along another "
                "dimension, or pool a variable that has this one.",
                option="append",
            )
        self.steps = self._growing[0].sizes[dim]
        self._part, self._planner = begin_part(spec, source, Levels([layout]), format, capacity, "")
        self._chunks = steady_chunks(self._planner, self._exprs, dim)
        self.record = Record(
            options=options_of(spec.inputs),
            past=grown.past,
            companions=_companions(spec, sources),
            grid=constants(layout.ready[[*layout.ready.indexes]].reset_coords(drop=True), dim),
            storage=storage_of(layout, self._chunks, dim),
            digests=frozen(self._digests(grown.past.steps)),
        )
        self.start, self._reason = self._find_start(layout)
        self._tails = Tails(self._growing, dim, self.start or 0)

    @property
    def first_read(self) -> int:
        """Of the source's steps."""
        if self.start is None:
            return 0
        firsts = self._tails.firsts.items()
        read = (
            first for one, first in firsts if isinstance(one, Stored) and one.name in self._data
        )
        return min(read, default=self._grown.past.steps)

    def tasks(self) -> TaskPlan:
        start, dim = self.start or 0, self._dim
        growing = (name for name, one in self._exprs.items() if one.sizes.get(dim, 0) > start)
        due = [*growing] if start else [*self._exprs]
        tails = {name: self._tails.of(self._exprs[name]) for name in due}
        earlier = _stored_arrays(self._found) if self._found and start else {}
        sweeps = sweeps_from(self._planner, tails, self._chunks, dim, start, earlier)
        part = replace(
            self._part,
            sweeps=in_stages(sweeps),
            kept={name: one for name, one in self._chunks.items() if name not in due},
            warnings=[*self._part.warnings, *([f"{self._reason}."] if self._reason else [])],
        )
        return TaskPlan("pool", self._format, [part], {})

    def lacks_steps(self, target: StoragePath) -> ConflictError:
        needed, first = (
            name_step(self._grown.dataset, self._dim, step)
            for step in (self.first_read, self._grown.first_open)
        )
        reason = self._reason or f"The new steps change the last windows of {target}"
        other = ", or leave out the changed ones" if self._reason and self.start else ""
        return ConflictError(
            f"{reason}. That needs the source from {needed} on, but it begins at {first}. "
            f"Name the earlier files too{other}."
        )

    def _find_start(self, layout: ResultLayout) -> tuple[int | None, str]:
        """None to write a whole result. With the reason, if more is computed than is new."""
        found, grown = self._found, self._grown
        if not (found and found.marker):
            return None, ""
        if (old := found.record) is None:
            check_same_result(found, layout, self._dim)
            return None, "The target was made without append, so it is built anew, this once"
        if reason := why_rebuilt(old, self.record):
            return None, f"{reason}, so the target is built anew"
        if old.companions != self.record.companions:
            return 0, "The file of the weights or the mask has changed, so all is computed again"
        before = thawed(old.digests)
        is_other = before != self._digests(grown.first_changed)[: len(before)]
        start = int(next(iter(np.flatnonzero(is_other)), len(before)))
        if unfinished := found.marker.unfinished:
            start = min(start, unfinished.start)
        if grown.first_changed == old.past.steps:
            return start, ""
        step = name_step(grown.dataset, self._dim, grown.first_changed)
        return start, f"The file for {step} has changed, so all from there is computed again"

    def _digests(self, first_changed: int) -> Array:
        def of_stored(leaf: Stored) -> Array:
            is_implied = leaf.name not in self._grown.dataset.variables and leaf.variable.ndim == 1
            if is_implied:  # Such as durations, which depend on the neighbouring steps.
                return leaf.variable.to_numpy().astype("<f8").view(DIGEST)
            return (np.arange(leaf.sizes[self._dim]) >= first_changed).astype(DIGEST)

        each = [step_digests(one, self._dim, of_stored) for one in self._growing]
        return np.asarray(np.sum(each, 0))


def _companions(spec: JobSpec, sources: Sources) -> int:
    given = [spec.inputs.mask, *(step.weights for step in spec.inputs.steps)]
    named = [one.source for one in given if isinstance(one, VariableSource)]
    paths = [path for location in named for _, path in sources.expand_all(location)]
    return stamps.total(shallow_stamp(path, str(spec.inputs.append)) for path in paths).contents


def _stored_arrays(found: Found) -> Mapping[Hashable, xr.Variable]:
    # Imported on demand: a job from one file to another needs no zarr.
    from xpool.formats.zarr.arrays import variable

    root = Documents(open_store(found.target, found.roots)).root()
    return {name: variable(array) for name, array in root.arrays.items()} if root else {}
