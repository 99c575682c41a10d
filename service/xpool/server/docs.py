"""The API's description, and the page /docs: Swagger UI, from the service's own files."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html

from xpool.server.access import OPEN_PATHS
from xpool.server.problems import documented

_FILES = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
_POLICY = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"


def router() -> APIRouter:
    routes = APIRouter(prefix="/docs", include_in_schema=False)

    @routes.get("")
    async def get_docs(request: Request) -> Response:
        root = request.scope["root_path"]
        page = get_swagger_ui_html(
            title="xpool API",
            openapi_url=f"{root}/openapi.json",
            swagger_js_url=f"{root}/docs/swagger-ui-bundle.js",
            swagger_css_url=f"{root}/docs/swagger-ui.css",
            swagger_favicon_url=f"{root}/static/icon.svg",
            swagger_ui_parameters={"validatorUrl": None},
        )
        page.headers["Content-Security-Policy"] = _POLICY
        return page

    @routes.get("/{name}")
    def get_docs_file(name: str) -> Response:
        if name not in _FILES:
            raise HTTPException(404, f"The page has no file {name!r}.")
        content = files("fastapi_swagger.resources").joinpath(name).read_bytes()
        return Response(content, media_type=_FILES[name])

    return routes


def describe_guards(app: FastAPI, has_token: bool) -> None:
    """Add their refusals to the OpenAPI document. FastAPI cannot see middleware."""
    describe_routes = app.openapi

    def describe() -> dict[str, Any]:
        document = describe_routes()
        if has_token:
            bearer = {
                "type": "http",
                "scheme": "bearer",
                "description": "XPOOL_TOKEN, or a user's token",
            }
            document["components"]["securitySchemes"] = {"token": bearer}
        for path, operations in document["paths"].items():
            for operation in operations.values():
                statuses = [403, 413] if "requestBody" in operation else [403]
                if has_token and path not in OPEN_PATHS:
                    operation["security"] = [{"token": []}]
                    statuses.append(401)
                added = {str(status): answer for status, answer in documented(*statuses).items()}
                operation["responses"] = dict(sorted((added | operation["responses"]).items()))
        return document

    app.openapi = describe  # type: ignore[method-assign]
