"""The page /docs: Swagger UI, from files that the service has itself."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html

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
