"""Browsers' sessions, and the routes that start and end them."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anyio import CancelScope, move_on_after
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ConfigDict, SecretStr
from starlette.requests import HTTPConnection

from xpool.server.problems import documented
from xpool.server.tokens import Tokens

_SECONDS = 7 * 24 * 3600
_MOST = 1000
_SUFFIX = ".session"


class Sessions:
    """The signed-in browsers. Each has an empty file, which even a full disk can remove."""

    def __init__(self, tokens: Tokens, folder: Path) -> None:
        self._tokens, self._folder = tokens, folder
        self._expiry = {
            path.stem: path.stat().st_mtime + _SECONDS for path in folder.glob(f"*{_SUFFIX}")
        }
        self._streams: dict[CancelScope, str] = {}

    def start(self) -> str:
        """Gives the cookie's value."""
        newest_first = sorted(self._expiry, key=lambda one: -self._expiry[one])
        for count, session in enumerate(newest_first, 1):
            if count >= _MOST or self._expiry[session] <= time.time():
                self.end(session)
        cookie = secrets.token_hex(32)
        session = self._named(cookie)
        self._expiry[session] = time.time() + _SECONDS
        with suppress(OSError):  # On a full disk, it lasts until the service stops.
            self._file(session).touch(0o600)
        return cookie

    def find(self, connection: HTTPConnection) -> str | None:
        session = self._named(connection.cookies.get(_cookie_name(connection), ""))
        return session if time.time() < self._expiry.get(session, 0) else None

    def end(self, session: str) -> None:
        del self._expiry[session]
        for stream, owner in self._streams.items():
            if owner == session:
                stream.cancel()
        self._file(session).unlink(missing_ok=True)

    @contextmanager
    def lasting(self, session: str) -> Iterator[CancelScope]:
        """A scope that is cancelled when the session ends or expires."""
        with move_on_after(self._expiry[session] - time.time()) as stream:
            self._streams[stream] = session
            try:
                yield stream
            finally:
                del self._streams[stream]

    def _named(self, cookie: str) -> str:
        return self._tokens.sign(f"session {cookie}")

    def _file(self, session: str) -> Path:
        return self._folder / f"{session}{_SUFFIX}"


class Login(BaseModel):
    model_config = ConfigDict(extra="forbid")

    token: SecretStr


def router(tokens: Tokens, sessions: Sessions, takes_token: bool) -> APIRouter:
    routes = APIRouter(tags=["access"])

    def end_session(request: Request) -> None:
        if session := sessions.find(request):
            sessions.end(session)

    async def signed_in(token: str, request: Request, response: Response) -> Response:
        if not takes_token:
            return response
        if not tokens.matches(token):
            raise await tokens.refusal()
        # The session whose cookie is replaced could never be signed out.
        end_session(request)
        return _with_cookie(request, response, sessions.start(), _SECONDS)

    @routes.post("/login", status_code=204, responses=documented(401, 422))
    async def log_in(login: Login, request: Request) -> Response:
        """Trade the token for a cookie that lasts a week. Without a token, it does nothing."""
        return await signed_in(login.token.get_secret_value(), request, Response(status_code=204))

    @routes.get(
        "/login", status_code=303, response_class=RedirectResponse, responses=documented(401, 422)
    )
    async def follow_link(token: str, request: Request) -> Response:
        """The same as a link, which leads on to the web page."""
        page = RedirectResponse(f"{request.scope['root_path']}/#signed-in", 303)
        return await signed_in(token, request, page)

    @routes.post("/logout", status_code=204)
    async def log_out(request: Request) -> Response:
        """End the cookie's session, and close its event streams and dashboards."""
        end_session(request)
        return _with_cookie(request, Response(status_code=204), "", 0)

    return routes


def _with_cookie(request: Request, response: Response, value: str, seconds: int) -> Response:
    response.set_cookie(
        _cookie_name(request),
        value,
        max_age=seconds,
        path=request.scope["root_path"] or "/",
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )
    return response


def _cookie_name(connection: HTTPConnection) -> str:
    """Cookies ignore ports, and two services on one host must not sign each other out."""
    port = connection.base_url.port
    return f"xpool_session_{port}" if port else "xpool_session"
