"""The command line: arguments in, one call out."""

import os
import signal
import sys
import threading
from importlib import import_module
from typing import Annotated

import typer

from xpool import __version__
from xpool.loading import is_without_dask, uncollected

_INTERRUPTED = (128 + signal.SIGINT, 128 + signal.SIGTERM)
# Each with the module that has it. Only the one that is called is imported.
_COMMANDS = {
    "serve": ("serving", "Run the HTTP service."),
    "pool": ("pooling", "Pool SOURCE, and write the result to TARGET."),
    "backward": ("pooling", "Write the gradient with respect to SOURCE to TARGET."),
    "pyramid": ("pooling", "Write ever coarser levels of SOURCE to TARGET."),
    "info": ("info", "Show what SOURCE holds, and what would be pooled."),
    "jobs": ("jobs", "List, show, cancel, fetch and delete a service's jobs."),
    "users": ("users", "Add, remove and list a service's users."),
}


def make_app(called: str | None) -> typer.Typer:
    app = typer.Typer(
        help="Pooling in space and time, forward and backward, of labelled arrays larger than "
        "memory.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(invoke_without_command=True)(_options)
    for name, (module, summary) in _COMMANDS.items():
        if name != called:
            app.command(name, help=summary)(lambda: None)
            continue
        with uncollected():
            from xpool.cli.command import StrictCommand
            from xpool.cli.steps import SteppedCommand

            command = getattr(import_module(f"xpool.cli.{module}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            kind = SteppedCommand if name in ("pool", "backward") else StrictCommand
            app.command(name, cls=kind)(command)
    return app


def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        typer.echo(f"xpool {__version__}")
        raise typer.Exit


def _exit_on_signals() -> None:
    """As an exception, so that workers are stopped and files are left in order."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Under nohup it is ignored, and stays so.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        # Through SIGTERM's handler of the moment, since uvicorn puts in its own.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def _exit_at_once(status: int) -> None:
    """Python would take a tenth of a second to unload a job's libraries, and would wait without
    end for the thread of a stuck task. What that writes is safe to cut short."""
    has_tasks = any(thread.name.startswith("xpool-task") for thread in threading.enumerate())
    if (status in _INTERRUPTED and has_tasks) or (status == 0 and is_without_dask()):
        sys.stdout.flush()
        os._exit(status)


def main() -> None:
    _exit_on_signals()
    # No job multiplies matrices, and OpenBLAS's threads would spin while the imports run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        called = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
        make_app(called)(prog_name="xpool")
    except Exception as error:
        from xpool.errors import explain
        from xpool_kernels import PoolingError

        if not isinstance(error, PoolingError | OSError | MemoryError):
            raise
        sys.exit(f"Error: {explain(error)}")
    except SystemExit as exit:
        if isinstance(exit.code, int):
            _exit_at_once(exit.code)
        raise
