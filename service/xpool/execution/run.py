"""One run of a job: take up what an earlier run left, finish it, and publish it."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from xpool.errors import UnavailableError
from xpool.execution.census import with_classes_found
from xpool.execution.stages import fill
from xpool.execution.watching import StoppedError, Watcher
from xpool.execution.workers import Workers, wait_for_worker
from xpool.planning.plan import Plan
from xpool.results.staging import Staging, staged
from xpool.results.targets import check_writable
from xpool.schema.capacity import Capacity
from xpool.schema.request import JobSpec
from xpool.sources.opening import changed
from xpool.storage import stamps
from xpool.storage.paths import StoragePath
from xpool.storage.stamps import Stamp

PlanFor: TypeAlias = Callable[[Capacity], Plan]

_MOST_STARTS = 3


def run_job(
    spec: JobSpec,
    plan_for: PlanFor,
    target: StoragePath,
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
            _stage(staging, spec, plan_for, workers, watcher)
        if staging.journal is None:  # An append has found nothing to add.
            return
        staging.check_target(overwrite=spec.inputs.overwrite)
        watcher.will_publish()
        staging.publish(watcher.check)


def reusing(plan: Plan | None, plan_for: PlanFor) -> PlanFor:
    """``plan_for``, whose first call may give ``plan``. Later calls see the files anew."""
    unused = [plan] if plan else []

    def plan_again(capacity: Capacity) -> Plan:
        at_hand = unused.pop() if unused else None
        return at_hand if at_hand and at_hand.capacity == capacity else plan_for(capacity)

    return plan_again


def _stage(
    staging: Staging, spec: JobSpec, plan_for: PlanFor, workers: Workers, watcher: Watcher
) -> None:
    """Fill the staging folder, and start again if an input may have changed, as by a chmod."""
    for _ in range(_MOST_STARTS):
        capacity = wait_for_worker(workers, watcher)
        plan, before = _resume_or_start(staging, spec, plan_for, capacity, workers, watcher)
        if staging.journal is None or staging.journal.phase != "filling":
            return
        try:
            fill(plan, staging, workers, watcher)
        except (StoppedError, UnavailableError):
            raise
        except Exception:
            # A worker cannot tell an input that has changed from one that only it cannot read.
            _checked_stamps(plan, before, watcher)
            raise
        if _checked_stamps(plan, before, watcher) == before:
            return
    raise changed("An input")


def _resume_or_start(
    staging: Staging,
    spec: JobSpec,
    plan_for: PlanFor,
    capacity: Capacity,
    workers: Workers,
    watcher: Watcher,
) -> tuple[Plan, Mapping[str, Stamp]]:
    journal = staging.earlier(spec)
    earlier = journal.basis if journal else None
    plan = plan_for(earlier.capacity if earlier else capacity)
    if plan.is_outdated():  # It was made before the target was locked.
        plan = plan_for(plan.capacity)
    if plan.is_done:
        staging.clear()
        return plan, {}
    before = plan.sources.stamps(watcher.check)
    stamp = stamps.total(before.values())
    # Planning reads coordinates, and nothing in a result may be older than the stamps.
    if not plan.sources.were_opened_as(before):
        plan = plan_for(plan.capacity)
    plan = with_classes_found(plan, workers, watcher)
    if earlier:
        is_other = earlier.sources != plan.sources.fingerprint or stamp.proves_change(earlier.stamp)
        if staging.job_id and is_other:
            raise changed("An input")
        variables = plan.document().variables.values()
        blocks_fit = all(one.memory_per_block <= capacity.memory for one in variables)
        if staging.can_resume(spec, plan.basis(stamp)) and blocks_fit:
            return plan, before
    if plan.capacity != capacity:
        plan = with_classes_found(plan_for(capacity), workers, watcher)
    staging.clear()
    if plan.is_outdated():  # Clearing puts back a target that was about to be replaced.
        return _resume_or_start(staging, spec, plan_for, capacity, workers, watcher)
    plan.check_target(staging.target)
    staging.start_afresh(plan.basis(stamp), plan.tasks.format.name, plan.tasks.create, plan.append)
    return plan, before


def _checked_stamps(
    plan: Plan, before: Mapping[str, Stamp], watcher: Watcher
) -> Mapping[str, Stamp]:
    now = plan.sources.stamps(watcher.check)
    for name, stamp in now.items():
        if stamp.proves_change(before.get(name, Stamp())):
            raise changed(repr(name))
    return now
