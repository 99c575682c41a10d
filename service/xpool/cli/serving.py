"""xpool serve, whose flags are the service's settings."""

from typing import Any

import typer
from pydantic import ValidationError

from xpool.cli.command import flag, with_parameters
from xpool.server.settings import Settings
from xpool_kernels import PoolingError

_FLAGS = [
    flag(
        name,
        list[str] if isinstance(field.default, list) else str,
        str(field.description),
        str(field.title),
    )
    for name, field in Settings.model_fields.items()
    # Other accounts can read a command line.
    if name != "token"
]


@with_parameters(_FLAGS)
def serve(**flags: Any) -> None:
    """Run the HTTP service. Each flag is also a variable: XPOOL_PORT, and so on.

    With the variable XPOOL_TOKEN set, every client needs that token. Without it, the service
    answers only this account, or else makes a token and prints it. With --users, each user has a
    token of their own, and XPOOL_TOKEN is the administrator's.
    """
    # Imported on demand, so that other commands start sooner.
    from xpool.server import running

    try:
        settings = Settings(**{name: one for name, one in flags.items() if one not in (None, [])})
    except ValidationError as error:
        raise PoolingError(" ".join(map(_explain, error.errors()))) from None
    running.serve(settings, typer.echo)


def _explain(error: Any) -> str:
    name, value = error["loc"][0], str(error["input"])
    advice = error["msg"].removeprefix("Value error, ").removesuffix(".")
    if name == "token":
        return f"XPOOL_TOKEN is not usable. {advice}."
    # A URL may hold a secret.
    shown = "this URL" if "://" in value else repr(value)
    return f"--{name.replace('_', '-')} (XPOOL_{name.upper()}) cannot be {shown}. {advice}."
