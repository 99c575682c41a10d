"""One run of a job: take up what an earlier run left, finish it, and publish it."""

from collections.abc import Callable

from xpool.errors import DiskFullError, UnavailableError
from xpool.pipeline.execution import NO_WORKER, POLL_SECONDS, StoppedError, Watcher, Workers, fill
from xpool.pipeline.plan import Plan
from xpool.pipeline.search import Capacity
from xpool.pipeline.sources import changed
from xpool.pipeline.staging import Staging, staged
from xpool.pipeline.targets import check_target, check_writable
from xpool.spec import JobSpec
from xpool.storage import Place

# A job that waits for space keeps the disk full for every other one.
_RETRIES_ON_A_FULL_DISK = 3
_LONGEST_PAUSE = 60


def run_job(
    spec: JobSpec,
    plan_for: Callable[[Capacity], Plan],
    target: Place,
    job_id: str | None,
    workers: Workers,
    watcher: Watcher,
) -> None:
    """However it ends, the staging folder stays for the caller to discard or to run again."""
    check_writable(target)
    with staged(target, job_id) as staging:
        earlier = staging.earlier(spec)
        # A service's job that has its whole result no longer needs its sources.
        if not (job_id and earlier and earlier.phase != "filling"):
            plan = _resume_or_start(staging, spec, plan_for, workers, watcher)
            if staging.journal and staging.journal.phase == "filling":
                _fill(plan, staging, workers, watcher)
        staging.check_target(overwrite=spec.inputs.overwrite)
        watcher.will_publish()
        staging.publish(watcher.check)


def pause_after(error: Exception, failures: int, retries: int | None) -> int | None:
    """The seconds until the next run, after so many that failed in a row; None to give up."""
    if retries is not None and isinstance(error, DiskFullError):
        retries = min(retries, _RETRIES_ON_A_FULL_DISK)
    if retries is not None and failures > retries:
        return None
    return min(1 << min(failures - 1, 6), _LONGEST_PAUSE)


def _resume_or_start(
    staging: Staging,
    spec: JobSpec,
    plan_for: Callable[[Capacity], Plan],
    workers: Workers,
    watcher: Watcher,
) -> Plan:
    while not (capacity := workers.capacity()).threads:
        watcher.report(0, 0, NO_WORKER)
        watcher.stop.wait(POLL_SECONDS)
        watcher.check()
    if earlier := staging.earlier(spec):
        plan = plan_for(earlier.capacity)
        if staging.job_id and earlier.sources != plan.sources.fingerprint:
            raise changed("An input")
        needed = (one.memory_per_block for one in plan.document().variables.values())
        if staging.can_resume(plan) and max(needed, default=0) <= capacity.memory:
            return plan
    plan = plan_for(capacity)
    staging.clear()
    check_target(staging.target, plan.work.output, overwrite=spec.inputs.overwrite)
    staging.start_afresh(plan)
    return plan


def _fill(plan: Plan, staging: Staging, workers: Workers, watcher: Watcher) -> None:
    try:
        fill(plan, staging, workers, watcher)
    except (StoppedError, UnavailableError):
        raise
    except Exception:
        # A worker cannot tell an input that has changed from one that only it cannot read.
        plan.sources.check_unchanged()
        raise
    plan.sources.check_unchanged()
