"""Every error as application/problem+json."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from itertools import islice
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.routing import Match

from xpool.errors import BusyError, ConflictError, NotAllowedError, QuotaError, UnavailableError
from xpool.schema.documents import Problem
from xpool.schema.request import MOST_ERRORS, explain_invalid
from xpool.server.logs import redact
from xpool_kernels import PoolingError

_MEDIA_TYPE = "application/problem+json"
_STATUS = {
    NotAllowedError: 403,
    ConflictError: 409,
    QuotaError: 413,
    BusyError: 429,
    UnavailableError: 503,
}
_RETRY = {"Retry-After": "5"}
_MOST_TEXT = 8000
_TAKE_A_JOB = ("plan_job", "submit_job")
# For a form, whose fields take text and not JSON.
_AS_TYPED = "syntax=text"


class OgcError(HTTPException):
    """An error to which OGC API - Processes gives a type, such as 'no-such-job'."""

    def __init__(self, status: int, name: str, detail: str) -> None:
        super().__init__(status, detail)
        self.type = f"http://www.opengis.net/def/exceptions/ogcapi-processes-1/1.0/{name}"


class InputsError(Exception):
    """An invalid request, with a message for each field that is wrong. That under '' is general."""

    def __init__(self, messages: Mapping[str, str]) -> None:
        self.messages = messages


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's error responses, for OpenAPI."""
    content = {_MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {one: {"description": HTTPStatus(one).phrase, "content": content} for one in statuses}


def answer_errors_as_problems(app: FastAPI) -> None:
    """The handlers are coroutines, so that no refusal waits for a thread."""

    @app.exception_handler(PoolingError)
    async def refused(request: Request, error: PoolingError) -> Response:
        status = next((one for kind, one in _STATUS.items() if isinstance(error, kind)), 422)
        by_field = {error.option: str(error)} if error.option else {}
        return problem(status, str(error), by_field, _RETRY if status in (429, 503) else None)

    @app.exception_handler(HTTPException)
    async def http_error(request: Request, error: HTTPException) -> Response:
        status, detail = error.status_code, error.detail
        headers = {"Allow": _methods(request)} if status == 405 else error.headers
        if status in (404, 405) and detail == HTTPStatus(status).phrase:
            detail = f"There is no route {request.method} {request.url.path}. /docs lists them."
        elif isinstance(error.__cause__, ValueError) and status == 400:
            status, detail = 422, "The body is not valid JSON. Use UTF-8, and ordinary numbers."
        kind = error.type if isinstance(error, OgcError) else "about:blank"
        return problem(status, detail, headers=headers, type=kind)

    @app.exception_handler(RequestValidationError)
    @app.exception_handler(InputsError)
    async def invalid(request: Request, error: RequestValidationError | InputsError) -> Response:
        messages = error.messages if isinstance(error, InputsError) else _messages(error, request)
        by_field = {key: one for key, one in messages.items() if key}
        return problem(422, " ".join(messages.values()), by_field)

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return problem(
            500, f"The service met an unexpected {type(error).__name__}. Its log has more."
        )


def problem(
    status: int,
    detail: str,
    errors: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    type: str = "about:blank",
) -> Response:
    return problem_response(problem_document(status, detail, errors, type), headers)


def problem_document(
    status: int, detail: str, errors: Mapping[str, str] | None = None, type: str = "about:blank"
) -> Problem:
    by_field = {_fit_to_show(key): _fit_to_show(one) for key, one in (errors or {}).items()}
    title, detail = HTTPStatus(status).phrase, _fit_to_show(detail)
    return Problem(type=type, title=title, status=status, detail=detail, errors=by_field or None)


def problem_response(document: Problem, headers: Mapping[str, str] | None = None) -> Response:
    body = document.model_dump_json(exclude_none=True)
    return Response(body, document.status, headers, _MEDIA_TYPE)


def _methods(request: Request) -> str:
    """Starlette names those of the first route with this path only."""

    def is_routed(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] == Match.FULL for route in request.app.routes)

    return ", ".join(filter(is_routed, ("GET", "HEAD", "POST", "DELETE")))


def _fit_to_show(text: str) -> str:
    if len(text) > _MOST_TEXT:
        text = f"{text[: _MOST_TEXT // 2]} ... {text[-_MOST_TEXT // 2 :]}"
    # Text from a request can hold lone surrogates, which JSON cannot.
    return redact(text).encode(errors="backslashreplace").decode()


def _messages(error: RequestValidationError, request: Request) -> dict[str, str]:
    errors = error.errors()
    first = errors[0]
    if first["type"] == "json_invalid":
        cause = f"{first['ctx']['error']} at character {first['loc'][-1]}"
        return {"": f"The body is not valid JSON: {cause}."}
    if first["loc"][0] != "body":
        return _by_field(errors)
    if not isinstance(error.body, dict):
        return {"": "The body must be a JSON object, sent with 'Content-Type: application/json'."}
    in_body = [one for one in errors if one["loc"][0] == "body"]
    if request.scope["route"].name not in _TAKE_A_JOB:
        return _by_field(in_body)
    typed = _AS_TYPED in request.headers.get("prefer", "")
    return explain_invalid(({**one, "loc": one["loc"][1:]} for one in in_body), typed=typed)


def _by_field(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """No value is repeated: it may be the token."""
    messages: dict[str, str] = {}
    for error in islice(errors, MOST_ERRORS):
        name = "".join(map(str, error["loc"][1:2]))
        text = error["msg"].removeprefix("Value error, ").removesuffix(".")
        if error["type"] == "string_pattern_mismatch":
            text = "It has a character that is not allowed. Type it again"
        messages.setdefault(name, f"{name}: {text}." if name else f"{text}.")
    return messages
