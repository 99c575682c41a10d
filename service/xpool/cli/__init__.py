"""The command line: arguments in, one call out."""

import signal
import sys
from typing import Annotated

import typer

from xpool import __version__
from xpool.cli.command import StrictCommand
from xpool.cli.info import info
from xpool.cli.jobs import jobs
from xpool.cli.pooling import backward, pool
from xpool.cli.pyramids import pyramid
from xpool.cli.serving import serve
from xpool.errors import explain
from xpool_kernels import PoolingError

_app = typer.Typer(
    help="Spatial pooling, forward and backward, of labelled arrays larger than memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (serve, pool, backward, pyramid, info):
    _app.command(cls=StrictCommand)(_command)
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
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        # Through SIGTERM's handler of the moment, since uvicorn puts in its own.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def main() -> None:
    _exit_on_signals()
    try:
        _app(prog_name="xpool")
    except (PoolingError, OSError, MemoryError) as error:
        sys.exit(f"Error: {explain(error)}")
