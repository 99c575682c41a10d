"""The Dask dashboard, relayed through the service's own port."""

import asyncio
import re
from contextlib import suppress
from urllib.parse import quote

import httpx
from anyio import CancelScope
from fastapi import APIRouter, HTTPException, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.responses import RedirectResponse
from websockets import ConnectionClosed, Subprotocol, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from xpool.errors import UnavailableError
from xpool.execution.cluster.guard import PASSWORD_HEADER
from xpool.execution.cluster.workers import Cluster
from xpool_kernels import PoolingError

# Only what shows state. The same server also has Jupyter, a proxy to other hosts, an API that
# retires workers, and a page that runs benchmarks on them.
_PLOT = (
    "(status|workers|tasks|system|profile|profile-server|graph|groups|gpu|exceptions|events"
    "|counters|stealing|shuffle|individual-[a-z-]+)"
)
_PAGES = re.compile(rf"{_PLOT}|info|metrics|individual-plots\.json|(statics?|info|json)/.+")
_SOCKETS = re.compile(rf"{_PLOT}/ws")
# Bokeh copies a request's headers into its page, so the token and the cookie must stay behind.
_ASKED = (b"if-none-match", b"if-modified-since")
_ANSWERED = ("content-type", "etag", "last-modified")
_SECONDS = 30


def router(cluster: Cluster) -> APIRouter:
    routes = APIRouter(prefix="/dashboard", include_in_schema=False)
    password = {PASSWORD_HEADER: cluster.dashboard_password}
    # No connection is kept, so there is none to close, and none to a scheduler that has gone.
    limits = httpx.Limits(max_keepalive_connections=0)
    http = httpx.AsyncClient(limits=limits, headers=password, timeout=_SECONDS, trust_env=False)

    @routes.get("/")
    async def open_dashboard(request: Request) -> Response:
        return RedirectResponse(f"{_public(request)}status")

    @routes.get("/{path:path}")
    async def relay_page(path: str, request: Request) -> Response:
        if not _PAGES.fullmatch(path) or {".", ".."} & set(path.split("/")):
            raise HTTPException(404, f"The service does not relay {path!r} of the dashboard.")
        base = await _find(cluster, http)
        url = f"{base}{quote(path, safe='/+')}?{quote(request.scope['query_string'], '=&%+')}"
        headers = {name: one for name, one in request.headers.raw if name in _ASKED}
        return _relayed(await _get(http, url.rstrip("?"), headers), base, _public(request))

    @routes.websocket("/{path:path}")
    async def relay_socket(path: str, browser: WebSocket) -> None:
        if not _SOCKETS.fullmatch(path):
            return await browser.close()
        try:
            scheduler = await _connect(f"{await _find(cluster, http)}{path}", browser, password)
        except (PoolingError, OSError, ValueError, WebSocketException):
            return await browser.close()
        try:
            await browser.accept(scheduler.subprotocol)
            return await _join(browser, scheduler)
        finally:
            with CancelScope(shield=True):  # Signing out cancels this.
                await scheduler.close()

    return routes


def _public(request: Request) -> str:
    return f"{request.scope['root_path']}/dashboard/"


async def _find(cluster: Cluster, http: httpx.AsyncClient) -> httpx.URL:
    """Asked anew each time: a scheduler that restarts may come back on another port."""
    host, port = cluster.dashboard_address
    root = httpx.URL(scheme="http", host=host, port=port, path="/")
    # Only this redirect shows a --dashboard-prefix.
    status = (await _get(http, str(root), {})).headers.get("location", "")
    if not status.endswith("status"):
        raise UnavailableError(
            "The Dask scheduler has no dashboard. Start it with --dashboard, and Bokeh installed."
        )
    return root.copy_with(path=root.join(status).path.removesuffix("status"))


async def _get(http: httpx.AsyncClient, url: str, headers: dict[bytes, bytes]) -> httpx.Response:
    try:
        return await http.get(url, headers=headers)
    except httpx.HTTPError as error:
        raise UnavailableError(
            f"The Dask dashboard does not answer ({type(error).__name__}). Check that the "
            "scheduler runs, and that the service can reach its dashboard's port."
        ) from error


def _relayed(answer: httpx.Response, base: httpx.URL, public: str) -> Response:
    """With the scheduler's own paths turned into the service's, and a script that keeps it live."""
    headers = {name: answer.headers[name] for name in _ANSWERED if name in answer.headers}
    if "location" in answer.headers:
        path = answer.url.join(answer.headers["location"]).path
        headers["location"] = public + quote(path.removeprefix(base.path).lstrip("/"))
    body = answer.content
    if headers.get("content-type", "").startswith("text/html"):
        # The Info pages climb one folder too far, which only a prefix shows.
        own = rf'="(?:{re.escape(base.path)}|(?:\.\./)+)(?=statics?/)'
        body = re.sub(own.encode(), f'="{public}'.encode(), body)
        script = f'<script src="{public}../static/dashboard.js"></script>'
        body = body.replace(b"</head>", f"{script}</head>".encode(), 1)
    return Response(body, answer.status_code, headers | {"cache-control": "no-cache"})


async def _connect(url: str, browser: WebSocket, headers: dict[str, str]) -> ClientConnection:
    return await connect(
        url.replace("http", "ws", 1),
        # Bokeh sends its session as one.
        subprotocols=[Subprotocol(one) for one in browser.scope["subprotocols"]] or None,
        additional_headers=headers,
        proxy=None,
        compression=None,
        max_size=None,
        open_timeout=_SECONDS,
        close_timeout=1,
    )


async def _join(browser: WebSocket, scheduler: ClientConnection) -> None:
    """Pass messages both ways, until either side closes."""
    async with asyncio.TaskGroup() as tasks:
        downward = tasks.create_task(_pass_down(scheduler, browser))
        with suppress(ConnectionClosed):
            while (message := await browser.receive())["type"] == "websocket.receive":
                text = message.get("text")
                await scheduler.send(message["bytes"] if text is None else text)
        downward.cancel()


async def _pass_down(scheduler: ClientConnection, browser: WebSocket) -> None:
    # A RuntimeError says that the browser's side is closed already.
    with suppress(WebSocketDisconnect, RuntimeError):
        with suppress(ConnectionClosed):
            async for data in scheduler:
                kind = "text" if isinstance(data, str) else "bytes"
                await browser.send({"type": "websocket.send", kind: data})
        await browser.close()
