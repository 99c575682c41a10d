"""Tasks on processes of this machine, for work that is mostly Python."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from queue import LifoQueue
from typing import Any

from xpool.execution import machine
from xpool.execution.threads import Threads, threads_of
from xpool.execution.workers import WorkerDiedError
from xpool.schema.capacity import Capacity

_SMALLEST_PROCESS = 2**29


@contextmanager
def local_processes(count: int | None, memory: int) -> Iterator[Threads]:
    """Call it before any thread starts or file is locked: forks spare each process the imports."""
    count = count or max(min(machine.cores(), memory // _SMALLEST_PROCESS), 1)
    idle: LifoQueue[_Process] = LifoQueue()

    def run(task: Callable[[], Any]) -> Any:
        process = idle.get()
        try:
            return process.run(task)
        finally:
            idle.put(process)

    with ExitStack() as stack:
        for _ in range(count):
            idle.put(process := _Process("fork" if sys.platform == "linux" else "spawn"))
            stack.callback(process.end)
        each = Capacity.of_process(1, memory // count).memory
        yield stack.enter_context(threads_of(Capacity(count, each), run))


class _Process:
    """Unlike those of Python's pools, it takes only its own task along when it dies."""

    def __init__(self, method: str) -> None:
        self._start(method)

    def run(self, task: Callable[[], Any]) -> Any:
        if self._pipe.closed:
            self._start("spawn")
        try:
            self._pipe.send(task)
            answer, error = self._pipe.recv()
        except (EOFError, OSError):
            self._pipe.close()
            raise WorkerDiedError from None
        if error:
            raise error
        return answer

    def end(self) -> None:
        self._process.kill()
        self._process.join()

    def _start(self, method: str) -> None:
        context: Any = multiprocessing.get_context(method)
        self._pipe, theirs = context.Pipe()
        with theirs:
            self._process = context.Process(target=_serve, args=[theirs])
            self._process.start()


def _serve(pipe: Connection) -> None:
    # Ctrl-C reaches every process, and is the command's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    with suppress(EOFError, OSError):
        while task := pipe.recv():
            try:
                outcome: tuple[Any, Exception | None] = task(), None
            except Exception as error:
                outcome = None, error
            pipe.send(outcome)


def _end_with_the_command() -> None:
    if command := multiprocessing.parent_process():
        command.join()
        os._exit(1)
