"""How long a tiny job takes behind long ones, and how two users' long jobs share the workers."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import xarray as xr
from polling import JOB, seconds_for_a_job, service, submit, write_source

from xpool.server.users import add_user

TINY = {"source": "tiny.nc", "window": 2}
# Half a minute of work, in the blocks that the planner chooses.
LONG = JOB | {"window": 15}


def as_user(admin: httpx.Client, token: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=admin.base_url, headers=headers, timeout=120, trust_env=False)


def time_tiny_jobs(name: str, http: httpx.Client, count: int) -> None:
    times = []
    for _ in range(count):
        time.sleep(random.random())
        times.append(seconds_for_a_job(http, TINY))
    print(f"| {name} | {statistics.median(times):.2f} | {max(times):.2f} |", flush=True)


def blocks_done(http: httpx.Client) -> int:
    messages = (job["message"] for job in http.get("/jobs?status=running").json()["jobs"])
    return sum(int(one.split()[0]) for one in messages if one.endswith("blocks done"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=8, help="of tiny jobs for each row")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_source(folder := Path(name))
        tiny = xr.Dataset({"field": (("y", "x"), np.ones((64, 64), "float32"))})
        tiny.to_netcdf(folder / TINY["source"])
        tokens = [add_user(folder / "users", one) for one in ("ann", "bob")]
        with service(folder, "--users", "users") as admin:
            ann, bob = (as_user(admin, token) for token in tokens)
            # Each worker compiles the kernels.
            for inputs in (TINY | {"chunks": {"y": 2}}, LONG | {"select": {"time": "0..1"}}):
                seconds_for_a_job(bob, inputs)
            print("| A tiny job | Median, s | Longest |\n|---|---|---|")
            time_tiny_jobs("alone", bob, given.count)
            for _ in range(6):
                submit(ann, LONG)
            time_tiny_jobs("behind six long jobs of another user", bob, given.count)
            time_tiny_jobs("behind six of its own user's", ann, given.count)
            one = bob.post("/plans", json={"inputs": LONG}).json()["blocks"]
            before = blocks_done(ann)
            seconds_for_a_job(bob, LONG)
            many = blocks_done(ann) - before
            print(f"\nWhile a user with one job got {one} blocks, a user with six got {many}.")
            assert not ann.get("/jobs?status=successful&source=source.zarr").json()["jobs"]


if __name__ == "__main__":
    main()
