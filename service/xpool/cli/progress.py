"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from xpool.cli.printing import printable
from xpool.execution.watching import Watcher
from xpool.execution.workers import NO_WORKER
from xpool.sources.opening import Report

_MANY_FILES = 100


class _Bar(Watcher):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._task = progress, progress.add_task("Starting", total=None)
        self._is_waiting = False

    def report(self, done: int, total: int, message: str) -> None:
        was_waiting, self._is_waiting = self._is_waiting, message == NO_WORKER
        # A log file gets the bar only at the end.
        if self._is_waiting and not was_waiting:
            self._progress.console.out(message, highlight=False)
        text = "Waiting for a worker" if self._is_waiting else escape(printable(message))
        self._progress.update(self._task, completed=done, total=total or None, description=text)


@contextmanager
def progress_bar() -> Iterator[Watcher]:
    with Progress(console=Console(stderr=True)) as progress:
        yield _Bar(progress)


@contextmanager
def bar_for_many_files() -> Iterator[Report]:
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar()))

        def report(done: int, total: int, message: str) -> None:
            if total >= _MANY_FILES:
                bar().report(done, total, message)

        yield report
