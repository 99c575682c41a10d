"""What the commands print on standard output."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer
from rich.cells import cell_len

AsJson = Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")]


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_written(outcome: Mapping[str, Any], target: str | None, as_json: bool) -> None:
    typer.echo(json.dumps(outcome, indent=2) if as_json else f"Wrote {target}")


def print_table(rows: Iterable[Iterable[Any]]) -> None:
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        cells = (text + " " * (w - cell_len(text)) for text, w in zip(row, widths, strict=True))
        typer.echo("  ".join(cells).rstrip())


def printable(text: str) -> str:
    """Control characters in a file's names are escaped, or the terminal would obey them."""
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in text)
