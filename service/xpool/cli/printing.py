"""What the commands print of their outcome and their warnings."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer
from rich.cells import cell_len

from xpool.schema.documents import FileOutcomes
from xpool_kernels import PoolingError

AsJson = Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")]


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_written(outcome: Mapping[str, Any], target: str | None, as_json: bool) -> None:
    typer.echo(json.dumps(outcome, indent=2) if as_json else f"Wrote {target}")


def print_files(
    job: Mapping[str, Any], outcomes: FileOutcomes, target: str | None, as_json: bool
) -> None:
    """It raises if a file has failed."""
    print_warnings(outcomes.warnings)
    summary = "\n".join(map(printable, outcomes.summary().splitlines()))
    if as_json:
        status = "failed" if outcomes.failed else "successful"
        print_json({**job, "status": status, **outcomes.model_dump(exclude_none=True)})
    if outcomes.failed:
        raise PoolingError(summary)
    if not as_json:
        typer.echo(f"Wrote {target}. {summary}")


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


def print_table(rows: Iterable[Iterable[Any]]) -> None:
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        cells = (text + " " * (w - cell_len(text)) for text, w in zip(row, widths, strict=True))
        typer.echo("  ".join(cells).rstrip())


def printable(text: str) -> str:
    """Control characters in a file's names are escaped, or the terminal would obey them."""
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)
