"""Which job starts next."""

from collections import Counter
from collections.abc import Collection, Iterable

from xpool.jobs.model import Job


def next_to_start(waiting: Iterable[Job], running: Collection[Job], most: int) -> Job | None:
    """The first waiting job of the user who runs the fewest.

    ``most`` jobs run at once. So that long ones keep nobody out, a user who runs none may start
    one beyond that, and a user who runs no small one may start a small one. With ``most`` at 1,
    each user's jobs keep their order.
    """
    counts = Counter(job.owner for job in running)
    run_small = {job.owner for job in running if job.is_small}

    def may_start(job: Job) -> bool:
        may_pass = job.is_small and most > 1 and job.owner not in run_small
        return len(running) < most or not counts[job.owner] or may_pass

    return min(filter(may_start, waiting), key=lambda job: counts[job.owner], default=None)
