"""Limits on what a request may send, checked as it arrives."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from xpool.errors import format_bytes
from xpool.server.addresses import route_path

_MOST_DEPTH = 32
_MOST_VALUES = 100_000
# A value is about two of these: itself and its comma.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{},]|[^][{},":\s]++', re.DOTALL)
_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_TOO_COMPLEX = (
    f"The body has over {_MOST_VALUES} values or {_MOST_DEPTH} levels, which no request needs. "
    "Send arrays as files to /uploads, and name many files with a glob."
)


class BodyLimits:
    """Middleware that refuses a body that is too large or too complex."""

    def __init__(self, app: ASGIApp, max_body: int, max_upload: int) -> None:
        self._app, self._max_body, self._max_upload = app, max_body, max_upload

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, is_upload = Headers(scope=scope), route_path(scope) == "/uploads"
        declared = int(headers.get("content-length", 0))
        is_unread = declared > 0 or "transfer-encoding" in headers
        size, text = 0, bytearray()

        async def receive_checked() -> Message:
            nonlocal size, is_unread
            self._check_size(declared, is_upload)
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size, is_upload)
            is_unread = message.get("more_body", False)
            if not is_upload:
                text.extend(message.get("body", b""))
                if not is_unread:
                    _check_json(text)
            return message

        async def send_closing(message: Message) -> None:
            if message["type"] == "http.response.start" and is_unread:
                # Otherwise the client would go on sending what has been refused.
                MutableHeaders(scope=message)["Connection"] = "close"
            await send(message)

        return await self._app(scope, receive_checked, send_closing)

    def _check_size(self, size: int, is_upload: bool) -> None:
        if size > (limit := self._max_upload if is_upload else self._max_body):
            advice = (
                "Put the file in a data root, or raise the service's --max-upload."
                if is_upload
                else "Send files to /uploads, name many with a glob, or raise --max-body."
            )
            raise HTTPException(413, f"The body is over {format_bytes(limit)}. {advice}")


def _check_json(body: bytearray) -> None:
    # Parsed and checked, a value takes a thousand times its bytes, and a level a stack frame.
    depth = 0
    for count, token in enumerate(_TOKEN.finditer(body)):
        depth += _STEPS.get(body[token.start()], 0)
        if depth > _MOST_DEPTH or count > 2 * _MOST_VALUES:
            raise HTTPException(413, _TOO_COMPLEX)
    # The route explains a body that is no JSON.
    with suppress(ValueError, RecursionError):
        json.loads(body, object_pairs_hook=_refuse_repeats)


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    """The route's parser would silently keep the last."""
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise HTTPException(
                422, f"The body names {name!r:.80} more than once in one object. Give it once."
            )
