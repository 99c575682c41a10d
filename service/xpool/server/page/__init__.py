"""The web page. It drives the same routes as any other client."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

from xpool.server.page.form import inputs_script

_FOLDER = Path(__file__).parent
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Files that a browser kept from another version would not fit together.
    "Cache-Control": "no-cache",
}


def index() -> Response:
    """The page itself, which holds no data. At ``/``, other clients get JSON instead."""
    return _send(_FOLDER / "index.html", Vary="Accept")


def router() -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    files = {path.name: path for path in (_FOLDER / "static").iterdir() if path.suffix in _TYPES}

    @routes.get("/static/inputs.js")
    async def get_inputs() -> Response:
        return Response(inputs_script(), headers=_HEADERS, media_type=_TYPES[".js"])

    @routes.get("/static/{name}")
    def get_page_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404, f"The page has no file {name!r}.")
        return _send(files[name])

    return routes


def _send(path: Path, **headers: str) -> Response:
    return Response(path.read_bytes(), headers=_HEADERS | headers, media_type=_TYPES[path.suffix])
