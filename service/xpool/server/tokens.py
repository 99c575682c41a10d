"""The service's token, and the lesser ones that read a single result."""

import asyncio
import hmac
import secrets
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from fastapi import HTTPException
from pydantic import SecretStr

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="xpool"'}
_KEY_BYTES = 32
_PAUSE_PER_MISTAKE, _MOST_MISTAKES, _MISTAKE_SECONDS = 0.1, 50, 60


class Tokens:
    """The service's token and its signatures, which outlast a restart but not a new token."""

    def __init__(self, chosen: SecretStr | None, folder: Path) -> None:
        # With a random key, what is signed gives no way to try guesses at a weak token.
        self._key = _kept_key(folder / "key")
        self._is_chosen = chosen is not None
        self.token = chosen or SecretStr(self._digest("token"))
        self._mistakes: deque[float] = deque(maxlen=_MOST_MISTAKES)

    def sign(self, text: str) -> str:
        return self._digest(f"{self.token.get_secret_value()}\n{text}")

    def for_result(self, job_id: str) -> str:
        return self.sign(f"result {job_id}")

    def matches(self, given: str, result_of: str | None = None) -> bool:
        """Whether it is the service's token, or else the one for that job's result."""
        expected = self.for_result(result_of) if result_of else self.token.get_secret_value()
        # Digests have one length, so the time taken does not tell the token's.
        return hmac.compare_digest(self._digest(given.strip()), self._digest(expected))

    async def refusal(self) -> HTTPException:
        """For a wrong token, after a pause that grows with the recent ones."""
        now = time.monotonic()
        self._mistakes.append(now)
        recent = sum(now - one < _MISTAKE_SECONDS for one in self._mistakes)
        await asyncio.sleep(_PAUSE_PER_MISTAKE * recent)
        advice = (
            "Use the value of XPOOL_TOKEN that the service was started with."
            if self._is_chosen
            else "Use the one that the service printed when it started."
        )
        return HTTPException(401, f"The token is wrong. {advice}", CHALLENGE)

    def _digest(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="surrogatepass"), "sha256").hexdigest()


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
