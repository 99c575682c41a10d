"""Running a job with one result for each source file.

A small file is one task, from planning to publishing, since that is mostly Python and no single
process could do it for all workers. A large one is cut into blocks for them all.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from xpool.errors import TargetExistsError, UnavailableError, explain
from xpool.execution.dispatch import dispatch
from xpool.execution.one_file import LargeFileError, pool_large, pool_small
from xpool.execution.tasks import Tasks
from xpool.execution.watching import StoppedError, Watcher
from xpool.execution.workers import NO_WORKER, Workers, wait_for_worker
from xpool.planning.each_file import FileJob, FilesPlan
from xpool.planning.tasks import Stage
from xpool.results.ledger import Ledger
from xpool.results.targets import check_writable, has_result
from xpool.schema.documents import FileOutcome, FileOutcomes


def run_files(
    plan: FilesPlan, job_id: str | None, workers: Workers, watcher: Watcher
) -> FileOutcomes:
    """However it ends, the ledger stays for the caller to discard or to run again."""
    check_writable(plan.target)
    with Ledger.opened(plan.target, plan.spec, job_id) as ledger:
        if not ledger.space.exists():
            plan.check_target()
            ledger.space.create()
        run = _Run(plan, ledger, workers, watcher)
        with ledger.space.in_use():
            run.pool_files()
        return run.outcomes()


@dataclass
class _Run:
    plan: FilesPlan
    ledger: Ledger
    workers: Workers
    watcher: Watcher
    ended: dict[FileJob, FileOutcome] = field(default_factory=dict)
    warned: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    has_stopped: bool = False

    def pool_files(self) -> None:
        files, is_known = self.plan.files, self.ledger.knowing()
        if self.plan.spec.inputs.skip_existing:
            for one in files:
                self.watcher.check()
                if not is_known(one.target) and has_result(one.target):
                    self.ended[one] = one.outcome("skipped")
        if files := [one for one in files if one not in self.ended]:
            for one in self._pool_small(files):
                if not self.has_stopped:
                    self._pool_large(one)

    def outcomes(self) -> FileOutcomes:
        files = [self.ended.get(one) or one.outcome("not reached") for one in self.plan.files]
        warnings = list(self.plan.warnings)
        for warning, (first, *others) in self.warned.items():
            more = f" and {len(others)} more" if others else ""
            warnings.append(f"In {first!r}{more}: {warning}")
        return FileOutcomes(target=str(self.plan.target), files=files, warnings=warnings)

    def _pool_small(self, files: Sequence[FileJob]) -> list[FileJob]:
        """Gives those that turn out to be large."""
        workers, watcher, ledger, large = self.workers, self.watcher, self.ledger, []
        memory = wait_for_worker(workers, watcher).memory
        stage = Stage("pool_file", len(files), partial(pool_small, files, ledger, memory))
        tasks, job = Tasks.send(stage, ledger.space, ()), ledger.job_id or ledger.space.run
        # Tasks that are under way still finish, so that the summary is true.
        numbers = takewhile(lambda _: not self.has_stopped, range(len(files)))
        with closing(dispatch(stage, tasks, numbers, job, workers, watcher)) as rounds:
            for ended, threads in rounds:
                for number, error in ended.items():
                    if isinstance(error, LargeFileError):
                        large.append(number)
                    else:
                        self._end(files[number], error, is_counted=False)
                self._report("" if threads else NO_WORKER)
        return [files[number] for number in sorted(large)]

    def _pool_large(self, file: FileJob) -> None:
        def report(message: str) -> None:
            self._report(f"{file.source.name}: {message}")

        try:
            pool_large(file, self.ledger, self.workers, self.watcher, report)
        except Exception as error:
            self._end(file, error, is_counted=True)
        else:
            self._end(file, None, is_counted=True)
        self._report("")

    def _end(self, file: FileJob, error: BaseException | None, *, is_counted: bool) -> None:
        """``is_counted``: the watcher has heard of each of its blocks."""
        # Neither is the file's fault.
        if isinstance(error, UnavailableError | StoppedError):
            raise error
        if isinstance(error, TargetExistsError) and self.plan.spec.inputs.skip_existing:
            self.ended[file] = file.outcome("skipped")
            return
        if error:
            self.ended[file] = file.outcome("failed", explain(error))
            self.has_stopped = not self.plan.spec.inputs.keep_going
            return
        self.ended[file] = file.outcome("written")
        if receipt := self.ledger.receipt(file.target):
            for warning in receipt.warnings:
                self.warned[warning].append(file.source.name)
            if receipt.run == self.ledger.space.run and not is_counted:
                self.watcher.wrote_file(receipt)

    def _report(self, detail: str) -> None:
        done, total = len(self.ended), len(self.plan.files)
        counted = f"{done} of {total} files done" + (detail and f". {detail}")
        self.watcher.report(done, total, NO_WORKER if detail == NO_WORKER else counted)
