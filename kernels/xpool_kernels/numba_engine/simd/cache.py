"""Machine code on disk. It is safe to lose: what cannot be read or written is compiled again."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

_DIGEST = sha256().digest_size


def load(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            # Damaged code would crash, or give wrong values.
            if sha256(stored[_DIGEST:]).digest() == stored[:_DIGEST]:
                return stored[_DIGEST:]
    return None


def save(name: str, code: bytes) -> None:
    for folder in _folders():
        partial = folder / uuid4().hex
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(sha256(code).digest() + code)
                partial.replace(folder / name)
            finally:
                partial.unlink(missing_ok=True)
            return


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "xpool")]
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [Path(__file__).with_name("__pycache__"), Path(own, "xpool")]
