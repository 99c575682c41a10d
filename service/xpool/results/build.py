"""A digest of xpool's code, which can change while its version stays the same."""

from hashlib import sha256
from pathlib import Path

import xpool
import xpool_kernels


def _digest() -> str:
    digest = sha256(xpool.__version__.encode())
    for package in (xpool, xpool_kernels):
        for file in sorted(Path(package.__path__[0]).rglob("*.py"), key=Path.as_posix):
            digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


# At import, since an upgrade may replace the files under a running process.
BUILD = _digest()
