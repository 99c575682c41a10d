"""The administrator's and the users' tokens, and the lesser ones that read a single result."""

import asyncio
import hmac
import secrets
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from fastapi import HTTPException
from pydantic import SecretStr

from xpool.schema.documents import ADMIN
from xpool.server.users import Users

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="xpool"'}
_KEY_BYTES = 32
_BROKEN = "The service cannot read its users file. Tell the administrator, whose log says why."
_PAUSE_PER_MISTAKE, _MOST_MISTAKES, _MISTAKE_SECONDS = 0.1, 50, 60


class Tokens:
    """The tokens, and signatures that outlast a restart but not their user's token."""

    def __init__(self, chosen: SecretStr | None, folder: Path, users: Users) -> None:
        # With a random key, what is signed gives no way to try guesses at a weak token.
        self._key = _kept_key(folder / "key")
        self._is_chosen, self._users = chosen is not None, users
        self.token = chosen or SecretStr(self._digest("token"))
        self._mistakes: deque[float] = deque(maxlen=_MOST_MISTAKES)

    def sign(self, text: str, user: str) -> str:
        """`user_in` reads the user from it. For one who is unknown, it never comes out the same."""
        secret = self.token.get_secret_value() if user == ADMIN else self._users.digest_of(user)
        return marked(self._digest(f"{secret or secrets.token_hex()}\n{text}"), user)

    def for_result(self, job_id: str, user: str) -> str:
        return self.sign(f"result {job_id}", user)

    def holder(self, given: str) -> str | None:
        if self._are_equal(given, self.token.get_secret_value()):
            return ADMIN
        return self._users.with_token(given.strip())

    def reader(self, given: str, job_id: str) -> str | None:
        """The user who was given this token for that job's result."""
        user = user_in(given.strip())
        return user if self._are_equal(given, self.for_result(job_id, user)) else None

    async def refusal(self) -> HTTPException:
        """For a wrong token, after a pause that grows with the recent ones."""
        now = time.monotonic()
        self._mistakes.append(now)
        recent = sum(now - one < _MISTAKE_SECONDS for one in self._mistakes)
        await asyncio.sleep(_PAUSE_PER_MISTAKE * recent)
        if self._users.is_broken:
            return HTTPException(503, _BROKEN)
        advice = "Use the one that the service printed when it started."
        if self._is_chosen:
            advice = "Use the value of XPOOL_TOKEN that the service was started with."
        if self._users.path:
            advice = "Use the one that `xpool users add` printed, or ask the administrator."
        return HTTPException(401, f"The token is wrong. {advice}", CHALLENGE)

    def _are_equal(self, given: str, expected: str) -> bool:
        # Digests have one length, so the time taken does not tell the token's.
        return hmac.compare_digest(self._digest(given.strip()), self._digest(expected))

    def _digest(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="surrogatepass"), "sha256").hexdigest()


def marked(digits: str, user: str) -> str:
    return digits if user == ADMIN else f"{digits}.{user}"


def user_in(text: str) -> str:
    """Whose it claims to be."""
    return text.partition(".")[2] or ADMIN


def _kept_key(path: Path) -> bytes:
    with suppress(OSError):
        if len(key := path.read_bytes()) == _KEY_BYTES:
            return key
    key = secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError):  # On a full disk, it lasts until the service stops.
        path.parent.mkdir(0o700, exist_ok=True)
        path.touch(0o600)
        path.write_bytes(key)
    return key
