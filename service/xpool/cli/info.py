"""xpool info."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from rich.cells import cell_len

from xpool.cli.flags import parse_dims
from xpool.schema.request import Location

if TYPE_CHECKING:
    from xpool.inspection.describe import Description, VariableDescription

_HEADINGS = ("Variable", "Role", "Reduction", "Dimensions", "Type", "Chunks", "Size")


def info(
    source: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="A file or store, or several in a series."),
    ],
    *,
    group: Annotated[
        str | None, typer.Option(metavar="PATH", help="The path of a group inside the source.")
    ] = None,
    dims: Annotated[
        str | None,
        typer.Option(
            metavar="ROWS,COLUMNS", help="Names or axis numbers. Default: found from the labels."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with attributes.")] = False,
) -> None:
    """Show what SOURCE holds, and what would be pooled along which dimensions."""
    names = None if dims is None else parse_dims(dims)
    found = _describe([one.strip() for one in source], group, names)
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
        return
    for line in _lines(found):
        typer.echo(line)
    for warning in found.warnings:
        typer.echo(f"Warning: {_printable(warning)}", err=True)


def _describe(
    source: Location, group: str | None, dims: Sequence[str | int] | None
) -> "Description":
    # Imported on demand, so that --help and mistyped flags answer sooner.
    from xpool.inspection.describe import describe
    from xpool.sources.opening import Sources, UnconfinedResolver

    return describe(Sources(UnconfinedResolver()).open(source, group), dims)


def _lines(found: "Description") -> Iterator[str]:
    if found.dims is not None:
        rows, columns = (f"{_printable(dim)} ({found.sizes[dim]})" for dim in found.dims)
        yield f"Pools along {rows} and {columns}.\n"
    elif any(len(one.dims) > 1 for one in found.variables):
        yield "Choose the two dimensions to pool along with --dims ROWS,COLUMNS.\n"
    table = [_HEADINGS, *(tuple(map(_printable, _row(one))) for one in found.variables)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = (text + " " * (w - cell_len(text)) for text, w in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip()


def _row(variable: "VariableDescription") -> Iterable[str]:
    from dask.utils import format_bytes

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


def _printable(text: str) -> str:
    """A name in a file must not steer the terminal."""
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)
