"""xpool info."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from xpool.cli.pooling import SOURCE
from xpool.cli.printing import print_table, printable
from xpool.errors import format_bytes
from xpool.loading import do_without_dask, uncollected
from xpool.schema.request import OPTIONS

if TYPE_CHECKING:
    from xpool.inspection.describe import VariableDescription

_HEADINGS = ("Variable", "Role", "Reduction", "Dimensions", "Type", "Chunks", "Size")
_GROUP, _DIMS = (
    typer.Option(metavar=OPTIONS[name].syntax.metavar, help=OPTIONS[name].describe())
    for name in ("group", "dims")
)


def info(
    source: Annotated[list[str], SOURCE],
    group: Annotated[str | None, _GROUP] = None,
    dims: Annotated[str | None, _DIMS] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with attributes.")] = False,
) -> None:
    """Show what SOURCE holds, and what would be pooled along which dimensions."""
    # Imported on demand, so that --help and mistyped flags answer sooner.
    do_without_dask()
    with uncollected():
        from xpool.cli.progress import bar_for_many_files
        from xpool.inspection.describe import describe
        from xpool.sources.opening import Sources, UnconfinedResolver

    with bar_for_many_files() as report:
        dataset = Sources(UnconfinedResolver(), report=report).open(
            [one.strip() for one in source], group
        )
    found = describe(dataset, None if dims is None else OPTIONS["dims"].syntax.parse(dims))
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
        return
    if found.dims is not None:
        along = " and ".join(f"{printable(dim)} ({found.sizes[dim]})" for dim in found.dims)
        typer.echo(f"Pools along {along}.\n")
    elif any(len(one.dims) > 1 for one in found.variables):
        typer.echo("Choose the two dimensions to pool along with --dims ROWS,COLUMNS.\n")
    print_table([_HEADINGS, *map(_row, found.variables)])
    for warning in found.warnings:
        typer.echo(f"Warning: {printable(warning)}", err=True)


def _row(variable: "VariableDescription") -> Iterable[str]:
    sizes = zip(variable.dims, variable.shape, strict=True)
    return (
        variable.name,
        variable.role.replace("_", " "),
        variable.reduction or "-",
        ", ".join(f"{dim}={size}" for dim, size in sizes) or "-",
        variable.dtype,
        "x".join(map(str, variable.chunks or [])) or "-",
        format_bytes(variable.bytes),
    )
