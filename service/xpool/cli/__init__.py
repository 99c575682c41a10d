"""The command line: arguments in, one call out."""

import os
import signal
import sys
import threading
from typing import Annotated

import typer

from xpool import __version__
from xpool.cli.command import StrictCommand
from xpool.cli.info import info
from xpool.cli.jobs import jobs
from xpool.cli.pooling import backward, pool, pyramid
from xpool.cli.serving import serve
from xpool.cli.steps import SteppedCommand
from xpool.errors import explain
from xpool_kernels import PoolingError

_INTERRUPTED = (128 + signal.SIGINT, 128 + signal.SIGTERM)

_app = typer.Typer(
    help="Pooling in space and time, forward and backward, of labelled arrays larger than memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (serve, pool, backward, pyramid, info):
    _app.command(cls=SteppedCommand if _command in (pool, backward) else StrictCommand)(_command)
_app.add_typer(jobs, name="jobs")


@_app.callback(invoke_without_command=True)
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


def _exit_past_stuck_tasks(status: int) -> None:
    """Python would wait for their threads without end. What they write is safe to cut short."""
    if any(thread.name.startswith("xpool-task") for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(status)


def main() -> None:
    _exit_on_signals()
    try:
        _app(prog_name="xpool")
    except (PoolingError, OSError, MemoryError) as error:
        sys.exit(f"Error: {explain(error)}")
    except SystemExit as exit:
        if exit.code in _INTERRUPTED:
            _exit_past_stuck_tasks(int(exit.code))
        raise
