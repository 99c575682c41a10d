"""The users file, which has a line NAME:DIGEST for each user. DIGEST is the token's SHA-256."""

import fcntl
import logging
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import mkstemp

from xpool.errors import listed
from xpool.schema.documents import ADMIN
from xpool.storage import durability
from xpool_kernels import PoolingError

_log = logging.getLogger("xpool.users")
_NAME = re.compile(r"[A-Za-z0-9][\w.@-]{0,63}", re.ASCII)
_LINE = re.compile(rf"({_NAME.pattern})\s*:\s*([0-9a-fA-F]{{64}})", re.ASCII)
_FRESH_SECONDS = 0.5


class Users:
    """The users that the file has now. While it is broken, there are none."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._read_at = path, time.monotonic()
        self._digests = read_users(path) if path else {}
        self._fault = ""
        if path and not path.exists():
            _log.warning("There is no users file %s yet. `xpool users add` makes it.", path)

    @property
    def is_broken(self) -> bool:
        self._refresh()
        return bool(self._fault)

    def digest_of(self, name: str) -> str | None:
        self._refresh()
        return self._digests.get(name)

    def with_token(self, token: str) -> str | None:
        """The time that digests take to compare tells nothing about a token."""
        self._refresh()
        digest = _digest(token)
        return next((name for name, one in self._digests.items() if one == digest), None)

    def is_removed(self, name: str) -> bool:
        return not (name == ADMIN or self.digest_of(name) or self.is_broken)

    def _refresh(self) -> None:
        """By content and by name, since a file that is swapped in may have any time."""
        if self.path is None or time.monotonic() - self._read_at < _FRESH_SECONDS:
            return
        self._read_at = time.monotonic()
        try:
            digests, fault = read_users(self.path), ""
        except PoolingError as error:
            digests, fault = {}, str(error)
        if fault and fault != self._fault:
            _log.error("%s Until then, only the administrator is let in.", fault)
        elif not fault and digests != self._digests:
            _log.info("The users are now %s.", listed(digests))
        self._digests, self._fault = digests, fault


def read_users(path: Path) -> dict[str, str]:
    """Each name with its digest. A file that is not there has none."""
    return _parse(_lines(path), path)


def add_user(path: Path, name: str) -> str:
    """Gives the new token."""
    if not _NAME.fullmatch(name) or name.lower() == ADMIN:
        raise PoolingError(
            f"A user cannot be named {name!r}. Give up to 64 letters, digits and . _ @ -, "
            f"with a letter or digit first. {ADMIN!r} is the holder of XPOOL_TOKEN."
        )
    token = secrets.token_hex(32)
    with _editing(path) as lines:
        if name.lower() in map(str.lower, _parse(lines, path)):
            raise PoolingError(f"{path} has {name!r} already. For a new token, remove it first.")
        lines.append(f"{name}:{_digest(token)}")
    return token


def remove_user(path: Path, name: str) -> None:
    with _editing(path) as lines:
        if name not in (names := _parse(lines, path)):
            raise PoolingError(f"{path} has no user {name!r}. It has {listed(names)}.")
        lines[:] = [line for line in lines if line.partition(":")[0].strip() != name]


def _digest(token: str) -> str:
    """A token is 256 random bits, so it needs neither a salt nor a slow hash."""
    return sha256(token.encode(errors="surrogatepass")).hexdigest()


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig", "surrogateescape").splitlines()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise PoolingError(
            f"Cannot read the users file {path}: {error.strerror}. Check its path and its owner."
        ) from error


def _parse(lines: list[str], path: Path) -> dict[str, str]:
    """No message repeats a line, which may hold a token by mistake."""
    digests: dict[str, str] = {}
    names, seen = {ADMIN}, set[str]()
    for number, line in enumerate(lines, 1):
        if not (entry := line.partition("#")[0].strip()):
            continue
        where = f"Line {number} of the users file {path}"
        if not (found := _LINE.fullmatch(entry)):
            raise PoolingError(
                f"{where} is not NAME:DIGEST in UTF-8, as `xpool users add` writes it. "
                "Mend or remove that line."
            )
        name, digest = found[1], found[2].lower()
        if name.lower() in names or digest in seen:
            raise PoolingError(f"{where} has a name or a token that is taken. Remove that line.")
        names.add(name.lower())
        seen.add(digest)
        digests[name] = digest
    return digests


@contextmanager
def _editing(path: Path) -> Iterator[list[str]]:
    """The folder is locked, since the file itself is replaced. A link stays one."""
    path = path.resolve()
    try:
        durability.make_folder(path.parent)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            with suppress(OSError):  # Some network disks cannot lock a folder.
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield (lines := _lines(path))
            _replace(path, "".join(f"{line}\n" for line in lines))
        finally:
            os.close(folder)
    except OSError as error:
        raise PoolingError(
            f"Cannot write the users file {path}: {error.strerror}. Check its folder."
        ) from error


def _replace(path: Path, text: str) -> None:
    # With this prefix, no job can name it.
    descriptor, name = mkstemp(prefix=".xpool-", dir=path.parent)
    new = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
        with suppress(OSError):  # After root has changed it, the service must still read it.
            os.chown(new, path.stat().st_uid, path.stat().st_gid)
        durability.sync(new)
        new.replace(path)
        durability.sync(path.parent)
    finally:
        new.unlink(missing_ok=True)
