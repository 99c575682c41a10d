"""xpool serve."""

from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from xpool_kernels import PoolingError


def _flag(text: str) -> Any:
    return typer.Option(help=text, show_default=False)


def serve(
    host: Annotated[str | None, _flag("A loopback address. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, _flag("0 picks a free one. Default: 8000.")] = None,
    data: Annotated[
        list[Path] | None,
        _flag("A folder that jobs may read and write; repeatable. Default: this one."),
    ] = None,
    state: Annotated[Path | None, _flag("Holds the job database. Default: .xpool.")] = None,
    store: Annotated[
        str | None, _flag("Holds uploads and kept results. Default: STATE/store.")
    ] = None,
    workers: Annotated[int | None, _flag("Worker processes. Default: one per core.")] = None,
    memory_limit: Annotated[
        str | None, _flag("Per worker, such as 2GiB. Default: an equal share.")
    ] = None,
    scheduler: Annotated[
        str | None, _flag("Join this Dask scheduler, and start no workers.")
    ] = None,
    max_jobs: Annotated[int | None, _flag("How many jobs run at a time. Default: 4.")] = None,
) -> None:
    """Run the HTTP service. Each flag is also a variable: XPOOL_PORT, and so on."""
    given = {name: value for name, value in locals().items() if value not in (None, [])}
    # Imported on demand, so that other commands start sooner.
    from xpool.server import app
    from xpool.server.settings import Settings

    try:
        settings = Settings(**given)
    except ValidationError as error:
        raise PoolingError(" ".join(map(_explain, error.errors()))) from error
    app.serve(settings, typer.echo)


def _explain(error: Any) -> str:
    name, message = error["loc"][0], error["msg"].removeprefix("Value error, ")
    flag = f"--{name.replace('_', '-')} (XPOOL_{name.upper()})"
    return f"{flag} cannot be {str(error['input'])!r}. {message}."
