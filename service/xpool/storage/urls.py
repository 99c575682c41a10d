"""The path of a file or a folder on a web server."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, unquote, unquote_to_bytes

from xpool_kernels import PoolingError

_UNESCAPED = "!$&'()*+,;=:@"
# Some servers take a backslash for a slash, and drop what follows a semicolon.
_STEP_UP = re.compile(r"[/\\]\.\.\s*(?:[/\\;\0]|$)")


@dataclass(frozen=True)
class WebPath:
    """An http or https URL. As text it has no user, password or query, which may be secrets."""

    origin: str
    segments: tuple[str, ...]
    """Escaped as they were given, since a signature may cover their spelling."""
    query: str = field(default="", repr=False)
    """The paths below and beside this one keep it, and the login."""
    login: tuple[str, str] | None = field(default=None, repr=False)
    guard: Callable[["WebPath", str], None] | None = field(default=None, repr=False, compare=False)
    """Refuses a URL outside the data roots. It is part of the path, so that no request lacks it."""

    @classmethod
    def parse(cls, text: str) -> Self:
        import httpx

        try:
            url = httpx.URL(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text))
            is_usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
        except (httpx.InvalidURL, UnicodeError):
            is_usable = False
        if not is_usable:
            # The message does not repeat the URL, which may hold a secret.
            raise PoolingError(
                "A web address must be like https://HOST/PATH. In a password, write / as %2F, "
                "? as %3F and # as %23."
            )
        # httpx drops a default port only if the scheme was in lower case.
        netloc = url.copy_with(scheme=url.scheme).netloc.decode()
        path, _, query = url.raw_path.decode().partition("?")
        login = (url.username, url.password) if url.userinfo else None
        return cls(f"{url.scheme}://{netloc}", (*path.rstrip("/").split("/")[1:],), query, login)

    def __str__(self) -> str:
        names = (quote(unquote_to_bytes(one), _UNESCAPED) for one in self.segments)
        return "/".join([self.origin, *names])

    def __truediv__(self, key: str) -> Self:
        segments = [*self.segments]
        for name in key.split("/"):
            if name == "..":
                del segments[-1:]
            elif name not in ("", "."):
                segments.append(quote(name, _UNESCAPED, errors="surrogateescape"))
        return replace(self, segments=(*segments,))

    @property
    def url(self) -> str:
        """What is requested."""
        return f"{self.origin}/{'/'.join(self.segments)}{'?' * bool(self.query)}{self.query}"

    @property
    def hides_step_up(self) -> bool:
        """Whether a server may find '..' in it, by undoing escapes once or twice."""
        return bool(_STEP_UP.search(unquote(unquote("/".join(["", *self.segments])))))

    @property
    def parts(self) -> tuple[str, ...]:
        return self.origin, *map(unquote, self.segments)

    @property
    def name(self) -> str:
        return self.parts[-1].rpartition("/")[2] if self.segments else ""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Self:
        return self / ".."

    @property
    def parents(self) -> list[Self]:
        return [self.parent, *self.parent.parents] if self.segments else []

    def with_name(self, name: str) -> Self:
        return self.parent / name

    if TYPE_CHECKING:
        # Targets have the type StoragePath too, but `writable` keeps this from being one.
        def __getattr__(self, name: str) -> Any: ...
