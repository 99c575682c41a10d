"""A job with one result for each source file: which files there are, and where each goes."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

from xpool.errors import TargetExistsError, UnavailableError, listed, storable
from xpool.planning.plan import Plan, make_plan
from xpool.results.targets import has_result
from xpool.schema.capacity import Capacity
from xpool.schema.documents import FileOutcome, FileStatus
from xpool.schema.limits import Limits
from xpool.schema.locations import data_names, names_in, rename
from xpool.schema.request import Inputs, JobSpec
from xpool.schema.templates import filled
from xpool.sources.known import KnownPaths, Recorder
from xpool.sources.opening import PathResolver, Sources
from xpool.storage.faults import storage_faults
from xpool.storage.paths import StoragePath, is_url, shown
from xpool_kernels import PoolingError
from xpool_kernels.errors import concerning


@dataclass(frozen=True, eq=False)
class FileJob:
    """An ordinary job on one of the files."""

    spec: JobSpec
    source: StoragePath
    target: StoragePath
    paths: KnownPaths
    limits: Limits | None

    def plan(self, capacity: Capacity) -> Plan:
        return make_plan(self.spec, self.paths, capacity, limits=self.limits)

    def outcome(self, status: FileStatus, message: str | None = None) -> FileOutcome:
        source, target = (storable(str(one)) for one in (self.source, self.target))
        message = message and storable(message)
        return FileOutcome(source=source, target=target, status=status, message=message)


@dataclass(frozen=True)
class FilesPlan:
    """Each file is planned only when its turn comes, by the worker that pools it."""

    spec: JobSpec
    target: StoragePath
    """With its placeholders."""
    files: Sequence[FileJob]
    warnings: list[str]
    capacity: Capacity

    @storage_faults()
    def pending(self) -> list[FileJob]:
        skips = self.spec.inputs.skip_existing
        return [one for one in self.files if not (skips and has_result(one.target))]

    def first(self) -> Plan:
        """That of the first file to be pooled. With keep_going, of the first that can be."""
        *others, last = self.pending() or self.files[:1]
        for one in others:
            with suppress(PoolingError) if self.spec.inputs.keep_going else nullcontext():
                return one.plan(self.capacity)
        return last.plan(self.capacity)

    @concerning("target")
    @storage_faults()
    def check_target(self) -> None:
        inputs = self.spec.inputs
        if inputs.overwrite or inputs.skip_existing or inputs.keep_going or inputs.append:
            return
        if existing := [one.target for one in self.files if has_result(one.target)]:
            raise TargetExistsError(
                f"The target {existing[0]} exists ({len(existing)} of {len(self.files)} do). "
                "Choose another, or set skip_existing or overwrite."
            )


@storage_faults()
def plan_files(
    spec: JobSpec, resolver: PathResolver, capacity: Capacity, limits: Limits | None
) -> FilesPlan:
    inputs, paths = spec.inputs, Recorder(resolver)
    template, expand = str(inputs.target), Sources(paths).expand
    if limits:
        limits.check_inputs(inputs)
    given = inputs.model_dump(exclude_unset=True, exclude={"source"})
    others = data_names(given)

    @cache
    def recorded(name: str, option: str) -> str:
        with concerning(option):
            paths.source(name)
        with suppress(PoolingError):  # The file that needs it fails in the same way.
            expand(name)
        return name

    def job(name: str, source: StoragePath, file: PurePosixPath) -> FileJob:
        own, named = deepcopy(given), {"source": name, "target": filled(template, file)}
        rename(own, {one: [recorded(filled(one, file), option)] for one, option in others.items()})
        one = JobSpec(process=spec.process, inputs=Inputs(**own | named))
        # By the names as the model has them, which drops the spaces at their ends.
        paths.keep(str(one.inputs.source), source)
        return FileJob(one, source, paths.target(str(one.inputs.target)), paths.known, limits)

    def matches(name: str) -> Sequence[tuple[str, StoragePath]]:
        try:
            return expand(name)
        except PoolingError as error:
            is_glob = glob.has_magic(shown(name, path := paths.source(name)))
            if is_glob or not inputs.keep_going or isinstance(error, UnavailableError):
                raise
            return [(name, path)]

    found = (job(*one) for name in names_in(inputs.source) for one in _named(name, matches))
    files = list({(one.source, one.target): one for one in found}.values())
    # A glob may match the results of an earlier run.
    results = {one.target for one in files if one.target != one.source}
    left_out = [one.source.name for one in files if one.source in results]
    files = [one for one in files if one.source not in results]
    _check_apart(files)
    warning = f"Left out {listed(left_out)}, which other sources have as their targets."
    warnings = [warning] if left_out else []
    return FilesPlan(spec, resolver.target(template), files, warnings, capacity)


def _named(
    name: str, matches: Callable[[str], Sequence[tuple[str, StoragePath]]]
) -> Iterator[tuple[str, StoragePath, PurePosixPath]]:
    """Each file's name as a source, its path, and what fills the placeholders."""
    for match, path in matches(name):
        # A link lends its own name, not that of the file that it leads to.
        is_typed = not (is_url(match) or match.startswith(("upload:", "job:")))
        typed = PurePosixPath(match.replace("../", "") if is_typed else "")
        file = PurePosixPath(typed.parent.name or path.parent.name, typed.name or path.name)
        yield name if match == name else str(path), path, file


@concerning("target")
def _check_apart(files: Sequence[FileJob]) -> None:
    """No result may replace, hold or lie in another result or any source."""
    owners: dict[StoragePath, FileJob] = {}
    for one in files:
        if (other := owners.setdefault(one.target, one)) is not one:
            raise PoolingError(
                f"{other.source} and {one.source} would share the target {one.target}. "
                "Tell them apart with {name} or {parent} in it, or make it two jobs."
            )
    sources = {one.source for one in files}
    for one in files:
        for path in (one.source, *one.source.parents):
            if path in owners:
                raise _changes(path, one.source)
        for path in one.target.parents:
            if path in sources or path in owners:
                raise _changes(one.target, path)


def _changes(target: StoragePath, other: StoragePath) -> PoolingError:
    return PoolingError(f"The target {target} would change {other}. Choose another.")
