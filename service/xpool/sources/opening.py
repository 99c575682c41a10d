"""From the names in a request to datasets, and whether their files stay as they were."""

import glob
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from hashlib import sha256
from itertools import chain, starmap
from typing import TYPE_CHECKING, Protocol, TypeAlias

import xarray as xr

from xpool.errors import NotAllowedError, listed
from xpool.formats.detect import open_images
from xpool.labels.roles import find_data
from xpool.operations.masks import parse_mask
from xpool.schema.request import Inputs
from xpool.schema.step import Location
from xpool.sources import parallel
from xpool.sources.batches import NamedFile, Opened, Opener
from xpool.sources.remembering import OpenedFile, SourceStamp, labels_of, stamp_of
from xpool.sources.series import join_files, used_variables
from xpool.storage import open_store, stamps
from xpool.storage.faults import storage_faults
from xpool.storage.paths import DataRoots, StoragePath, counting_order, locate, shown, writable
from xpool.storage.stamps import Stamp
from xpool_kernels import PoolingError
from xpool_kernels.errors import concerning

if TYPE_CHECKING:
    from xpool.formats.zarr.ome_images import Images

Report: TypeAlias = Callable[[int, int, str], None]
"""Takes how much of how much is done, and that in words. It may raise to stop the work."""
Files: TypeAlias = Sequence[tuple[str, StoragePath]]
"""Each with the name to show."""

# In a shorter series every file is read in full.
_MANY_FILES, _BATCH = 100, 200


class PathResolver(Protocol):
    """Turns a request's names into paths, and refuses those outside the data roots."""

    def source(self, name: str) -> StoragePath: ...

    def target(self, name: str) -> StoragePath: ...

    def data_roots(self, source: StoragePath) -> DataRoots | None: ...


class UnconfinedResolver:
    """A resolver that allows any path on this machine, and any URL."""

    def source(self, name: str) -> StoragePath:
        return locate(name)

    def target(self, name: str) -> StoragePath:
        return writable(locate(name))

    def data_roots(self, source: StoragePath) -> None:
        return None


