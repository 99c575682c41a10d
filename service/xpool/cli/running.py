"""Running a job with no server, behind a progress bar."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TypeVar

import typer

from xpool.cli.printing import print_warnings
from xpool.cli.progress import bar_for_many_files, progress_bar
from xpool.errors import ConflictError, DiskFullError, UnavailableError
from xpool.execution import machine
from xpool.execution.each_file import run_files
from xpool.execution.processes import local_processes
from xpool.execution.run import reusing, run_job
from xpool.execution.threads import local_threads
from xpool.execution.watching import Watcher
from xpool.execution.workers import Workers
from xpool.planning.each_file import FilesPlan
from xpool.planning.plan import Plan, make_plan
from xpool.planning.submission import plan_submitted
from xpool.results.ledger import discard_ledger, ledger_folder
from xpool.results.locks import LockedError
from xpool.results.staging import discard_staging, staging_folder
from xpool.schema.documents import FileOutcomes
from xpool.schema.request import JobSpec
from xpool.schema.templates import is_template
from xpool.sources.opening import UnconfinedResolver
from xpool.storage.paths import StoragePath
from xpool_kernels import PoolingError

_T = TypeVar("_T")
_RETRIES = 5


def run_here(
    spec: JobSpec,
    *,
    plan_only: bool,
    scheduler: str | None,
    threads: int | None,
    memory_limit: int | None = None,
) -> Plan | FilesPlan | FileOutcomes:
    resolver = UnconfinedResolver()
    with _workers(spec, scheduler, threads, memory_limit) as workers:
        with bar_for_many_files() as report:
            plan = plan_submitted(spec, resolver, workers.capacity(), report)
        if plan_only or (target := plan.target) is None:
            return plan
        if isinstance(plan, FilesPlan):
            run_all = partial(run_files, plan, None, workers)
            ledger = target, spec, None
            return _run(run_all, ledger_folder(*ledger), partial(discard_ledger, *ledger))
        print_warnings(plan.warnings)
        plan_for = reusing(plan, partial(make_plan, spec, resolver))
        run = partial(run_job, spec, plan_for, target, None, workers)
        _run(run, staging_folder(target), partial(discard_staging, target, None))
        return plan


def _workers(
    spec: JobSpec, scheduler: str | None, count: int | None, memory_limit: int | None
) -> AbstractContextManager[Workers]:
    if scheduler:
        # Imported on demand: Dask takes longer to load than a small job to run.
        from xpool.execution.cluster.workers import dask_cluster

        return dask_cluster(scheduler, for_one_job=True)
    start = local_processes if is_template(spec.inputs.target) else local_threads
    return start(count, min(filter(None, [memory_limit, machine.memory()])))


def _run(run: Callable[[Watcher], _T], unfinished: StoragePath, discard: Callable[[], None]) -> _T:
    """Finished work stays if the command could yet succeed, unless it fills the disk."""
    try:
        outcome = _with_retries(run)
    except LockedError:
        raise
    except BaseException as error:
        may_pass = isinstance(error, UnavailableError | ConflictError)
        if isinstance(error, DiskFullError) or (isinstance(error, Exception) and not may_pass):
            with suppress(PoolingError, OSError):
                discard()
        elif not isinstance(error, ConflictError) or unfinished.exists():
            advice = f"Run the same command to carry on, or remove {unfinished} to give up."
            typer.echo(advice, err=True)
        raise
    discard()
    return outcome


def _with_retries(run: Callable[[Watcher], _T]) -> _T:
    with progress_bar() as bar:
        while True:
            try:
                return run(bar)
            except UnavailableError as error:
                if (seconds := bar.pause_after(error, _RETRIES)) is None:
                    raise
                typer.echo(f"{error} Trying again in {seconds} s.", err=True)
                time.sleep(seconds)
