"""Who gets in. As middleware, it also guards mounts, websockets and the API's description."""

import asyncio
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self
from urllib.parse import quote, urlencode

import anyio
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from xpool.schema.documents import ADMIN, Credential
from xpool.server.accounts import is_own_account, tells_accounts
from xpool.server.addresses import route_path
from xpool.server.problems import problem
from xpool.server.sessions import Sessions
from xpool.server.settings import Settings, is_loopback
from xpool.server.tokens import CHALLENGE, Tokens, user_in

OPEN_PATHS = ("/health", "/ready", "/login")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]{1,5})?", re.ASCII)
_RESULT = re.compile(r"/jobs/([^/]+)/results/")
_EVENTS = re.compile(r"/jobs/[^/]+/events")
_ADMIN_ONLY = re.compile(r"/(metrics|dashboard)\b")
_FOR_BROWSERS = re.compile(r"/(docs|dashboard(/.*)?)")
_RECHECK_SECONDS = 0.5
_OTHER_ACCOUNT = (
    "Without a token, the service answers only the account that started it, on its own machine. "
    "To let others in, start it with XPOOL_TOKEN."
)


@dataclass(frozen=True)
class Policy:
    """How callers may prove who they are: by their account, by a token, or either."""

    is_local: bool
    """No token was chosen, so only loopback names are answered."""
    takes_account: bool
    takes_token: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if settings.token:
            return cls(is_local=False, takes_account=False, takes_token=True)
        tells = tells_accounts(settings.host)
        # Under WSL, a browser on Windows has no account here.
        is_wsl = "microsoft" in platform.release().lower()
        return cls(is_local=True, takes_account=tells, takes_token=is_wsl or not tells)


def wants_page(connection: HTTPConnection) -> bool:
    """Whether a browser is to show the answer. At '/', others get the OGC landing page."""
    html = "text/html" in connection.headers.get("accept", "").lower()
    return html and connection.query_params.get("f") != "json"


class Access:
    """Middleware that refuses the callers whom the policy does not admit, and names the others."""

    def __init__(self, app: ASGIApp, policy: Policy, tokens: Tokens, sessions: Sessions) -> None:
        self._app, self._policy, self._tokens, self._sessions = app, policy, tokens, sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        send = partial(_send_privately, send)
        connection = HTTPConnection(scope)
        try:
            user, credential = await self._admit(connection)
        except HTTPException as error:
            return await _refuse(error, scope, receive, send)
        if user:
            scope.update(user=user, auth=credential)
        is_stream = scope["type"] == "websocket" or _EVENTS.fullmatch(route_path(scope))
        if is_stream and user and self._holder(connection) == user:
            return await self._stream(
                lambda: self._holder(connection) == user, scope, receive, send
            )
        return await self._app(scope, receive, send)

    async def _admit(self, connection: HTTPConnection) -> tuple[str | None, Credential | None]:
        """Gives the user and what proves them, unless the route is open to all."""
        policy = self._policy
        if policy.is_local:
            _check_local(connection)
        if _is_open(connection):
            _check_origin(connection)
            return None, None
        if policy.takes_account and is_own_account(
            connection.client, connection.scope.get("server")
        ):
            _check_origin(connection)
            return ADMIN, "account"
        has_bearer = _bearer(connection) is not None
        if (user := self._holder(connection)) is None:
            if not policy.takes_token:
                raise HTTPException(403, _OTHER_ACCOUNT)
            raise await self._tokens.refusal() if has_bearer else _needs_token(connection)
        # No web page can make a browser add that header unasked.
        if not has_bearer:
            _check_origin(connection)
        if user != ADMIN and _ADMIN_ONLY.match(route_path(connection.scope)):
            raise HTTPException(
                403, "The dashboard and the metrics are the administrator's. Use XPOOL_TOKEN."
            )
        return user, "token" if has_bearer else "session"

    def _holder(self, connection: HTTPConnection) -> str | None:
        """The user whose token or session the request has."""
        takes_token = self._policy.takes_token
        if (given := _bearer(connection)) is None:
            session = self._sessions.find(connection) if takes_token else None
            return session and user_in(session)
        result = _only_reads(connection) and _RESULT.match(route_path(connection.scope))
        if result and (reader := self._tokens.reader(given, result[1])):
            return reader
        return self._tokens.holder(given) if takes_token else None

    async def _stream(
        self, is_admitted: Callable[[], bool], scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Run an event stream or a websocket, and end it when its session or its user goes."""
        has_begun, stream = False, anyio.CancelScope()

        async def send_noted(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        async def watch() -> None:
            while is_admitted():
                await asyncio.sleep(_RECHECK_SECONDS)
            stream.cancel()

        watching = asyncio.create_task(watch())
        try:
            with stream:
                await self._app(scope, receive, send_noted)
        finally:
            watching.cancel()
        if stream.cancel_called:
            with suppress(OSError, RuntimeError):  # It has just ended by itself.
                if has_begun and scope["type"] == "http":
                    await send({"type": "http.response.body"})
                else:
                    await _refuse(_needs_token(HTTPConnection(scope)), scope, receive, send)


async def _send_privately(send: Send, message: Message) -> None:
    """A shared cache would hand an answer to callers who were never let in."""
    if message["type"] == "http.response.start":
        headers = MutableHeaders(scope=message)
        rule = headers.get("Cache-Control", "no-store")
        headers["Cache-Control"] = f"private, {rule}"
    await send(message)


async def _refuse(error: HTTPException, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        await _refusal(error, HTTPConnection(scope))(scope, receive, send)


def _refusal(error: HTTPException, connection: HTTPConnection) -> Response:
    """A browser is sent to the sign-in form, which leads back."""
    path = route_path(connection.scope)
    is_visit = _only_reads(connection) and wants_page(connection) and _bearer(connection) is None
    if error.status_code == 401 and is_visit and _FOR_BROWSERS.fullmatch(path):
        query = urlencode({"next": quote(path[1:])})
        return RedirectResponse(f"{connection.scope['root_path']}/?{query}", 303)
    return problem(error.status_code, error.detail, headers=error.headers)


def _bearer(connection: HTTPConnection) -> str | None:
    scheme, _, given = connection.headers.get("authorization", "").partition(" ")
    return given if scheme.lower() == "bearer" else None


def _only_reads(connection: HTTPConnection) -> bool:
    return connection.scope.get("method") in ("GET", "HEAD")


def _is_open(connection: HTTPConnection) -> bool:
    path = route_path(connection.scope)
    if not _only_reads(connection):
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


def _needs_token(connection: HTTPConnection) -> HTTPException:
    advice = (
        f"Send 'Authorization: Bearer TOKEN', or sign in with a browser at {connection.base_url}"
    )
    return HTTPException(401, f"The service needs its token. {advice}", CHALLENGE)