class Sources:
    """Opens a job's files, and remembers them."""

    def __init__(
        self, resolver: PathResolver, inputs: Inputs | None = None, report: Report | None = None
    ) -> None:
        self._resolver, self._report = resolver, report
        self._named = _named_variables(inputs) if inputs else []
        self.group = inputs.group if inputs else None
        self._opened: list[OpenedFile] = []
        self._last_of_inputs: list[tuple[OpenedFile, xr.Dataset]] = []
        self.warnings: list[str] = []

    @concerning("source")
    def open(
        self, location: Location, group: str | None = None, variables: Collection[str] = ()
    ) -> xr.Dataset:
        """``variables`` are those to read, if the job's inputs do not name them."""
        return self._open_all(self.expand_all(location), group, self._named or variables)

    def open_along(self, files: Files, dim: str) -> xr.Dataset:
        """Some files of the job's source, with the ``spans`` that `join_files` notes."""
        return self._open_all(files, self.group, self._named, dim)

    def used_part(self, source: xr.Dataset) -> xr.Dataset:
        """Without the variables that the job does not read."""
        return source.drop_vars({*source.variables} - {*used_variables(source, self._named)})

    def watch_from(self, dim: str, step: int) -> None:
        """Of a source that is one store, the chunks before this step are not read or stamped."""
        file, dataset = self._last_of_inputs[0]
        if file is self._opened[0]:
            self._opened[0] = file.from_step(dataset, dim, step)

    def open_images(self, location: Location, group: str | None) -> "Images | None":
        """None, with nothing remembered, unless it is one OME-Zarr that holds several images."""
        if len(files := self.expand_all(location)) != 1:
            return None
        ((name, path),) = files
        stamp = stamp_of(path)
        if images := open_images(path, group, name, self._resolver.data_roots(path)):
            number = len(self._last_of_inputs)
            for dataset in images.datasets.values():
                self._remembered(number, OpenedFile.of(name, path, stamp, dataset, []), dataset)
        return images

    def open_grad(self, location: Location) -> xr.Dataset:
        return self._open_other("grad", location, self._named)

    def open_grid(self, location: Location) -> xr.Dataset:
        """For ``like``. Its data is neither read nor stamped."""
        return self._open_other("like", location, None)

    def open_variable(self, option: str, location: Location, name: str | None) -> xr.DataArray:
        """Weights or a mask. The name may be left out if the file has one variable."""
        dataset = self._open_other(option, location, [name] if name else [])
        offered = find_data(dataset)
        if not name and len(offered) == 1:
            return dataset[offered[0]]
        if name not in dataset.variables:
            has = f"no variable {name!r}" if name else f"{len(offered)} variables"
            raise PoolingError(
                f"The file of the {option} has {has}. Name one of {listed(offered)} in {option}.",
                option=option,
            )
        return dataset[name]

    @storage_faults()
    def expand(self, name: str) -> Sequence[tuple[str, StoragePath]]:
        """The files that a name or a glob stands for, each with the name to show."""
        path = self._resolver.source(name)
        name = shown(name, path)
        if _exists(path):
            return [(name, path)]
        base, matches = open_store(path).glob()
        if not matches:
            what = "No file matches" if glob.has_magic(name) else "There is no file"
            raise PoolingError(f"{what} {name!r} (looked for {path}). Check the path.")
        matches.sort(key=counting_order)
        try:
            return [(match, self._resolver.source(str(base / match))) for match in matches]
        except NotAllowedError:
            # The file's name is not the caller's to know.
            raise NotAllowedError(
                f"{name!r} matches a file outside the data roots, or one of the service's own. "
                "Narrow the pattern."
            ) from None

    def expand_all(self, location: Location) -> Files:
        names = [location] if isinstance(location, str) else location
        files = ((name, *file) for name in names for file in self.expand(name))
        # An upload's ID means nothing to the one who sent it.
        return [(at.name if name.startswith("upload:") else one, at) for name, one, at in files]

    @property
    def fingerprint(self) -> str:
        """Of which files were opened, and of their labels."""
        facts = [(str(one.path), one.outline) for one in self._opened]
        return sha256(repr(facts).encode()).hexdigest()[:16]

    @property
    def files(self) -> list[StoragePath]:
        return [path for one in self._opened for path in (one.path, *one.others)]

    @property
    def last_files(self) -> list[tuple[StoragePath, xr.Dataset, bool]]:
        """One for each input, and whether that only gives a grid."""
        return [(one.path, dataset, one.is_grid) for one, dataset in self._last_of_inputs]

    @storage_faults()
    def source_stamps(self) -> list[SourceStamp]:
        """One for each input, which every task can afford to check."""
        found = []
        for opened, _ in self._last_of_inputs:
            for file in opened.stamped_files:
                stamp = SourceStamp.of(file)
                if stamp.contents:
                    found.append(stamp)
                    break
        return found

    @storage_faults()
    def stamps(self, between: Callable[[], None]) -> dict[str, Stamp]:
        """For each file's name. It lists a store's chunks, and ``between`` raises to stop that."""

        def take(one: OpenedFile) -> Stamp:
            if not _exists(one.path):
                raise PoolingError(
                    f"{one.name!r} vanished while the job ran. Put it back, and run the job again."
                )
            return stamps.total(one.stamps(self._resolver.data_roots(one.path), between))

        found: dict[str, Stamp] = {}
        taken = (parallel.on_threads if open_store(self._opened[0].path).is_remote else map)(
            take, self._opened
        )
        for one, now in zip(self._opened, taken, strict=True):
            found[one.name] = stamps.total([found.get(one.name, Stamp()), now])
        return found

    def were_opened_as(self, now: Mapping[str, Stamp]) -> bool:
        """Unknown for stores and sidecars, which planning reads but does not list."""
        return all(one.file == now[one.name] and not one.read_sidecars for one in self._opened)

    def _open_other(
        self, option: str, location: Location, named: Collection[str] | None
    ) -> xr.Dataset:
        """The data of an input other than the source."""
        try:
            return self._open_all(self.expand_all(location), None, named)
        except PoolingError as error:
            cause, advises_group, _ = str(error).partition("Set group")
            if advises_group:
                fix = f"group is only the source's, so give {option} a file without groups."
                error.args = (cause + fix,)
            error.option = option
            raise

    def _open_all(
        self,
        given: Files,
        group: str | None,
        named: Collection[str] | None,
        along: str | None = None,
    ) -> xr.Dataset:
        """``named`` are the variables to read: empty for all, and None for only the labels."""
        files = [NamedFile(*one, self._resolver.data_roots(one[1])) for one in given]
        is_remote, number = open_store(files[0].path).is_remote, len(self._last_of_inputs)
        size = 1 if is_remote or len(files) <= _MANY_FILES else _BATCH
        batches = [files[start : start + size] for start in range(0, len(files), size)]
        for_each = (
            parallel.on_threads
            if is_remote
            else parallel.on_processes
            if size > 1
            else parallel.in_turn
        )

        def remembered(count: int, one: Opened) -> tuple[str, xr.Dataset]:
            if self._report and files[1:]:
                self._report(count, len(files), f"{count} of {len(files)} files opened")
            if along:
                one.dataset.encoding["path"] = str(one.file.path)
            return self._remembered(number, *one)

        with closing(for_each(Opener(group, named, len(files) > 1), batches)) as opened:
            members = starmap(remembered, enumerate(chain.from_iterable(opened), 1))
            first = next(members)
            wanted = [*map(str, labels_of(first[1]))] if named is None else named
            dataset = join_files(chain([first], members), wanted, along)
        self.warnings += dataset.encoding.get("warnings", [])
        return dataset

    def _remembered(
        self, number: int, file: OpenedFile, data: xr.Dataset
    ) -> tuple[str, xr.Dataset]:
        self._opened.append(file)
        self._last_of_inputs[number:] = [(file, data)]
        return file.name, data


def changed(what: str) -> PoolingError:
    return PoolingError(
        f"{what} changed while the job ran. Run the job again when nothing writes to it."
    )


def _named_variables(inputs: Inputs) -> list[str]:
    """Empty if the job reads them all."""
    names = [inputs.variables] if isinstance(inputs.variables, str) else inputs.variables or []
    mask = parse_mask(inputs.mask).name if isinstance(inputs.mask, str) else None
    given = [mask, *(step.weights for step in inputs.steps)]
    others = [name for one in given for name in (one if isinstance(one, tuple) else [one])]
    return names and [*names, *(name for name in others if isinstance(name, str))]


def _exists(path: StoragePath) -> bool:
    try:
        with storage_faults():
            return open_store(path).exists()
    except OSError as error:
        raise PoolingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
