"""One attempt at a service's job, which is planned anew: files and workers may have changed."""

import sqlite3
from contextlib import suppress
from dataclasses import dataclass

from xpool.execution.each_file import run_files
from xpool.execution.run import reusing, run_job
from xpool.execution.sharing import Share
from xpool.jobs.files import Files
from xpool.jobs.store import JobStore
from xpool.jobs.targets import Targets, changed_by
from xpool.jobs.view import UserView
from xpool.jobs.watching import JobWatcher
from xpool.planning.each_file import FilesPlan, plan_files
from xpool.planning.plan import Plan, make_plan
from xpool.schema.capacity import Capacity
from xpool.schema.limits import Limits
from xpool_kernels import PoolingError

# A job's message is in every answer about it. Its list of files has them all.
_MOST_FAILURES_NAMED = 100


@dataclass(frozen=True)
class Attempt:
    """It raises unless the job has succeeded."""

    watcher: JobWatcher
    store: JobStore
    files: Files
    view: UserView
    targets: Targets
    workers: Share
    limits: Limits

    def run(self, fresh: Plan | None) -> str:
        """Gives the job's last message."""
        job = self.watcher.job
        if job.is_per_file:
            return self._run_files()
        # A job that has its whole result is not planned again, and the roots may have changed.
        if job.target and not self.watcher.is_publishing:
            self.view.target(job.target)
            self.targets.claim(job, [self.files.result(job)])
        if fresh:
            self.workers.expect(fresh)
        plan_for = reusing(fresh, self._plan)
        run_job(job.spec, plan_for, self.files.result(job), job.id, self.workers, self.watcher)
        if job.target is None:
            with suppress(
                PoolingError, OSError, sqlite3.OperationalError
            ):  # The planned size stays.
                self.store.set_kept_bytes(job, self.files.kept_size(job))
        return "Done"

    def _run_files(self) -> str:
        job = self.watcher.job
        plan = plan_files(job.spec, self.view, self.workers.capacity(), self.limits)
        self._check_target(plan)
        self.targets.claim(job, changed_by(plan))
        outcomes = run_files(plan, job.id, self.workers, self.watcher)
        self.store.add_outcomes(job, outcomes)
        self.store.amend(job, job.format, outcomes.warnings)
        if outcomes.failed:
            raise PoolingError(outcomes.summary(_MOST_FAILURES_NAMED))
        return outcomes.summary()

    def _plan(self, capacity: Capacity) -> Plan:
        job = self.watcher.job
        plan = make_plan(job.spec, self.view, capacity, self._report, self.limits)
        self._check_target(plan)
        self._reserve_space(plan)
        self.workers.expect(plan)
        self.store.amend(job, plan.tasks.format.name, plan.warnings)
        return plan

    def _reserve_space(self, plan: Plan) -> None:
        """A job that waited for another had no plan when it was submitted."""
        job = self.store.get(self.watcher.job.id)
        if job and job.target is None and not job.kept_bytes:
            self.view.check_space(size := plan.document().result_bytes)
            self.store.set_kept_bytes(job, size)

    def _report(self, done: int, total: int, message: str) -> None:
        self.watcher.check()
        self.watcher.report(0, 0, message)

    def _check_target(self, plan: Plan | FilesPlan) -> None:
        if plan.target is not None and str(plan.target) != self.watcher.job.target:
            raise PoolingError(f"The target now leads to {plan.target}. Submit the job again.")
