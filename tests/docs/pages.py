"""Reading the manual's pages, and running their examples."""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from xpool.cli import make_app

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{one.name}" for one in ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each fenced block's language, with any mark such as not-run, and its code."""
    return _BLOCK.findall((ROOT / page).read_text())


def prose(page):
    return _BLOCK.sub("", (ROOT / page).read_text())


def rows(page, *columns):
    """Those of every table whose header begins with these columns, as dicts."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", prose(page), re.MULTILINE):
        header, _, *body = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        if tuple(header[: len(columns)]) == columns:
            found += [dict(zip(header, cells, strict=True)) for cells in body]
    assert found, f"{page} has no table of {columns}"
    return found


def names(text):
    """What it has in backticks."""
    return re.findall(r"`([^`]+)`", text)


def run_commands(code):
    """Each line is a command of xpool. They run in this process, which saves their start."""
    output = ""
    for program, *words in map(shlex.split, code.splitlines()):
        assert program == "xpool"
        ended = CliRunner().invoke(make_app(words[0]), words, catch_exceptions=False)
        assert ended.exit_code == 0, ended.output
        output += ended.stdout
    return output
