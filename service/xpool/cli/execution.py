"""What the commands that run a job share: where it runs, and what they print."""

import json
from collections.abc import Mapping
from inspect import signature
from typing import Annotated, Any

import typer

from xpool.cli.flags import Command, parse_spec
from xpool.schema.request import JobSpec, Process
from xpool_kernels import PoolingError

Source = Annotated[
    list[str], typer.Argument(metavar="SOURCE...", help="A file or store, or several in a series.")
]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="Ends in .zarr, .nc or .tif.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")]


def with_run_flags(command: Command) -> Command:
    """Give a command the flags of `_run`, which it receives among its ``**flags``."""
    *own, rest = signature(command).parameters.values()
    _, *added = signature(_run).parameters.values()
    command.__signature__ = signature(command).replace(parameters=[*own, *added, rest])  # type: ignore[attr-defined]
    return command


def execute(process: Process, paths: Mapping[str, Any], flags: Mapping[str, Any]) -> None:
    how = {name: flags[name] for name in flags if name in signature(_run).parameters}
    inputs = {name: flags[name] for name in flags if name not in how}
    _run(parse_spec(process, paths, inputs), **how)


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_written(outcome: Mapping[str, Any], shown_as: str | None, as_json: bool) -> None:
    if as_json:
        print_json(outcome)
    else:
        typer.echo(f"Wrote {shown_as}")


def _run(
    spec: JobSpec,
    *,
    plan: Annotated[
        bool, typer.Option("--plan", help="Print the plan as JSON, and run nothing.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Blocks at a time. Default: one per core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Run on this service, with paths in its data roots."),
    ] = None,
    upload: Annotated[
        bool,
        typer.Option("--upload", help="With --server: send local inputs, and fetch the result."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    if server is None and upload:
        raise PoolingError("--upload needs a service. Add --server URL.")
    if server is not None and (scheduler or workers):
        raise PoolingError("A service has its own workers. Leave out --scheduler and --workers.")
    if server is None:
        outcome = _run_here(spec, plan, scheduler, workers)
    else:
        from xpool.cli.remote import run_on_service

        outcome = run_on_service(spec, server, plan_only=plan, upload=upload)
    print_written(outcome, spec.inputs.target, as_json or plan)


def _run_here(
    spec: JobSpec, plan_only: bool, scheduler: str | None, threads: int | None
) -> dict[str, Any]:
    # Imported on demand, so that --help and mistyped flags answer sooner.
    from xpool.cli.running import run_here

    plan = run_here(spec, plan_only=plan_only, scheduler=scheduler, threads=threads)
    if plan_only:
        return plan.document_with_target().model_dump(mode="json")
    return {
        "processID": spec.process,
        "status": "successful",
        "target": str(plan.target),
        "warnings": list(plan.warnings),
    }
