"""xpool serve."""

from typing import Annotated, Any

import typer
from pydantic import ValidationError

from xpool_kernels import PoolingError


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def serve(
    host: Annotated[
        str | None, _flag("ADDRESS", "Beyond loopback, it needs XPOOL_TOKEN. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, _flag("N", "0 picks a free one. Default: 8000.")] = None,
    root_path: Annotated[
        str | None, _flag("PREFIX", "The path at which a reverse proxy shows the service.")
    ] = None,
    data: Annotated[
        list[str] | None,
        _flag("PATH|URL", "A folder that jobs may read and write; repeatable. Default: this one."),
    ] = None,
    state: Annotated[str | None, _flag("PATH", "Holds the job database. Default: .xpool.")] = None,
    store: Annotated[
        str | None, _flag("PATH|URL", "Holds uploads and kept results. Default: STATE/store.")
    ] = None,
    retention: Annotated[
        str | None, _flag("TIME", "How long those are kept, such as 7d. Default: for ever.")
    ] = None,
    workers: Annotated[
        int | None, _flag("N", "Worker processes. Default: one per core, if memory allows.")
    ] = None,
    memory_limit: Annotated[
        str | None, _flag("SIZE", "Per worker, such as 2GiB. Default: an equal share.")
    ] = None,
    scheduler: Annotated[
        str | None, _flag("ADDRESS", "Join this Dask scheduler, and start no workers.")
    ] = None,
    max_jobs: Annotated[int | None, _flag("N", "How many jobs run at a time. Default: 4.")] = None,
    max_queue: Annotated[int | None, _flag("N", "How many jobs may wait. Default: 10000.")] = None,
    max_body: Annotated[str | None, _flag("SIZE", "The largest JSON body. Default: 4MiB.")] = None,
    max_upload: Annotated[str | None, _flag("SIZE", "The largest upload. Default: 1TiB.")] = None,
    max_window: Annotated[
        int | None, _flag("N", "The most cells that a window spans on an axis. Default: 100000.")
    ] = None,
    max_padding: Annotated[
        int | None, _flag("N", "The most cells of padding on a side. Default: 100000.")
    ] = None,
    max_result: Annotated[
        str | None, _flag("SIZE", "The largest result, before compression. Default: 1PiB.")
    ] = None,
    max_blocks: Annotated[
        int | None, _flag("N", "The most blocks in a job. Default: 100000000.")
    ] = None,
    max_retries: Annotated[
        int | None, _flag("N", "Tries without progress before an outage fails a job. Default: 60.")
    ] = None,
    log_format: Annotated[str | None, _flag("text|json", "Default: text.")] = None,
) -> None:
    """Run the HTTP service. Each flag is also a variable: XPOOL_PORT, and so on.

    With the variable XPOOL_TOKEN set, every client needs that token. Without it, the service
    answers only this account, or else makes a token and prints it.
    """
    given = {name: value for name, value in locals().items() if value not in (None, [])}
    # Imported on demand, so that other commands start sooner.
    from xpool.server import running
    from xpool.server.settings import Settings

    try:
        settings = Settings(**given)
    except ValidationError as error:
        raise PoolingError(" ".join(map(_explain, error.errors()))) from None
    running.serve(settings, typer.echo)


def _explain(error: Any) -> str:
    name, value = error["loc"][0], str(error["input"])
    advice = error["msg"].removeprefix("Value error, ").removesuffix(".")
    if name == "token":
        return f"XPOOL_TOKEN is not usable. {advice}."
    # A URL may hold a secret.
    shown = "this URL" if "://" in value else repr(value)
    return f"--{name.replace('_', '-')} (XPOOL_{name.upper()}) cannot be {shown}. {advice}."
