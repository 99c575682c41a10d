"""Running a job with no server, behind a progress bar."""

import threading
from uuid import uuid4

import typer
from rich.console import Console
from rich.progress import Progress

from xpool.pipeline.execution import fill
from xpool.pipeline.plan import make_plan
from xpool.pipeline.sources import Anywhere
from xpool.pipeline.staging import staged
from xpool.pipeline.workers import dask_cluster, local_threads
from xpool.spec import JobSpec


def run_here(spec: JobSpec, *, plan_only: bool, scheduler: str | None, threads: int | None) -> None:
    with dask_cluster(scheduler) if scheduler else local_threads(threads) as workers:
        plan = make_plan(spec, Anywhere(), workers.capacity())
        if plan_only:
            typer.echo(plan.document().model_dump_json(indent=2))
            return
        for warning in plan.warnings:
            typer.echo(f"Warning: {warning}", err=True)
        assert plan.target is not None
        with (
            Progress(console=Console(stderr=True)) as bar,
            staged(plan, plan.target, uuid4().hex) as staging,
        ):
            task = bar.add_task("Starting", total=plan.blocks)

            def report(done: int, message: str) -> None:
                bar.update(task, completed=done, description=message)

            fill(staging, workers, report, threading.Event())
            staging.publish(overwrite=spec.inputs.overwrite)
    typer.echo(f"Wrote {spec.inputs.target}")
