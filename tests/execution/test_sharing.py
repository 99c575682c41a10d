"""The order in which a worker gets the tasks of several users' jobs."""

from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack

import pytest

from xpool.execution.sharing import SharedWorkers
from xpool.execution.workers import Workers


class ByPriority(Workers):
    """One thread, which the test drives. Each job keeps three tasks waiting, as `dispatch` does."""

    def __init__(self, stack):
        self.stack, self.waiting, self.shared = stack, [], SharedWorkers(self)

    def submit(self, name, task, job, priority=0):
        self.waiting.append((priority, job, task, future := Future()))
        return future

    def start(self, job, user, seconds, *, is_endless=True):
        def send():
            share.submit("", send if is_endless else lambda: None, job)

        share = self.stack.enter_context(self.shared.share(user))
        share._task_seconds = seconds
        for _ in range(3 if is_endless else 1):
            send()

    def run_one(self):
        self.waiting.remove(first := max(self.waiting, key=lambda one: one[0]))
        _, job, send_next, future = first
        future.set_result(None)
        send_next()
        return job

    def run(self, count):
        return Counter(self.run_one() for _ in range(count))


@pytest.fixture
def worker():
    with ExitStack() as stack:
        yield ByPriority(stack)


def test_time_is_shared_by_user_and_then_by_job_whoever_came_first(worker):
    worker.start("a", "ann", 1), worker.start("b", "ann", 1)
    worker.run(1000)
    worker.start("c", "bob", 0.1)
    assert worker.run(220) == pytest.approx({"a": 10, "b": 10, "c": 200}, abs=5)


@pytest.mark.parametrize("user", ["ann", "bob"])
@pytest.mark.parametrize("done", [0, 1, 10, 99])
def test_a_tiny_job_goes_ahead_of_long_ones(worker, user, done):
    for job in "abcdef":
        worker.start(job, "ann", 2)
    worker.run(done)
    worker.start("tiny", user, 0.01, is_endless=False)
    assert "tiny" in worker.run(2)


def test_a_stream_of_small_jobs_does_not_starve_a_long_one(worker):
    worker.start("long", "ann", 2)
    counts = Counter()
    for _ in range(200):
        with ExitStack() as worker.stack:
            worker.start("small", "bob", 0.5, is_endless=False)
            while (job := worker.run_one()) == "long":
                counts[job] += 1
    assert counts["long"] >= 20
