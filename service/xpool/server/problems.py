"""Every error as application/problem+json."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from xpool.documents import Problem
from xpool.errors import ConflictError, NotAllowedError
from xpool.spec import explain_invalid
from xpool_kernels import PoolingError

_MEDIA_TYPE = "application/problem+json"
_STATUS = {NotAllowedError: 403, ConflictError: 409}


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's error responses, for OpenAPI."""
    content = {_MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {one: {"description": HTTPStatus(one).phrase, "content": content} for one in statuses}


def answer_errors_as_problems(app: FastAPI) -> None:
    @app.exception_handler(PoolingError)
    def refused(request: Request, error: PoolingError) -> Response:
        return _problem(_STATUS.get(type(error), 422), str(error))

    @app.exception_handler(HTTPException)
    def http_error(request: Request, error: HTTPException) -> Response:
        detail = error.detail
        if error.status_code in (404, 405) and detail == HTTPStatus(error.status_code).phrase:
            detail = f"There is no route {request.method} {request.url.path}. /docs lists them."
        return _problem(error.status_code, detail, headers=error.headers)

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        messages = _messages(error)
        return _problem(
            422, " ".join(messages.values()), {key: one for key, one in messages.items() if key}
        )

    @app.exception_handler(Exception)
    def unexpected(request: Request, error: Exception) -> Response:
        return _problem(
            500, f"The service met an unexpected {type(error).__name__}. Its log has more."
        )


def _messages(error: RequestValidationError) -> dict[str, str]:
    errors = error.errors()
    first = errors[0]
    if first["type"] == "json_invalid":
        cause = f"{first['ctx']['error']} at character {first['loc'][-1]}"
        return {"": f"The body is not valid JSON: {cause}."}
    if first["loc"][0] != "body":
        return {str(one["loc"][1]): f"{one['loc'][1]}: {one['msg']}." for one in errors}
    if not isinstance(error.body, dict):
        return {"": "The body must be a JSON object, sent with 'Content-Type: application/json'."}
    return explain_invalid(
        {**one, "loc": one["loc"][1:]} for one in errors if one["loc"][0] == "body"
    )


def _problem(
    status: int,
    detail: str,
    errors: dict[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    # Text from a request can hold lone surrogates, which JSON cannot.
    detail = detail.encode(errors="backslashreplace").decode()
    problem = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail, errors=errors or {}
    )
    body = problem.model_dump_json(exclude=None if errors else {"errors"})
    return Response(body, status, headers, _MEDIA_TYPE)
