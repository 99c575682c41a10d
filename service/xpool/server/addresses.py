"""The service's address as its clients see it, which a reverse proxy changes."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send


def route_path(scope: Scope) -> str:
    """The request's path without the prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope["root_path"])


class PublicAddress:
    """Middleware that puts every request under the prefix, even if a proxy took that off."""

    def __init__(self, app: ASGIApp, prefix: str, trusts_proxy: bool) -> None:
        self._app, self._prefix, self._trusts_proxy = app, prefix, trusts_proxy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope = {**scope, "root_path": self._prefix}
        if not f"{scope['path']}/".startswith(f"{self._prefix}/"):
            scope["path"] = self._prefix + scope["path"]
            scope["raw_path"] = self._prefix.encode() + scope["raw_path"]
        headers = MutableHeaders(scope=scope)
        # From any sender: these headers shape only the answer that it gets itself.
        if _first(headers, "x-forwarded-proto") in ("https", "wss"):
            scope["scheme"] = "https" if scope["type"] == "http" else "wss"
        if self._trusts_proxy and (host := _first(headers, "x-forwarded-host")):
            headers["host"] = host
        await self._app(scope, receive, send)


def _first(headers: MutableHeaders, name: str) -> str:
    """Each proxy in a row adds a value, and the first is the client's."""
    return headers.get(name, "").partition(",")[0].strip().lower()
