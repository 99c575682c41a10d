"""A service, a scheduler and two workers that are killed, and start again.

Each is forked from a process that has imported what it needs, which would take seconds each time.
"""

import multiprocessing
import os
import runpy
import sys
from importlib import import_module
from multiprocessing.process import BaseProcess
from pathlib import Path
from pkgutil import walk_packages

import numpy as np
from rig import LOOPBACK, free_port

import xpool
import xpool_kernels

# This module is the first thing that the fork server imports.
for module in walk_packages(xpool.__path__, "xpool."):
    if module.name != "xpool.__main__":
        import_module(module.name)
for name in ("cli.dask_scheduler", "cli.dask_worker", "dashboard.scheduler"):
    import_module(f"distributed.{name}")
xpool_kernels.pool(np.ones((4, 4), "float32"), window=2)

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "__main__"])
os.environ["PYTHONPATH"] = str(Path(__file__).parent)


class Processes:
    """Restarts whichever has ended, as a container's restart policy does."""

    def __init__(self, data: Path, token: str) -> None:
        port, web = free_port(), free_port()
        address, self.url = f"tcp://127.0.0.1:{port}", f"http://127.0.0.1:{web}"
        worker = ("dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny")
        serve = ("xpool", "serve", "--port", web, "--scheduler", address, "--users", "users")
        self._commands = {
            "service": serve,
            "scheduler": ("dask", "scheduler", *LOOPBACK, "--port", port),
            "worker 1": (*worker, "--no-dashboard"),
            "worker 2": (*worker, "--no-dashboard"),
        }
        self._data, self._token = data, token
        self._running: dict[str, BaseProcess] = {}

    def restart_ended(self) -> None:
        for name, command in self._commands.items():
            if name not in self._running or not self._running[name].is_alive():
                arguments = [*map(str, command)], self._data, self._token
                self._running[name] = _FORKS.Process(target=_run, args=arguments)
                self._running[name].start()

    def kill(self, name: str) -> None:
        self._running[name].kill()
        self._running[name].join()

    def stop(self) -> None:
        for name in self._running:
            self.kill(name)


def _run(command: list[str], data: Path, token: str) -> None:
    os.chdir(data)
    log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1), os.dup2(log, 2)
    os.environ["XPOOL_TOKEN"], sys.argv = token, command
    if command[0] == "xpool":
        runpy.run_module("xpool", run_name="__main__")
    else:
        import_module(f"distributed.cli.dask_{command[1]}").main(command[2:])
