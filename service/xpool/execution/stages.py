"""Running a plan's stages, and keeping their journal."""

from contextlib import closing

from xpool.execution.dispatch import dispatch
from xpool.execution.tasks import Tasks
from xpool.execution.watching import Watcher
from xpool.execution.workers import NO_WORKER, Workers
from xpool.planning.plan import Plan
from xpool.results.staging import Staging


def fill(plan: Plan, staging: Staging, workers: Workers, watcher: Watcher) -> None:
    """Run the tasks that the journal does not have yet."""
    journal, numbers, blocks = staging.journal, range(0), 0
    assert journal is not None
    job = staging.job_id or journal.folder
    with staging.space.in_use() as space:
        for stage in plan.tasks.stages(space):
            numbers = range(first := numbers.stop, first + stage.count)
            done = journal.count_done(numbers)
            blocks += 0 if stage.message else done
            if done == stage.count:
                continue
            tasks = Tasks.send(stage, space, plan.sources.source_stamps())
            left = iter(map(numbers.index, journal.remaining(numbers)))
            with closing(dispatch(stage, tasks, left, job, workers, watcher)) as rounds:
                for ended, threads in rounds:
                    for index, error in ended.items():
                        if error:
                            raise error
                        journal.mark_done(first + index)
                        if not stage.message:
                            blocks += 1
                            watcher.wrote_block(plan)
                    if ended:
                        staging.save()
                    message = stage.message or f"{blocks} of {plan.tasks.blocks} blocks done"
                    watcher.report(blocks, plan.tasks.blocks, message if threads else NO_WORKER)
