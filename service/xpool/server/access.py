"""Who gets in. As middleware, it also guards mounts, websockets and the API's description."""

import re

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from xpool.server.addresses import route_path
from xpool.server.problems import problem
from xpool.server.sessions import CHALLENGE, WRONG_TOKEN, Token
from xpool.server.settings import is_loopback

OPEN_PATHS = ("/health", "/ready", "/login")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]{1,5})?", re.ASCII)


def wants_page(connection: HTTPConnection) -> bool:
    """Whether '/' is the web page, and not the OGC landing page."""
    html = "text/html" in connection.headers.get("accept", "").lower()
    return html and connection.query_params.get("f") != "json"


class Access:
    def __init__(self, app: ASGIApp, token: Token | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        try:
            self._check(HTTPConnection(scope))
        except HTTPException as error:
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close"})
            answer = problem(error.status_code, error.detail, headers=error.headers)
        return await answer(scope, receive, send)

    def _check(self, connection: HTTPConnection) -> None:
        if self._token is None:
            _check_local(connection)
        elif not _is_open(connection):
            scheme, _, given = connection.headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer":
                if self._token.matches(given):
                    # No web page can make a browser add this header unasked.
                    return
                raise HTTPException(401, WRONG_TOKEN, CHALLENGE)
            if not self._token.has_session(connection):
                raise HTTPException(401, _how_to_sign_in(connection), CHALLENGE)
        _check_origin(connection)


def _is_open(connection: HTTPConnection) -> bool:
    path = route_path(connection.scope)
    if connection.scope.get("method") not in ("GET", "HEAD"):
        return path == "/login"
    is_page = path.startswith("/static/") or (path == "/" and wants_page(connection))
    return is_page or path in OPEN_PATHS


def _check_local(connection: HTTPConnection) -> None:
    """A web page can point its own name at 127.0.0.1, but cannot hide that name."""
    for host in connection.headers.getlist("host"):
        found = _HOST.fullmatch(host.lower())
        if not found or not is_loopback(found[1] or found[2]):
            raise HTTPException(
                403,
                f"Without a token, the service answers only to localhost and loopback addresses, "
                f"not to {host!r}. Use one of those, or start it with XPOOL_TOKEN.",
            )


def _check_origin(connection: HTTPConnection) -> None:
    origin, host = connection.headers.get("origin"), connection.headers.get("host", "")
    if origin is not None and _plain(origin.partition("://")[2]) != _plain(host):
        raise HTTPException(
            403,
            f"A page at {origin!r} may not use the service at {host!r}. Use the service's own "
            "page. A reverse proxy must pass on Host or X-Forwarded-Host, with the port.",
        )


def _plain(host: str) -> str:
    return re.sub(r":(80|443)$", "", host.lower())


def _how_to_sign_in(connection: HTTPConnection) -> str:
    return (
        "The service needs its token. Send 'Authorization: Bearer TOKEN', "
        f"or sign in with a browser at {connection.base_url}"
    )
