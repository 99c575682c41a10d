"""xpool pool and xpool backward."""

from typing import Annotated, Any

import typer

from xpool.cli.execution import Source, Target, execute, with_run_flags
from xpool.cli.flags import with_job_flags

Grad = Annotated[str, typer.Argument(metavar="GRAD", help="The gradient of the forward result.")]


@with_job_flags
@with_run_flags
def pool(source: Source, target: Target, **flags: Any) -> None:
    """Pool SOURCE, and write the result to TARGET."""
    execute("pool", {"source": source, "target": target}, flags)


@with_job_flags
@with_run_flags
def backward(source: Source, grad: Grad, target: Target, **flags: Any) -> None:
    """Write the gradient with respect to SOURCE to TARGET. Give the forward pass's options."""
    execute("backward", {"source": source, "grad": grad, "target": target}, flags)
