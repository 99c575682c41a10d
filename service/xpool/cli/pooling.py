"""xpool pool and xpool backward."""

from typing import Annotated, Any

import typer

from xpool.cli.flags import parse_spec, with_job_flags
from xpool.spec import JobSpec

Source = Annotated[
    list[str], typer.Argument(metavar="SOURCE...", help="A file or store, or several in a series.")
]
Grad = Annotated[str, typer.Argument(metavar="GRAD", help="The gradient of the forward result.")]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="Ends in .zarr, .nc or .tif.")]
PlanOnly = Annotated[bool, typer.Option("--plan", help="Print the plan as JSON, and run nothing.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Blocks at a time. Default: one per core.")
]


@with_job_flags
def pool(
    source: Source,
    target: Target,
    *,
    plan: PlanOnly = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    **flags: Any,
) -> None:
    """Pool SOURCE, and write the result to TARGET."""
    _run(parse_spec("pool", {"source": source, "target": target}, flags), plan, scheduler, workers)


@with_job_flags
def backward(
    source: Source,
    grad: Grad,
    target: Target,
    *,
    plan: PlanOnly = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    **flags: Any,
) -> None:
    """Write the gradient with respect to SOURCE to TARGET. Give the forward pass's options."""
    paths = {"source": source, "grad": grad, "target": target}
    _run(parse_spec("backward", paths, flags), plan, scheduler, workers)


def _run(spec: JobSpec, plan_only: bool, scheduler: str | None, threads: int | None) -> None:
    # Imported on demand, so that --help and mistyped flags answer sooner.
    from xpool.cli.running import run_here

    run_here(spec, plan_only=plan_only, scheduler=scheduler, threads=threads)
