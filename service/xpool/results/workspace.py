"""Where a job's tasks write. A file appears there whole and synced, or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from xpool.formats.writer import sidecar_of
from xpool.storage import open_store
from xpool.storage.paths import StoragePath
from xpool.storage.stores import WritableStore
from xpool_kernels import PoolingError

_BATCH = 256


@dataclass(frozen=True)
class Workspace:
    """The folder of one unfinished result and its scratch arrays."""

    folder: StoragePath
    run: str
    """Tells one run of the job from the next, which takes up its work."""

    @property
    def result(self) -> StoragePath:
        """A Zarr store, or one file. It alone is published."""
        return self.folder / "result"

    def scratch(self, name: str) -> StoragePath:
        return self.folder / f"scratch-{name}"

    @property
    def running(self) -> WritableStore:
        """Holds the stages and the unfinished files, for as long as this run wants its tasks."""
        return open_store(self.folder / f"run-{self.run}")

    def create(self) -> None:
        self._store.make_folder()
        (self._store / "kept").write(b"")

    def exists(self) -> bool:
        return (self._store / "kept").is_file()

    def give_up(self) -> None:
        """A task that writes afterwards cleans up."""
        (self._store / "kept").delete()
        self._end_runs()

    def remove(self) -> None:
        self.give_up()
        self._store.remove_folder()

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        self._end_runs()
        self.running.make_folder()
        (self.running / "wanted").write(b"")
        try:
            yield self
        finally:
            with suppress(Exception):  # The next run, or the removal, does it again.
                self._end_runs()

    def is_wanted(self) -> bool:
        return (self.running / "wanted").is_file()

    def check_wanted(self) -> None:
        if self.is_wanted():
            return
        # A disk refuses a write into a removed folder; an object store takes it.
        if self._store.is_remote and not self.exists():
            self._store.remove_folder()
        raise PoolingError(
            f"The unfinished result in {self.folder.parent} was removed. Run the job again."
        )

    def put(self, files: Iterable[tuple[StoragePath, bytes]]) -> None:
        """A batch at a time, so that tiny chunks neither fill the memory nor delay a cancel."""
        files, folders = iter(files), (self.running.path.name, self.result.name)
        while self._store.put(islice(files, _BATCH), *folders) == _BATCH:
            self.check_wanted()

    @contextmanager
    def new_file(self) -> Iterator[Path]:
        """A local path, in a folder of its own, whose file and its sidecar become the result."""
        with self.running.local_scratch() as folder:
            file = Path(folder, "result")
            yield file
            self.check_wanted()
            made = {sidecar_of(self.result): sidecar_of(file)} if sidecar_of(file).exists() else {}
            self._store.put_files(made | {self.result: file})

    @property
    def _store(self) -> WritableStore:
        return open_store(self.folder)

    def _end_runs(self) -> None:
        for run in (self._store / name for name in self._store.names() if name.startswith("run-")):
            # First, since tasks stop when it goes, and the rest can take long to remove.
            (run / "wanted").delete()
            run.remove_folder()
        self._store.abort_uploads()
