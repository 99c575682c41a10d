"""xpool users: who may use a service."""

from pathlib import Path
from typing import Annotated

import typer

from xpool.cli.command import StrictCommand
from xpool.server.users import add_user, read_users, remove_user
from xpool_kernels import PoolingError

users = typer.Typer(
    help="Add, remove and list a service's users. A running service follows within 2 s.",
    no_args_is_help=True,
)

File = Annotated[
    Path, typer.Option("--users", metavar="FILE", envvar="XPOOL_USERS", help="The users file.")
]
Name = Annotated[str, typer.Argument(metavar="NAME")]


@users.command(cls=StrictCommand)
def add(name: Name, file: File) -> None:
    """Add a user, and print their token. It cannot be shown again."""
    typer.echo(add_user(file.expanduser(), name))


@users.command(cls=StrictCommand)
def remove(name: Name, file: File) -> None:
    """Remove a user. Their jobs and files stay, and are theirs again if the name is added again."""
    remove_user(file.expanduser(), name)


@users.command("list", cls=StrictCommand)
def list_users(file: File) -> None:
    """Print the users' names."""
    if not file.expanduser().exists():
        raise PoolingError(f"There is no users file {file}. `xpool users add` makes it.")
    for name in read_users(file.expanduser()):
        typer.echo(name)
