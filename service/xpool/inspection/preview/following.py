"""Following a job's steps, from a slice of its result back to one of its source."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import xarray as xr

from xpool.graph.expr import Sizes
from xpool.labelled.objects import undecoded_data
from xpool.labels.bbox import find_raster
from xpool.operations import Request, forward
from xpool.operations.factors import level_windows
from xpool.operations.forward import with_listed
from xpool.operations.selection import Selection, select
from xpool.planning.requests import bare_requests, source_subset
from xpool.schema.formats import Format
from xpool.schema.request import JobSpec
from xpool.schema.step import Location
from xpool_kernels.reductions import find_reduction
from xpool_kernels.window import Axis


@dataclass(frozen=True)
class Steps:
    """What each step of a job did, as far as it shows in the result's shape."""

    selections: Sequence[Selection]
    outline: xr.Dataset
    """The result's dimensions and labels, which a GeoTIFF does not keep."""
    changes_slices: bool
    """A gradient and a flat pyramid have the slices of their source."""
    renamed: Mapping[Hashable, Hashable]
    """With ``like``, the result's names for the source's rows and columns. Otherwise empty."""

    @classmethod
    def of(
        cls,
        spec: JobSpec,
        format: Format,
        whole: xr.Dataset,
        open_grid: Callable[[Location], xr.Dataset],
        level: int | None,
    ) -> Self:
        *earlier, last = bare_requests(spec, format, whole, open_grid)
        requests = [*(replace(one, format=None) for one in earlier), last]
        source = source_subset(spec.inputs, whole).of(whole)
        dataset = source if spec.inputs.decode else undecoded_data(source)
        is_pool, selections = spec.process == "pool", []
        if level is not None and (window := _window_across_slices(spec, dataset, last, level)):
            requests, is_pool = [replace(last, window=window, dims=None)], True
        for request in requests:
            selections.append(select(dataset, request, backward=spec.process == "backward"))
            if is_pool or request is not last:
                dataset = forward(dataset, request).with_placeholders()
        source = source if is_pool else with_listed(source, selections[0])
        renamed: dict[Hashable, Hashable] = {}
        if is_pool and any(one.like is not None for one in requests):
            renamed = dict(zip(find_raster(source) or (), find_raster(dataset) or (), strict=False))
        return cls(selections, dataset if is_pool else source, is_pool, renamed)

    @property
    def names(self) -> list[Hashable]:
        """The result's variables that a step pooled, or that every step has a gradient for."""
        pooled = [one.reductions for one in self.selections]
        among = any if self.changes_slices else all
        names = dict.fromkeys(name for one in pooled for name in one)
        return [n for n in names if n in self.outline.variables and among(n in p for p in pooled)]

    def keeps_scale(self, name: Hashable) -> bool:
        reductions = (step.reductions[one] for step, one in self._through(name))
        return all(find_reduction(one).keeps_scale for one in reductions)

    def is_mode(self, name: Hashable) -> bool:
        return {step.reductions[one] for step, one in self._through(name)} == {"mode"}

    def origin(self, name: Hashable) -> Hashable:
        """The source's variable, which a list of reductions names anew."""
        return [name, *(step.origins[one] for step, one in self._through(name))][-1]

    def pooled_dims(self, name: Hashable) -> set[Hashable]:
        return {dim for step, one in self._through(name) for dim in step.planes[one]}

    @property
    def has_classes(self) -> bool:
        reductions = (one for step in self.selections for one in step.reductions.values())
        return any(find_reduction(one).by_class for one in reductions)

    def _through(self, name: Hashable) -> Iterator[tuple[Selection, Hashable]]:
        """Each step that pooled it, last first, with its name after that step."""
        for step in reversed(self.selections):
            if name in step.origins:
                yield step, name
                name = step.origins[name]

    def source_index(self, name: Hashable, dim: Hashable, index: int) -> int | None:
        """That of a cell in the middle of the result's window. None if the window is empty."""
        for selection, own in self._through(name) if self.changes_slices else ():
            if dim in selection.planes[own]:
                if not (cells := _cells(selection.axes[dim], index)):
                    return None
                index = cells[len(cells) // 2]
        return index


def _window_across_slices(
    spec: JobSpec, dataset: xr.Dataset, request: Request, level: int
) -> Sizes | None:
    """That of a volume's level, which has fewer slices than its source."""
    selection = select(dataset, request)
    window = level_windows(dataset, selection.dims, spec.inputs.factor, level + 1)[-1]
    others = window.keys() - {*(selection.raster or ())}
    return window if any(window[dim] > 1 for dim in others) else None


def _cells(axis: Axis, window: int) -> range:
    """Without its padding."""
    first, last = (int(one[0]) for one in axis.ends(range(window, window + 1)))
    return range(max(first, first % axis.dilation), min(last + 1, axis.size), axis.dilation)
