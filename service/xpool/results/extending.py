"""Adding a staged result's last steps to its target. It can be cut off anywhere, and run again.

Each file is replaced in one step. Chunks go before the metadata that makes them visible, and the
root's summary, which readers open, after all other metadata. From the first change to the last,
the marker accepts old and new files alike, and tells the next append which steps to distrust.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from xpool.errors import ConflictError
from xpool.formats.zarr.additions import in_metadata
from xpool.formats.zarr.marker import DOCUMENTS, MARKER, RECORD, Marker, Unfinished
from xpool.results.publishing import HELD
from xpool.results.targets import check_writable, write_errors_explained
from xpool.storage import open_store
from xpool.storage.paths import StoragePath
from xpool.storage.stores import METADATA, WritableStore
from xpool_kernels.errors import concerning

if TYPE_CHECKING:
    from xpool.storage.objects import ObjectStore

_BATCH = 1000


@concerning("target")
def check_extendable(target: StoragePath) -> None:
    """Other files that were added to it are no obstacle: they stay as they are."""
    check_writable(target)
    with write_errors_explained(target):
        store = open_store(target)
        if (marker := Marker.read(store)) is None:
            raise ConflictError(f"The target {target} was removed meanwhile. Run the job again.")
        if added := in_metadata(store, marker):
            raise ConflictError(
                f"The target {target} has gained {added}, which appending would lose or leave "
                "behind. Undo that, or choose another target."
            )


def extend(
    result: StoragePath, target: StoragePath, start: int, between: Callable[[], None]
) -> None:
    """``result`` has all metadata and labels, and the chunks that hold the steps from ``start``."""
    staged, held, final = map(open_store, (result, result.with_name(HELD), target))
    old, new = Marker.read(final), Marker.read(held)
    assert old is not None
    assert new is not None

    def put(key: str, data: bytes | None) -> None:
        if data is None or data == (final / key).read():
            return
        between()
        if final.is_remote:
            (final / key).write(data)
        else:  # By way of the workspace, so that a kill leaves no stray file in the target.
            (copy := Path(str(result.with_name("copy")))).write_bytes(data)
            final.put_files({target / key: copy})

    older = {*old.documents.values(), *(old.unfinished.documents if old.unfinished else ())}
    unfinished = Unfinished(start=start, documents=sorted(older))
    put(MARKER, new.model_copy(update={"unfinished": unfinished}).model_dump_json().encode())
    put(RECORD, (staged / RECORD).read())
    chunks, labels, documents = _sorted_out([*staged.files()], new)
    for first in range(0, len(chunks), _BATCH):
        between()
        _move(staged, final, chunks[first : first + _BATCH])
    for key in (*labels, *documents):
        put(key, (staged / key).read())
    for key in (*METADATA, MARKER):
        put(key, (held / key).read())


def _sorted_out(keys: Sequence[str], marker: Marker) -> tuple[list[str], list[str], list[str]]:
    """The keys that tasks wrote, those of the other arrays' chunks, and those of metadata."""
    documents = [key for key in keys if key.rpartition("/")[2] in DOCUMENTS]
    others = sorted({*keys} - {*documents, RECORD})
    chunks = [key for key in others if key.partition("/")[0] in marker.computed]
    return chunks, sorted({*others} - {*chunks}), documents


def _move(source: WritableStore, target: WritableStore, keys: Sequence[str]) -> None:
    if target.is_remote:
        cast("ObjectStore", source).copy(cast("ObjectStore", target), keys)
    else:
        target.put_files({target.path / key: Path(str(source.path), key) for key in keys})
