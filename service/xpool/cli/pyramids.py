"""xpool pyramid."""

from typing import Annotated, Any

import typer

from xpool.cli.execution import Source, execute, with_run_flags
from xpool.cli.flags import with_pyramid_flags

Target = Annotated[str, typer.Argument(metavar="TARGET", help="Ends in .zarr, .ome.zarr or .tif.")]


@with_pyramid_flags
@with_run_flags
def pyramid(source: Source, target: Target, **flags: Any) -> None:
    """Write ever coarser levels of SOURCE to TARGET, each pooled from SOURCE itself."""
    execute("pyramid", {"source": source, "target": target}, flags)
