"""xpool jobs: the jobs on a service."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from xpool.cli.command import StrictCommand
from xpool.cli.printing import AsJson, print_json, print_table, print_written

if TYPE_CHECKING:
    from xpool.client import Client

jobs = typer.Typer(
    help="List, show, cancel, fetch and delete a service's jobs. The token is XPOOL_TOKEN.",
    no_args_is_help=True,
)

_DEFAULT = "http://127.0.0.1:8000"
Server = Annotated[str, typer.Option(metavar="URL", envvar="XPOOL_SERVER", help="The service.")]
JobId = Annotated[str, typer.Argument(metavar="ID")]


def _only(metavar: str, name: str) -> Any:
    return typer.Option(
        f"--{name}", metavar=metavar, help=f"Only jobs with this {name}; repeatable."
    )


@jobs.command("list", cls=StrictCommand)
def list_jobs(
    status: Annotated[
        list[str] | None, typer.Option(metavar="STATUS,...", help="Only jobs with such a status.")
    ] = None,
    name: Annotated[list[str] | None, _only("NAME", "name")] = None,
    source: Annotated[list[str] | None, _only("PATH", "source")] = None,
    target: Annotated[list[str] | None, _only("PATH", "target")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="USER", help="Only this user's jobs.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 100,
    server: Server = _DEFAULT,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    statuses: Any = ",".join(status or ()).replace(",", " ").lower().split()
    filters = {"name": name or (), "source": source or (), "target": target or ()}
    found = _client(server).jobs(statuses, limit, owner=owner, **filters)
    documents = [job.document for job in found]
    if as_json:
        print_json(documents)
    else:
        heads = ("ID", "PROCESS", "STATUS", "DONE", "CREATED", "OWNER", "NAME", "SOURCE")
        print_table([heads, *map(_row, documents)])


@jobs.command(cls=StrictCommand)
def show(job_id: JobId, server: Server = _DEFAULT, as_json: AsJson = False) -> None:
    """Show a job's status, times and inputs."""
    _print_job(_client(server).job(job_id).document, as_json)


@jobs.command(cls=StrictCommand)
def cancel(job_id: JobId, server: Server = _DEFAULT, as_json: AsJson = False) -> None:
    """Stop a job. One that has ended stays as it is."""
    job = _client(server).job(job_id)
    job.cancel()
    _print_job(job.document, as_json)


@jobs.command(cls=StrictCommand)
def delete(job_id: JobId, server: Server = _DEFAULT, as_json: AsJson = False) -> None:
    """Stop a job, and remove its result if the service keeps it. A target stays."""
    job = _client(server).job(job_id)
    job.delete()
    _print_job(job.document, as_json)


@jobs.command(cls=StrictCommand)
def fetch(
    job_id: JobId,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A path on this machine.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an existing target.")
    ] = False,
    server: Server = _DEFAULT,
    as_json: AsJson = False,
) -> None:
    """Wait for a job to finish, and download its result."""
    from xpool.cli.remote import wait_for

    job, target = _client(server).job(job_id), target.strip()
    wait_for(job)
    path = job.download(target, overwrite=overwrite)
    print_written({**job.document, "target": str(path)}, target, as_json)


def _client(url: str) -> "Client":
    # Imported on demand, so that other commands start sooner.
    from xpool.cli.remote import connect

    return connect(url)


def _row(job: dict[str, Any]) -> Sequence[Any]:
    source = job["inputs"].get("source", "")
    first, *more = [source] if isinstance(source, str) else source
    source = f"{first} and {len(more)} more" if more else first
    done, created, name = f"{job['progress']}%", _local(job["created"]), job.get("name", "")
    return job["jobID"], job["processID"], job["status"], done, created, job["owner"], name, source


def _print_job(job: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    rows = [("id", job["jobID"]), ("process", job["processID"]), ("status", job["status"])]
    rows += [
        ("progress", f"{job['progress']}%"),
        ("message", job["message"]),
        ("owner", job["owner"]),
    ]
    rows += [("warning", warning) for warning in job["warnings"]]
    rows += [
        (name, _local(job[name])) for name in ("created", "started", "finished") if name in job
    ]
    print_table([*rows, *job["inputs"].items()])


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
