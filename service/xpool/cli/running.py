"""Running a job with no server, behind a progress bar."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

import typer

from xpool.cli.progress import bar_for_many_files, progress_bar
from xpool.errors import ConflictError, DiskFullError, UnavailableError
from xpool.execution.run import reusing, run_job
from xpool.execution.stages import Workers
from xpool.execution.threads import local_threads
from xpool.planning.plan import Plan, make_plan
from xpool.results.locks import LockedError
from xpool.results.staging import discard_staging, staging_folder
from xpool.schema.capacity import Capacity
from xpool.schema.request import JobSpec
from xpool.sources.opening import UnconfinedResolver
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

_RETRIES = 5


def run_here(spec: JobSpec, *, plan_only: bool, scheduler: str | None, threads: int | None) -> Plan:
    with _cluster(scheduler) if scheduler else local_threads(threads) as workers:
        plan_for = partial(make_plan, spec, UnconfinedResolver())
        with bar_for_many_files() as report:
            plan = plan_for(workers.capacity(), report)
        assert plan.target is not None
        if plan_only:
            plan.check_target()
            return plan
        for warning in plan.warnings:
            typer.echo(f"Warning: {warning}", err=True)
        try:
            _run_with_retries(spec, reusing(plan, plan_for), plan.target, workers)
        except BaseException as error:
            _discard_or_keep(plan.target, error)
            raise
        discard_staging(plan.target, None)
    return plan


def _cluster(scheduler: str) -> AbstractContextManager[Workers]:
    # Imported on demand: Dask takes longer to load than a small job to run.
    from xpool.execution.cluster.workers import dask_cluster

    return dask_cluster(scheduler, required=True)


def _run_with_retries(
    spec: JobSpec, plan_for: Callable[[Capacity], Plan], target: StoragePath, workers: Workers
) -> None:
    with progress_bar() as bar:
        while True:
            try:
                return run_job(spec, plan_for, target, None, workers, bar)
            except UnavailableError as error:
                if (seconds := bar.pause_after(error, _RETRIES)) is None:
                    raise
                typer.echo(f"{error} Trying again in {seconds} s.", err=True)
                time.sleep(seconds)


def _discard_or_keep(target: StoragePath, error: BaseException) -> None:
    """Finished blocks stay if the command could yet succeed, unless they fill the disk."""
    if isinstance(error, LockedError):
        return
    may_pass = isinstance(error, UnavailableError | ConflictError)
    folder = staging_folder(target)
    if isinstance(error, DiskFullError) or (isinstance(error, Exception) and not may_pass):
        with suppress(PoolingError, OSError):
            discard_staging(target, None)
    elif not isinstance(error, ConflictError) or folder.exists():
        typer.echo(f"Run the same command to carry on, or remove {folder} to give up.", err=True)
