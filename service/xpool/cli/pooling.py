"""xpool pool, xpool backward and xpool pyramid."""

from contextlib import suppress
from inspect import Parameter, signature
from typing import Annotated, Any, BinaryIO

import typer
from pydantic import ByteSize, TypeAdapter, ValidationError

from xpool.cli.command import Command, with_parameters
from xpool.cli.flags import job_flags, parse_spec, read_inputs
from xpool.cli.printing import AsJson, print_files, print_json, print_written
from xpool.loading import do_without_dask, uncollected
from xpool.schema.documents import FileOutcomes
from xpool.schema.formats import endings
from xpool.schema.request import JobSpec, Process
from xpool_kernels import PoolingError

_LEAST_MEMORY = 2**28

SOURCE = typer.Argument(metavar="SOURCE...", help="A file or store, or several in a series.")
Source = Annotated[list[str] | None, SOURCE]
Grad = Annotated[
    str | None, typer.Argument(metavar="GRAD", help="The gradient of the forward result.")
]
_EACH = "With {stem} or {name} in it, each source file gets a result of its own."
Target = Annotated[
    str | None, typer.Argument(metavar="TARGET", help=f"Ends in {endings('pool')}. {_EACH}")
]
_PyramidTarget = Annotated[
    str | None,
    typer.Argument(metavar="TARGET", help=f"Ends in .ome.zarr, {endings('pyramid')}. {_EACH}"),
]
_Inputs = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(metavar="FILE", help="A job's inputs as JSON. Flags and paths override them."),
]


def _job_command(process: Process, summary: str, **arguments: Any) -> Command:
    """A command whose signature has these arguments, the process's inputs and `_run`'s flags."""
    _, *run_flags = signature(_run).parameters.values()
    flags = [one for one in job_flags(process) if one.name not in arguments]
    own = [
        Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=one)
        for key, one in (arguments | {"inputs": _Inputs}).items()
    ]

    @with_parameters([*own, *flags, *run_flags])
    def command(inputs: BinaryIO | None, **given: Any) -> None:
        paths = {name: path for name in arguments if (path := given.pop(name))}
        how = {one.name: given.pop(one.name) for one in run_flags}
        saved = read_inputs(inputs, process) if inputs else {}
        # Of only some paths, nobody could tell which is which.
        if missing := [name for name in arguments if name not in (paths or saved)]:
            every = " ".join(arguments).upper()
            raise typer.BadParameter(f"Missing argument {missing[0].upper()}. Give {every}.")
        _run(parse_spec(process, saved | paths, given), **how)

    command.__name__, command.__doc__ = process, summary
    return command


def _size(text: str) -> int:
    with suppress(ValidationError):
        if (size := TypeAdapter(ByteSize).validate_python(text)) >= _LEAST_MEMORY:
            return size
    raise PoolingError("--memory-limit needs a size from 256MiB, with its unit, such as 8GiB.")


def _run(
    spec: JobSpec,
    *,
    plan: Annotated[
        bool,
        typer.Option("--plan", "--dry-run", help="Print the files and the plan, and run nothing."),
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Blocks at a time. Default: one per core.")
    ] = None,
    memory_limit: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="For the whole job, such as 8GiB. Default: all it has."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS|FILE", help="Run on the Dask cluster of this scheduler."),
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
    if server is not None and (scheduler or workers or memory_limit):
        raise PoolingError(
            "A service has its own workers. Leave out --scheduler, --workers and --memory-limit."
        )
    if scheduler and memory_limit:
        raise PoolingError("A cluster's workers have their own limits. Leave out --memory-limit.")
    memory = None if memory_limit is None else _size(memory_limit)
    # Imported on demand, so that --help and mistyped flags answer sooner.
    if server is None:
        if scheduler is None:
            do_without_dask()
        with uncollected():
            from xpool.cli.running import run_here
            from xpool.planning.plan import Plan
            from xpool.planning.submission import dry_run

        made = run_here(
            spec, plan_only=plan, scheduler=scheduler, threads=workers, memory_limit=memory
        )
        job = {"processID": spec.process, "status": "successful", "target": str(made.target)}
        if isinstance(made, FileOutcomes):
            print_files(job, made, spec.inputs.target, as_json)
        elif plan:
            print_json(dry_run(made).model_dump(mode="json"))
        elif isinstance(made, Plan) and made.is_done and not as_json:
            typer.echo(f"{spec.inputs.target} is up to date")
        else:
            print_written({**job, "warnings": made.warnings}, spec.inputs.target, as_json)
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
