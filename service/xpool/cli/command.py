"""What all commands share: their class, and flags that are made from a model."""

from collections.abc import Callable
from copy import copy
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from xpool_kernels import PoolingError

Command = Callable[..., None]


def flag(
    name: str, kind: Any, text: str, metavar: str, required: bool = False, *, negates: bool = True
) -> Parameter:
    """One that is not given is None, and leaves its value to the model."""
    names = [] if kind is bool and negates else [f"--{name.replace('_', '-')}"]
    annotation = Annotated[kind | None, typer.Option(*names, metavar=metavar or None, help=text)]
    default = Parameter.empty if required else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def with_parameters(parameters: list[Parameter]) -> Callable[[Command], Command]:
    """Typer sees these, and the command receives them as keyword arguments."""

    def decorate(command: Command) -> Command:
        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in parameters}
        return command

    return decorate


class StrictCommand(TyperCommand):
    """A command that refuses a flag with two values, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.check_once(ctx, args)
        return super().parse_args(ctx, args)

    def check_once(self, ctx: Any, args: list[str]) -> None:
        collecting = copy(self)
        collecting.params = [copy(one) for one in self.params]
        single = [
            one for one in collecting.params if isinstance(one, TyperOption) and not one.multiple
        ]
        for option in single:
            option.multiple = True
        given, _, _ = collecting.make_parser(ctx).parse_args(list(args))
        for option in single:
            if len(values := list(dict.fromkeys(given.get(str(option.name), ())))) > 1:
                # The values stay out of the message, since a URL may hold a secret.
                flag = " or ".join([*option.opts, *option.secondary_opts])
                raise PoolingError(
                    f"{flag} is given with {len(values)} different values. Give it once; "
                    "a list or a map has commas between its items."
                )
