"""Cutting a command line at each --then."""

from itertools import islice
from typing import Any

from typer.core import TyperOption

from xpool.cli.command import StrictCommand
from xpool.schema.request import STEP_OPTIONS
from xpool_kernels import PoolingError


class SteppedCommand(StrictCommand):
    """A command whose parameter ``then`` gets the flags of each later step, by their names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        job, *later = self._by_step(args)
        rest = super().parse_args(ctx, job)
        ctx.params["then"] = []
        for step in later:
            self.check_once(ctx, step)
            given = self.make_parser(ctx).parse_args(step)[0]
            ctx.params["then"].append({k: v for k, v in given.items() if _of_a_step(k)})
        return rest

    def _by_step(self, args: list[str]) -> list[list[str]]:
        """Paths and the job's own flags go with the first step, wherever they stand."""
        options = [one for one in self.params if isinstance(one, TyperOption)]
        by_flag = {flag: one for one in options for flag in (*one.opts, *one.secondary_opts)}
        steps: list[list[str]] = [[]]
        words = iter(args)
        for word in words:
            flag, has_value, _ = word.partition("=")
            if word == "--then":
                steps.append([])
            elif (option := by_flag.get(flag)) is None:
                steps[0] += [word, *words] if word == "--" else [word]
            else:
                if steps[1:] and _is_of_the_source(str(option.name)):
                    raise PoolingError(f"{flag} acts on the source. Put it before --then.")
                value = [] if option.is_flag or has_value else list(islice(words, 1))
                steps[-1 if _of_a_step(str(option.name)) else 0] += [word, *value]
        return steps


def _of_a_step(parameter: str) -> bool:
    return parameter.removesuffix("_source") in STEP_OPTIONS.keys() - {"then"}


def _is_of_the_source(parameter: str) -> bool:
    """After --then, such a flag would seem to act on the result of a step."""
    return parameter.removesuffix("_source") in ("select", "bbox", "mask")
