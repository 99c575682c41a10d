"""xpool pool, xpool backward and xpool pyramid."""

from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from xpool.cli.command import Command, with_parameters
from xpool.cli.flags import job_flags, parse_spec
from xpool.cli.printing import AsJson, print_written
from xpool.loading import do_without_dask, uncollected
from xpool.schema.formats import endings
from xpool.schema.request import JobSpec, Process
from xpool_kernels import PoolingError

Source = Annotated[
    list[str], typer.Argument(metavar="SOURCE...", help="A file or store, or several in a series.")
]
Grad = Annotated[str, typer.Argument(metavar="GRAD", help="The gradient of the forward result.")]
Target = Annotated[str, typer.Argument(metavar="TARGET", help=f"Ends in {endings('pool')}.")]
_PyramidTarget = Annotated[
    str, typer.Argument(metavar="TARGET", help=f"Ends in .ome.zarr, {endings('pyramid')}.")
]


def _job_command(process: Process, summary: str, **arguments: Any) -> Command:
    """A command whose signature has these arguments, the process's inputs and `_run`'s flags."""
    _, *run_flags = signature(_run).parameters.values()
    flags = [one for one in job_flags(process) if one.name not in arguments]
    own = [Parameter(key, Parameter.KEYWORD_ONLY, annotation=one) for key, one in arguments.items()]

    @with_parameters([*own, *flags, *run_flags])
    def command(**given: Any) -> None:
        paths = {name: given.pop(name) for name in arguments}
        how = {one.name: given.pop(one.name) for one in run_flags}
        _run(parse_spec(process, paths, given), **how)

    command.__name__, command.__doc__ = process, summary
    return command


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
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="With --server: print the job's ID, and return.")
    ] = False,
    idempotency_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="With --server: the same key gives the same job."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    of_service = {"upload": upload, "no-wait": no_wait, "idempotency-key": idempotency_key}
    for name, value in of_service.items():
        if value and server is None:
            raise PoolingError(f"--{name} needs a service. Add --server URL.")
    if server is not None and (scheduler or workers):
        raise PoolingError("A service has its own workers. Leave out --scheduler and --workers.")
    # Imported on demand, so that --help and mistyped flags answer sooner.
    if server is None:
        if scheduler is None:
            do_without_dask()
        with uncollected():
            from xpool.cli.running import run_here

        made = run_here(spec, plan_only=plan, scheduler=scheduler, threads=workers)
        if plan:
            outcome = made.document_with_target().model_dump(mode="json")
        else:
            job = {"processID": spec.process, "status": "successful", "target": str(made.target)}
            outcome = {**job, "warnings": made.warnings}
        print_written(outcome, spec.inputs.target, as_json or plan)
    else:
        from xpool.cli.remote import run_on_service

        run_on_service(
            spec,
            server,
            plan_only=plan,
            upload=upload,
            wait=not no_wait,
            key=idempotency_key,
            as_json=as_json,
        )


pool = _job_command(
    "pool", "Pool SOURCE, and write the result to TARGET.", source=Source, target=Target
)
backward = _job_command(
    "backward",
    "Write the gradient with respect to SOURCE to TARGET. Give the forward pass's options.",
    source=Source,
    grad=Grad,
    target=Target,
)
pyramid = _job_command(
    "pyramid",
    "Write ever coarser levels of SOURCE to TARGET, each pooled from SOURCE itself.",
    source=Source,
    target=_PyramidTarget,
)
