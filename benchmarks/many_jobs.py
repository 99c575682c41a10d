"""How long listing and submitting take with 100,000 jobs in the store, and with few."""

import argparse
import json
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import httpx
import numpy as np
import xarray as xr
from fairness import TINY, as_user
from polling import service, submit

from xpool.jobs.files import DATABASE
from xpool.jobs.store import JobStore
from xpool.server.users import add_user

# Enough for a full page, since an answer without jobs takes no time to write.
FEW = 202
LISTS = (
    "/jobs",
    "/jobs?limit=1",
    "/jobs?status=accepted,running",
    "/jobs?name=night-3",
    "/jobs?source=in/3.nc",
    "/jobs?target=out/3.nc",
    "/jobs?processID=pyramid",
    "/jobs?processID=pool",
    "/jobs?status=successful,failed",
    "/jobs?datetime=2020-01-01T00:00:00Z/..",
    "/jobs?datetime=../2020-01-01T00:00:00Z",
    "/jobs?minDuration=100",
    "/jobs?q=night",
    "/jobs?q=absent",
    "/uploads",
)


def fill(folder: Path, count: int) -> None:
    """With two users' successful jobs, of which half have a target."""
    JobStore(path := folder / ".xpool" / DATABASE).close()
    rows = []
    for number in range(count):
        inputs = {"source": f"in/{number}.nc", "window": 2, "name": f"night-{number}"}
        inputs |= {"target": f"out/{number}.nc"} if number % 4 > 1 else {}
        when = (datetime.now(UTC) - timedelta(minutes=count - number)).isoformat()
        target = str(folder / inputs["target"]) if "target" in inputs else None
        spec, owner = json.dumps({"inputs": inputs}), ("bob", "ann")[number % 2]
        rows.append((uuid4().hex, spec, target, owner, when))
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            """INSERT INTO jobs (id, spec, target, owner, created, started, finished, updated,
                                 format, status, progress, message, warnings, kept_bytes)
               VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?5, ?5, 'netcdf', 'successful', 100, 'Done', '[]',
                       1000)""",
            rows,
        )
        database.execute("INSERT INTO targets SELECT target, owner, id FROM jobs WHERE target > ''")


def started(stack: ExitStack, count: int) -> tuple[httpx.Client, httpx.Client]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
    xr.Dataset({"field": (("y", "x"), np.ones((8, 8)))}).to_netcdf(folder / TINY["source"])
    fill(folder, count)
    token = add_user(folder / "users", "ann")
    flags = ("--users", "users", "--max-user-bytes", "1TiB", "--retention", "9999d")
    admin = stack.enter_context(service(folder, *flags))
    return as_user(admin, token), admin


def listing(route: str) -> Callable[[httpx.Client], float]:
    return lambda http: http.get(route).raise_for_status().elapsed.total_seconds()


def submitting(has_target: bool) -> Callable[[httpx.Client], float]:
    def seconds(http: httpx.Client) -> float:
        target = {"target": f"out/{uuid4().hex}.nc"} if has_target else {}
        start = time.perf_counter()
        job = submit(http, TINY | target | {"engine": "numpy"})
        taken = time.perf_counter() - start
        http.get(f"/jobs/{job}/events").raise_for_status()
        return taken

    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--count", type=int, default=21, help="of requests for each figure")
    given = parser.parse_args()
    with ExitStack() as stack:
        users, admins = zip(*(started(stack, one) for one in (FEW, given.jobs)), strict=True)
        rows = [(f"`GET {route}`", users, listing(route)) for route in LISTS]
        rows += [(f"`GET {one}` as admin", admins, listing(one)) for one in ("/jobs", "/metrics")]
        rows += [("Submit", users, submitting(False)), ("With a target", users, submitting(True))]
        print(f"| Request | {FEW} jobs, ms | {given.jobs:,} jobs | Ratio |\n|---|---|---|---|")
        for name, clients, seconds in rows:
            # In turns, so that the machine's other work slows both alike.
            pairs = [[seconds(http) for http in clients] for _ in range(given.count)]
            few, many = (1000 * statistics.median(one) for one in zip(*pairs, strict=True))
            print(f"| {name} | {few:.1f} | {many:.1f} | {many / few:.2f} |", flush=True)


if __name__ == "__main__":
    main()
