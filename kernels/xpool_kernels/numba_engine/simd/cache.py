"""Numba's disk cache, made safe to lose: what cannot be read or written is compiled again."""

import pickle
from contextlib import suppress
from hashlib import sha256
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps


class _Checksummed(CompileResultCacheImpl):  # type: ignore[misc]
    """Cache entries with a checksum: damaged machine code would crash, or give wrong values."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        data = dumps(super().reduce(result))
        return data, sha256(data).digest()

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        data, digest = stored
        is_whole = sha256(data).digest() == digest
        return super().rebuild(context, pickle.loads(data)) if is_whole else None


class KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(signature, context)
        # Saving reads the index too, so a damaged one has to go.
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)
