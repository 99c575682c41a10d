"""What the guards add to the OpenAPI document. FastAPI cannot see middleware."""

from typing import Any

from fastapi import FastAPI

from xpool.server.access import OPEN_PATHS
from xpool.server.problems import documented


def describe_guards(app: FastAPI, has_token: bool) -> None:
    describe_routes = app.openapi

    def describe() -> dict[str, Any]:
        document = describe_routes()
        if has_token:
            bearer = {"type": "http", "scheme": "bearer", "description": "XPOOL_TOKEN"}
            document["components"]["securitySchemes"] = {"token": bearer}
        for path, operations in document["paths"].items():
            for operation in operations.values():
                _add_refusals(operation, is_guarded=has_token and path not in OPEN_PATHS)
        return document

    app.openapi = describe  # type: ignore[method-assign]


def _add_refusals(operation: dict[str, Any], is_guarded: bool) -> None:
    statuses = [403, 413] if "requestBody" in operation else [403]
    if is_guarded:
        operation["security"] = [{"token": []}]
        statuses.append(401)
    added = {str(status): answer for status, answer in documented(*statuses).items()}
    operation["responses"] = dict(sorted((added | operation["responses"]).items()))
