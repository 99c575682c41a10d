"""The reference tables list exactly what the code has."""

import re
from typing import get_args

import numpy as np
import pytest
import typer.main

import xpool
import xpool_kernels
from tests.docs.pages import PAGES, ROOT, names, rows, run_commands
from xpool.cli import _INTERRUPTED, make_app
from xpool.jobs.model import Cause
from xpool.schema.documents import PlanDocument, Status, VariablePlan
from xpool.schema.formats import FORMATS, WRITTEN
from xpool.schema.option import takes
from xpool.schema.request import OPTIONS, PROCESSES, Codec
from xpool.server.listing import JobFilters
from xpool.server.settings import Settings
from xpool_kernels.padding import Mode
from xpool_kernels.reductions import REDUCTIONS, find_reduction

API = "docs/http-api.md"


def listed(page, *columns):
    """The names in a table's first column."""
    return sorted(name for row in rows(page, *columns) for name in names(row[columns[0]]))


def processes(taking):
    taking = [one for one in PROCESSES if taking(one)]
    return "all" if len(taking) == len(PROCESSES) else ", ".join(taking)


def as_flag(name):
    return f"--{name.replace('_', '-')}"


def flags_of(command):
    every = (flag for one in command.params for flag in (*one.opts, *one.secondary_opts))
    return {flag for flag in every if flag.startswith("--")}


@pytest.fixture(scope="module")
def commands():
    """By their names, such as 'jobs list'."""
    found = {}
    for name in typer.main.get_command(make_app(None)).commands:
        command = typer.main.get_command(make_app(name)).commands[name]
        for inner, one in getattr(command, "commands", {"": command}).items():
            found[f"{name} {inner}".strip()] = one
    return found


def test_options(commands):
    assert listed("docs/options.md", "Name", "Flag") == sorted(OPTIONS)
    for row in rows("docs/options.md", "Name", "Flag"):
        option = OPTIONS[name := row["Name"].strip("`")]
        assert row["Processes"] == processes(lambda one, option=option: takes(one, option)), name
        command = commands[option.only[0] if option.only else "pool"]
        flag = as_flag(name) if as_flag(name) in flags_of(command) else name.upper()
        assert row["Flag"] == f"`{flag}`"
        default = [] if option.default in (None, {}) else [str(option.default).lower()]
        assert names(row["Default"]) == default, name
        assert (row["Default"] == "required") == option.required, name
        if option.choices and name != "reduction":
            assert set(names(row["Meaning and values"])) == set(map(str, option.choices)), name


def test_reductions():
    table = rows("docs/reductions.md", "Reduction", "Definition")
    found = [(find_reduction(name), row) for row in table for name in names(row["Reduction"])]
    assert sorted(one.name for one, _ in found) == sorted([*REDUCTIONS, "p0", "p100", "p2.5"])
    for one, row in found:
        assert bool(row["With weights w"]) == one.takes_weights, one.name
        assert row["Gradient"] == ("yes" if one.has_gradient else "no"), one.name


@pytest.mark.parametrize(
    ("page", "columns", "expected"),
    [
        ("docs/windows.md", ["`padding_mode`"], get_args(Mode)),
        ("docs/windows.md", ["`align`"], OPTIONS["align"].choices),
        ("docs/windows.md", ["`overlap`"], OPTIONS["overlap"].choices),
        ("docs/jobs.md", ["Field"], PlanDocument.model_fields),
        (
            "docs/jobs.md",
            ["Field of a variable"],
            VariablePlan.model_fields.keys() - PlanDocument.model_fields,
        ),
        (API, ["Status of a job"], get_args(Status)),
        (API, ["`urn:xpool:problem:`"], [*get_args(Cause), "dismissed"]),
        # The text above the table has f, and the `next` link's own parameter.
        (API, ["Parameter"], JobFilters.model_fields.keys() - {"f", "before"}),
    ],
)
def test_names(page, columns, expected):
    assert listed(page, *columns) == sorted(expected)


