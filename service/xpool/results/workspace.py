"""Where a job's tasks write. A file appears there whole and synced, or not at all."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from uuid import uuid4

from fsspec.callbacks import Callback

from xpool.formats.outputs import sidecar_of
from xpool.storage import disk, objects, places
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError
from xpool_kernels.stopping import current_stop

_BATCH = 256


@dataclass(frozen=True)
class Workspace:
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
    def running(self) -> StoragePath:
        """Holds the stages and the unfinished files, for as long as this run wants its tasks."""
        return self.folder / f"run-{self.run}"

    def create(self) -> None:
        places.make_folder(self.folder)
        places.write(self.folder / "kept", b"")

    def exists(self) -> bool:
        return places.is_file(self.folder / "kept")

    def remove(self) -> None:
        """The markers go first, so that a task that writes after the rest has gone sees why."""
        places.delete(self.folder / "kept")
        self._end_runs()
        places.remove_folder(self.folder)

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        self._end_runs()
        places.make_folder(self.running)
        places.write(self.running / "wanted", b"")
        try:
            yield self
        finally:
            with suppress(Exception):  # The next run, or the removal, does it again.
                self._end_runs()

    def is_wanted(self) -> bool:
        return places.is_file(self.running / "wanted")

    def check_wanted(self) -> None:
        if self.is_wanted():
            return
        # A disk refuses a write into a removed folder; an object store takes it.
        if not isinstance(self.folder, Path) and not self.exists():
            places.remove_folder(self.folder)
        raise PoolingError(
            f"The unfinished result in {self.folder.parent} was removed. Run the job again."
        )

    def put(self, files: Iterable[tuple[StoragePath, bytes]]) -> None:
        """A batch at a time, so that tiny chunks neither fill the memory nor delay a cancel."""
        files = iter(files)
        put_batch = self._put_on_disk if isinstance(self.folder, Path) else objects.put
        while put_batch(islice(files, _BATCH)) == _BATCH:
            self.check_wanted()

    @contextmanager
    def new_file(self) -> Iterator[Path]:
        """A local path, in a folder of its own, whose file and its sidecar become the result."""
        if not isinstance(self.result, Path):
            with TemporaryDirectory(prefix="xpool-") as folder:
                yield Path(folder, "result")
                self.check_wanted()
                for place, file in self._made(Path(folder, "result")).items():
                    place.fs.put_file(file, place.path, callback=_stopping_callback())
            return
        local = Path(str(self.running), uuid4().hex)
        local.mkdir()
        try:
            yield local / "result"
            self._move(self._made(local / "result"))
        finally:
            shutil.rmtree(local, ignore_errors=True)

    def _made(self, file: Path) -> dict[Any, Path]:
        sidecar = {sidecar_of(self.result): sidecar_of(file)} if sidecar_of(file).exists() else {}
        return sidecar | {self.result: file}

    def _end_runs(self) -> None:
        for name in places.names(self.folder):
            if name.startswith("run-"):
                # First, since tasks stop when it goes, and the rest can take long to remove.
                places.delete(self.folder / name / "wanted")
                places.remove_folder(self.folder / name)
        places.abort_uploads(self.folder)

    def _put_on_disk(self, files: Iterable[tuple[Any, bytes]]) -> int:
        written = {}
        for path, data in files:
            written[path] = Path(str(self.running), uuid4().hex)
            disk.write_ahead(written[path], data)
        self._move(written)
        return len(written)

    def _move(self, partials: Mapping[Path, Path]) -> None:
        """Each step is done for all before the next, so that the disk can combine their syncs."""
        folders = {path.parent for path in partials}
        grown = {one for folder in folders for one in disk.extend(Path(str(self.folder)), folder)}
        # A worker may have another umask than the process that made the workspace.
        mode = Path(str(self.folder)).stat().st_mode
        for folder in grown:
            disk.set_mode(folder, mode)
        for partial in partials.values():
            disk.set_mode(partial, mode & 0o666)
            disk.sync(partial)
        for path, partial in partials.items():
            partial.replace(path)
        for folder in grown:
            disk.sync(folder)


def _stopping_callback() -> Callback:
    """It is called after each part of an upload, on fsspec's own thread."""
    stop = current_stop()
    return Callback(hooks={"stop": lambda *_, **__: stop.check()})
