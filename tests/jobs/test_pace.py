"""A running job's time left."""

from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from tests.harness import LONG_JOB, serving, until
from tests.jobs.test_store import KEPT, SPEC
from xpool.execution.workers import NO_WORKER
from xpool.jobs import watching
from xpool.jobs.store import JobStore

HOUR = 3600


class Run:
    """A job of 100 blocks, on a clock that the test moves."""

    def __init__(self, store):
        self.store, self.now, self.done = store, 1000, 0
        self.job = store.claim(store.add(SPEC, KEPT, None))
        self.start()

    def start(self):
        self.watcher = watching.JobWatcher(self.job, self.store, watching.Metrics())

    def report(self, message=None):
        self.watcher.report(self.done, 100, message or f"{self.done} of 100")

    def work(self, blocks, seconds=2):
        self.report()
        for _ in range(blocks):
            self.now, self.done = self.now + seconds, self.done + 1
            self.report()

    @property
    def left(self):
        return self.store.get(self.job.id).seconds_left


@pytest.fixture
def run(tmp_path, monkeypatch):
    with closing(JobStore(tmp_path / "jobs.sqlite")) as store:
        run = Run(store)
        monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda: run.now))
        run.work(10)
        assert run.left == 180
        yield run


@pytest.mark.parametrize(
    "outage",
    [
        lambda run: run.report(NO_WORKER),
        lambda run: run.watcher.report_outage("The store does not answer."),
        lambda run: (run.store.interrupted(), run.start()),
    ],
    ids=["workers", "storage", "service"],
)
@pytest.mark.parametrize("seconds", [4, HOUR])
def test_downtime_has_no_estimate_and_does_not_count(run, outage, seconds):
    run.now += 3
    outage(run)
    assert run.left is None
    run.now += seconds
    run.work(10)
    assert run.left == 160


def test_a_stall_that_nobody_reports_does_not_count(run):
    run.work(1, HOUR)
    assert run.left == 178


def test_blocks_that_stay_slow_do(run):
    run.work(11, 100)
    assert run.left == 79 * (10 * 2 + 10 * 100) / 20


def test_a_job_that_starts_afresh_keeps_its_pace_and_one_that_ends_has_none(run):
    run.done = 0
    run.work(5)
    assert run.left == 190
    run.store.cancel(run.job.id)
    assert run.left is None


@pytest.mark.slow
def test_there_is_no_estimate_while_real_workers_are_down(data):
    with serving(data, "--workers", 2) as service:
        job_id = service.submit(**LONG_JOB)
        until(lambda: service.job(job_id).get("seconds_left"))
        for child in psutil.Process(service.process.pid).children():
            if "spawn_main" in " ".join(child.cmdline()):
                child.kill()
        waiting = until(lambda: (job := service.job(job_id))["message"] == NO_WORKER and job)
        assert "seconds_left" not in waiting
        until(lambda: service.job(job_id).get("seconds_left"))
