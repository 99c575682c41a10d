"""The class of every command."""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

from xpool_kernels import PoolingError


class StrictCommand(TyperCommand):
    """A command that refuses a flag with two values, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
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
        return super().parse_args(ctx, args)
