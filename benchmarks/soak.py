"""Two users' jobs of every kind, while the service, the scheduler and workers get SIGKILL.

It exits with a failure if any job is lost, wrong or run twice, or leaves staging behind.
"""

import argparse
import os
import random
import re
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx
from soak_jobs import KINDS, PREVIOUS, Step, digest, draw, write_sources
from soak_processes import Processes

from xpool.server.users import add_user

AT_ONCE = 6
DRAWS_OF_A_KIND = 3
LONGEST_WAIT_TO_KILL = 0.4
STUCK_SECONDS = 180
VICTIMS = ("service", "service", "scheduler", "worker 1", "worker 2")


class Soak:
    def __init__(self, data: Path) -> None:
        self.data, token = data, uuid4().hex
        self.tokens = {name: add_user(data / "users", name) for name in ("ann", "bob")}
        self.tokens["admin"] = token
        self.processes = Processes(data, token)
        self.http = httpx.Client(base_url=self.processes.url, timeout=60, trust_env=False)
        self.kills: Counter[str] = Counter()
        self.jobs: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()

    def torment(self, rng: random.Random, kills: int, done: threading.Event) -> None:
        """Each kill comes a random while after blocks have begun to finish again."""
        while self.kills.total() < kills:
            blocks = self._blocks()
            while (now := self._blocks()) <= blocks:
                self.processes.restart_ended()
                blocks = min(blocks, now)
                if done.wait(0.05):
                    return
            time.sleep(rng.uniform(0, LONGEST_WAIT_TO_KILL))
            self.processes.kill(victim := rng.choice(VICTIMS))
            self.kills[victim.split()[0]] += 1
            self.processes.restart_ended()
            if self.kills.total() % 100 == 0:
                print(f"{self.kills.total()} kills, {self.jobs.total()} jobs", flush=True)
        while not done.wait(0.05):
            self.processes.restart_ended()

    def ask(self, user: str, method: str, route: str, key: str = "none", **options: Any) -> Any:
        headers = {"Authorization": f"Bearer {self.tokens[user]}", "Idempotency-Key": key}
        for _ in range(10 * STUCK_SECONDS):
            with suppress(httpx.TransportError):
                answer = self.http.request(method, route, headers=headers, **options)
                assert answer.is_success, answer.text
                return answer
            time.sleep(0.1)
        raise TimeoutError("The service stays away.")

    def run(self, kind: str, steps: list[Step], user: str) -> Iterator[None]:
        """It yields while it waits."""
        folder, previous, unfinished = f"out/{uuid4().hex}", None, []
        for step in steps:
            while unfinished and PREVIOUS not in step.inputs.values():
                yield from self._watch(user, *unfinished.pop(0), steps)
            request = step.request(folder, previous)
            job = self.ask(user, "POST", "/jobs", uuid4().hex, json=request).json()
            self.jobs[kind] += 1
            previous = f"job:{job['jobID']}"
            kept = f".xpool/store/results/{job['jobID']}"
            unfinished.append(
                (job, step, self.data / (folder if "target" in step.inputs else kept))
            )
        for one in unfinished:
            yield from self._watch(user, *one, steps)

    def _watch(
        self, user: str, job: Any, step: Step, folder: Path, steps: list[Step]
    ) -> Iterator[None]:
        seen, deadline = set(), time.monotonic() + STUCK_SECONDS
        while job["status"] in ("accepted", "running") and time.monotonic() < deadline:
            # Whatever is at a result's name must be whole, long before its job says so.
            for name in step.digests:
                if (inode := _inode(path := folder / name)) and inode not in seen:
                    seen.add(inode)
                    is_whole = _read(path) in (one.digests.get(name, "") for one in steps)
                    self._check(is_whole or _inode(path) != inode, "half", job)
            yield
            job, before = self.ask(user, "GET", f"/jobs/{job['jobID']}").json(), job
            self._check(job["progress"] >= before["progress"], "went back", job)
        if self._check(job["status"] == "successful", "lost", job):
            found = {name: _read(folder / name) for name in step.digests}
            self._check(found == step.digests, "wrong", job)

    def _check(self, holds: bool, fault: str, job: Any) -> bool:
        if not holds:
            self.faults[fault] += 1
            print(fault, job, flush=True)
        return holds

    def _blocks(self) -> float:
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        try:
            text = self.http.get("/metrics", headers=headers).text
        except httpx.TransportError:
            return 0
        return float(re.search(r"^xpool_blocks_total (.*)", text, re.MULTILINE)[1])

    def check_what_is_left(self) -> None:
        text = self.ask("admin", "GET", "/metrics").text
        stored = sum(map(float, re.findall(r"^xpool_jobs\{.*\} (.*)", text, re.MULTILINE)))
        self.faults["twice"] = int(stored) - self.jobs.total()
        for _ in range(40):  # Housekeeping comes round every 30 s.
            if not (staging := [*self.data.rglob(".xpool-*"), *self.data.rglob(".removed-*")]):
                break
            time.sleep(1)
        print(*staging, sep="\n")
        self.faults["staging left"] = len(staging)


def _inode(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return None


def _read(path: Path) -> str | None:
    with suppress(Exception):
        return digest(path)
    return None


def soak(data: Path, seed: int, kills: int) -> bool:
    rng, done = random.Random(seed), threading.Event()
    os.chdir(data)
    write_sources(data)
    kinds = enumerate([*KINDS] * DRAWS_OF_A_KIND)
    cases = cycle([(kind, draw(rng, kind, data / f"expected/{n}")) for n, kind in kinds])
    test, begun = Soak(data), time.monotonic()
    with ExitStack() as stack:
        stack.callback(test.processes.stop)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(done.set)
        tormenting = pool.submit(test.torment, random.Random(seed), kills, done)
        running: list[Iterator[None]] = []
        while running or test.kills.total() < kills:
            if tormenting.done():
                tormenting.result()
            while len(running) < AT_ONCE and test.kills.total() < kills:
                running.append(test.run(*next(cases), rng.choice(["ann", "bob"])))
            running = [one for one in running if next(one, "ended") is None]
            time.sleep(0.2)
        seconds = time.monotonic() - begun
        test.check_what_is_left()
    print(f"Seed {seed}: {test.jobs.total()} jobs {dict(test.jobs)}")
    print(f"{test.kills.total()} kills {dict(test.kills)} in {seconds:.0f} s")
    faults = ("lost", "wrong", "half", "went back", "twice", "staging left")
    print(", ".join(f"{test.faults[one]} {one}" for one in faults))
    return not any(test.faults.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = Path(tempfile.mkdtemp(prefix="xpool-soak-")).resolve()
    if not soak(folder, given.seed, given.kills):
        sys.exit(f"The files and the log are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
