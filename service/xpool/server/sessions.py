"""Browsers' sessions, and the routes that start and end them."""

import logging
import secrets
import time
from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ConfigDict, SecretStr
from starlette.requests import HTTPConnection

from xpool.schema.documents import ADMIN, Identity
from xpool.server.callers import TheCaller
from xpool.server.problems import documented
from xpool.server.tokens import Tokens, marked, user_in

_log = logging.getLogger("xpool.users")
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

    def start(self, user: str) -> str:
        """Gives the cookie's value."""
        own = sorted(
            (one for one in self._expiry if user_in(one) == user), key=self._expiry.__getitem__
        )
        expired = [one for one, expiry in self._expiry.items() if expiry <= time.time()]
        for session in {*expired, *own[: 1 - _MOST]}:
            self.end(session)
        cookie = marked(secrets.token_hex(32), user)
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
        self._file(session).unlink(missing_ok=True)

    def _named(self, cookie: str) -> str:
        return self._tokens.sign(f"session {cookie}", user_in(cookie))

    def _file(self, session: str) -> Path:
        return self._folder / f"{session}{_SUFFIX}"


class Login(BaseModel):
    model_config = ConfigDict(extra="forbid")

    token: SecretStr


def router(tokens: Tokens, sessions: Sessions, takes_token: bool, has_users: bool) -> APIRouter:
    routes = APIRouter(tags=["access"])

    def end_session(request: Request) -> None:
        if session := sessions.find(request):
            sessions.end(session)

    async def signed_in(token: str, request: Request, response: Response) -> Response:
        if not takes_token:
            return response
        if (user := tokens.holder(token)) is None:
            raise await tokens.refusal()
        # The session whose cookie is replaced could never be signed out.
        end_session(request)
        _log.info("Signed in", extra={"user": user})
        return _with_cookie(request, response, sessions.start(user), _SECONDS)

    @routes.post("/login", status_code=204, responses=documented(401, 422))
    async def log_in(login: Login, request: Request) -> Response:
        """Trade the token for a cookie that lasts a week. Without a token, it does nothing."""
        return await signed_in(login.token.get_secret_value(), request, Response(status_code=204))

    @routes.get(
        "/login", status_code=303, response_class=RedirectResponse, responses=documented(401, 422)
    )
    async def follow_link(token: str, request: Request) -> Response:
        """The same as a link, which leads on to the web page."""
        page = RedirectResponse(f"{request.scope['root_path']}/", 303)
        return await signed_in(token, request, page)

    @routes.post("/logout", status_code=204)
    async def log_out(request: Request) -> Response:
        """End the cookie's session, and close its event streams and dashboards."""
        end_session(request)
        return _with_cookie(request, Response(status_code=204), "", 0)

    @routes.get("/me")
    def get_identity(caller: TheCaller, request: Request) -> Identity:
        """Who the caller is, and how much the service keeps for them."""
        return Identity(
            name=caller.user,
            administrator=caller.user == ADMIN,
            admitted_by=request.auth,
            has_users=has_users,
            kept_bytes=caller.kept_bytes(),
        )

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