def test_formats():
    read = [row["Format"] for row in rows("docs/formats.md", "Format")]
    assert sorted(read) == sorted(one.title for one in FORMATS.values())
    assert listed("docs/formats.md", "`format`") == sorted(WRITTEN)
    for row in rows("docs/formats.md", "`format`"):
        written = WRITTEN[row["`format`"].strip("`")]
        assert tuple(names(row["Suffixes"])) == written.suffixes
        assert row["Processes"] == processes(written.writer_for)


def test_codecs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.ones((4, 4)))

    def is_taken(name, codec):
        command = "pyramid" if name == "ome-zarr" else "pool --window 2"
        try:
            run_commands(f"xpool {command} in.npy out --format {name} --codec {codec} --plan")
        except xpool.PoolingError:
            return False
        return True

    for row in rows("docs/formats.md", "`format`"):
        taken = {one for one in get_args(Codec) if is_taken(row["`format`"].strip("`"), one)}
        assert set(names(row["`codec`, default first"])) == taken


def test_settings(commands):
    assert listed("docs/service.md", "Flag") == sorted(flags_of(commands["serve"]))
    defaults = {as_flag(name): one.default for name, one in Settings.model_fields.items()}
    for row in rows("docs/service.md", "Flag"):
        default = defaults[row["Flag"].strip("`")]
        expected = default if isinstance(default, list) else [str(default)] if default else []
        assert names(row["Default"]) == expected, row["Flag"]


def test_commands(commands):
    shown = listed("docs/command-line.md", "Command")
    assert sorted(re.match(r"xpool ([a-z ]+)", one)[1].strip() for one in shown) == sorted(commands)


def test_exit_statuses():
    shown = [int(row["Exit status"]) for row in rows("docs/command-line.md", "Exit status")]
    assert shown == [0, 1, 2, *_INTERRUPTED]


def test_the_flags_of_a_job(commands):
    inputs = {as_flag(one) for name in OPTIONS for one in (name, f"no_{name}", f"{name}_source")}
    shown = {one.split()[0] for one in listed("docs/command-line.md", "Flag")}
    for process in PROCESSES:
        assert shown == flags_of(commands[process]) - inputs


def test_every_flag_is_in_the_manual(commands):
    text = " ".join((ROOT / page).read_text() for page in PAGES)
    flags = set().union(*map(flags_of, commands.values()))
    assert {one for one in flags if not one.startswith("--no-")} <= {*re.findall(r"--[\w-]+", text)}


@pytest.mark.parametrize(
    ("package", "columns", "in_the_text"),
    [
        (xpool, ["Function"], {"Client", "Job", "PoolingError", "ServiceError", "__version__"}),
        (xpool_kernels, ["Name", "Purpose"], {"PoolingError"}),
    ],
)
def test_python_names(package, columns, in_the_text):
    shown = {one.partition("(")[0] for one in listed("docs/python.md", *columns)}
    assert shown == set(package.__all__) - in_the_text


def test_routes(service):
    routes = [
        f"{method.upper()} {re.sub(r'{.*?}', 'ID', path.replace('{path}', 'PATH'))}"
        for path, methods in service.http.get("/openapi.json").json()["paths"].items()
        for method in methods
    ]
    assert [one.partition("?")[0] for one in listed(API, "Route")] == sorted(routes)


def test_error_statuses(service):
    paths = service.http.get("/openapi.json").json()["paths"].values()
    described = {int(one) for path in paths for way in path.values() for one in way["responses"]}
    shown = {int(one) for row in rows(API, "Status") for one in row["Status"].split(",")}
    # This service has no token, and no route describes a wrong method or a bug.
    assert shown == {one for one in described if one >= 400} | {401, 405, 500}


def test_metrics(service):
    kinds = re.findall(r"^# TYPE (\w+)", service.http.get("/metrics").text, re.MULTILINE)
    shown = {one.partition("{")[0] for one in listed("docs/service.md", "Metric")}
    assert shown == {one for one in kinds if not one.endswith("_created")}
