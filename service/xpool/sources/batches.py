"""Opening the files of a source, a batch at a time. Other processes may do that."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import xarray as xr

from xpool.formats.detect import glance_at, open_unindexed
from xpool.formats.refusals import in_file
from xpool.graph.evaluator import evaluate
from xpool.graph.expr import stored
from xpool.sources.attributes import matters
from xpool.sources.remembering import OpenedFile, stamp_of
from xpool.sources.series import used_variables
from xpool.storage.paths import DataRoots, StoragePath

_FEW_CELLS = 2**10


class NamedFile(NamedTuple):
    """A file to open."""

    name: str
    path: StoragePath
    roots: DataRoots | None


class Opened(NamedTuple):
    file: OpenedFile
    dataset: xr.Dataset


@dataclass(frozen=True)
class Opener:
    """How each file of one source is opened."""

    group: str | None
    named: Collection[str] | None
    """The variables to read: empty for all, and None for only the labels."""
    is_series: bool

    def __call__(self, batch: Sequence[NamedFile]) -> list[Opened]:
        """The last file and the first of each kind are read in full, and the others at a glance."""
        models: dict[Hashable, Opened] = {}
        found = []
        for file in batch:
            stamp = stamp_of(file.path)
            is_read = file is batch[-1] or self.group or not stamp
            glance = None if is_read else glance_at(file.path, file.roots, matters)
            model = models.get(glance.kind) if glance else None
            if glance and model and (dataset := glance.dataset(model.dataset)) is not None:
                opened = replace(model.file, name=file.name, path=file.path, file=stamp)
            else:
                wanted = self.named or ()
                dataset = open_unindexed(file.path, self.group, file.name, file.roots, wanted)
                opened = OpenedFile.of(file.name, file.path, stamp, dataset, self.named)
                if self.is_series:
                    self._load_small(file.name, dataset)
                if glance and glance.agrees_with(dataset):
                    models[glance.kind] = Opened(opened, dataset)
            if stamp and not opened.has_sidecars:
                dataset.encoding["identity"] = (stamp, self.group)
            found.append(Opened(opened, dataset))
        return found

    def _load_small(self, file: str, dataset: xr.Dataset) -> None:
        """Joining compares these, and here several files are read at once."""
        for name, variable in dataset.variables.items():
            is_small = variable.ndim < 2 and variable.size <= _FEW_CELLS and not variable._in_memory
            if is_small and name in used_variables(dataset, self.named or ()):
                with in_file(file):
                    variable.data = evaluate(expr := stored(name, variable), expr.whole)
