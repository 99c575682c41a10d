"""The token, and the cookie for which a browser trades it."""

import hmac
import re
import time

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, SecretStr
from starlette.requests import HTTPConnection

from xpool.server.problems import documented

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="xpool"'}
WRONG_TOKEN = "The token is wrong. Use the value of XPOOL_TOKEN that the service was started with."
_SECONDS = 7 * 24 * 3600


class Token:
    """A session is a signed time of expiry: it outlasts a restart, but not a change of token."""

    def __init__(self, secret: SecretStr) -> None:
        self._secret = secret.get_secret_value().encode()

    def matches(self, given: str) -> bool:
        # Signatures have one length, so the time taken does not tell the token's.
        offered = given.strip().encode(errors="surrogatepass")
        return hmac.compare_digest(self._sign(offered), self._sign(self._secret))

    def session(self, expiry: int) -> str:
        return f"{expiry}.{self._sign(b'session until %d' % expiry)}"

    def has_session(self, connection: HTTPConnection) -> bool:
        cookie = connection.cookies.get(_cookie_name(connection), "")
        if not (found := re.fullmatch(r"([0-9]{1,12})\.[0-9a-f]+", cookie)):
            return False
        expiry = int(found[1])
        return hmac.compare_digest(cookie, self.session(expiry)) and time.time() < expiry

    def _sign(self, message: bytes) -> str:
        return hmac.new(self._secret, message, "sha256").hexdigest()


class Login(BaseModel):
    model_config = ConfigDict(extra="forbid")

    token: SecretStr


def router(token: Token | None) -> APIRouter:
    routes = APIRouter(tags=["access"])

    @routes.post("/login", status_code=204, responses=documented(401, 422))
    async def log_in(login: Login, request: Request) -> Response:
        """Trade the token for a cookie that lasts a week. Without a token, it does nothing."""
        if token is None:
            return Response(status_code=204)
        if not token.matches(login.token.get_secret_value()):
            raise HTTPException(401, WRONG_TOKEN, CHALLENGE)
        return _with_cookie(request, token.session(int(time.time()) + _SECONDS), _SECONDS)

    @routes.post("/logout", status_code=204)
    async def log_out(request: Request) -> Response:
        """Make the browser forget its cookie."""
        return _with_cookie(request, "", 0)

    return routes


def _with_cookie(request: Request, value: str, seconds: int) -> Response:
    response = Response(status_code=204, headers={"Cache-Control": "no-store"})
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
