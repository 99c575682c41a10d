"""How jobs grow with their data and their workers, and what a task and a job cost at least."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from math import inf
from pathlib import Path
from statistics import median

import psutil
from job_data import PLANES, write_empty, write_repeated, write_zarr
from job_speed import OVERLAP, median_times, only_read
from rig import Rig, embedded_rig, peak_mib, rig
from timing import row, table, times

JOB = {"target": "out/a.zarr", "window": 2}


def data_size(data: Path) -> None:
    table("Source", "Seconds", "API, MiB", "Scheduler, MiB", "Worker, MiB")
    small = write_zarr(data / "2048.zarr", PLANES)
    large = write_repeated(data / "tenfold.zarr", data / small, 10)
    figures = []
    for label, name in {"1 GiB": small, "10 GiB": large}.items():
        with rig(data) as on:
            seconds = median_times(data, {"job": partial(on.run, source=name, **JOB)})["job"]
            peaks = [peak_mib(on.api), peak_mib(on.scheduler), max(map(peak_mib, on.workers()))]
        figures.append([seconds, *peaks])
        row(label, f"{seconds:.2f}", *peaks)
    row("Ratio", *(times(more / less) for less, more in zip(*figures, strict=True)))


def one_plane(data: Path) -> None:
    table(
        "25000x25000, 3x3 mean at stride 2",
        "Blocks",
        "Seconds",
        "Read, planned",
        "Read, measured",
        "Block, MiB",
        "Worker, MiB",
        "Restarts",
        "Spilled",
    )
    name = write_zarr(data / "plane.zarr", (1, 1, 1024, 1024), (1, 1, 25000, 25000))
    shutil.rmtree(data / "out", ignore_errors=True)
    passes = {
        "pool": {"target": "out/a.zarr"},
        "backward": {"grad": "out/a.zarr", "target": "out/b.zarr"},
    }
    with rig(data, memory_limit="1GiB") as on:
        workers = on.workers()
        for process, paths in passes.items():
            inputs = {"source": name, **paths, **OVERLAP, "padding": 1}
            plan = on.post("/plans", process, **inputs)
            stores = [name, *([paths["grad"]] if "grad" in paths else [])]
            stored = sum(
                one.stat().st_size for s in stores for one in (data / s).rglob("*") if one.is_file()
            )
            before, start = bytes_read(workers), time.perf_counter()
            on.run(process, **inputs)
            seconds, read = time.perf_counter() - start, bytes_read(workers) - before
            spilled = on.dask.run(lambda dask_worker: dask_worker.data.spilled_total.disk)
            row(
                process,
                plan["blocks"],
                seconds,
                times(plan["read_ratio"]),
                times(read / stored),
                plan["variables"]["a"]["memory_per_block"] // 2**20,
                max(map(peak_mib, workers)),
                len(set(on.workers()) - set(workers)),
                sum(spilled.values()),
            )


def workers(data: Path) -> None:
    table("Side", "One worker", "Two workers", "Ratio")
    name = write_zarr(data / "2048.zarr", PLANES)
    with embedded_rig(data, 1) as one, embedded_rig(data, 2) as two:

        def alone(on: Rig, side: Callable[[Rig], None]) -> None:
            with (two if on is one else one).suspended():
                side(on)

        sides = {
            "Only reading": partial(only_read, store=data / name),
            "xpool": partial(Rig.run, source=name, **JOB),
        }
        turns = {
            (label, on is one): partial(alone, on, side)
            for label, side in sides.items()
            for on in (one, two)
        }
        found = median_times(data, turns, rounds=9)
        tenfold = partial(
            Rig.run, source=write_repeated(data / "tenfold.zarr", data / name, 10), **JOB
        )
        turns = {("xpool, 10 GiB", on is one): partial(alone, on, tenfold) for on in (one, two)}
        found |= median_times(data, turns, rounds=2, patience=inf)
    for label in dict(found.keys()):
        slow, fast = found[label, True], found[label, False]
        row(label, f"{slow:.2f}", f"{fast:.2f}", times(slow / fast))


def overheads(data: Path) -> None:
    table("Request", "Seconds")
    tiny = write_zarr(data / "tiny.zarr", (1, 1, 64, 64), (1, 1, 64, 64))
    huge = {
        "600,000 planes of 2048x2048": ((150_000, 4, 2048, 2048), (1, 1, 256, 256)),
        "one plane": ((1, 1, 1_600_000, 1_600_000), (1, 1, 1024, 1024)),
        "chunked along time": ((100_000, 1, 5000, 5000), (100_000, 1, 10, 10)),
        "a billion 28x28 images": ((1_100_000_000, 3, 28, 28), (1, 3, 28, 28)),
    }
    with rig(data) as on:
        job = partial(on.run, source=tiny, window=2)
        row("A 64x64 job, from POST to successful", f"{median(_timed(job) for _ in range(21)):.3f}")
        for label, (shape, chunks) in huge.items():
            name = write_empty(data / "huge.zarr", shape, chunks)
            seconds = _timed(partial(on.post, "/plans", source=name, padding=1, **OVERLAP))
            row(f"Planning 10 TB: {label}", f"{seconds:.3f}")
        _cost_per_task(data, on)


def _cost_per_task(data: Path, on: Rig) -> None:
    table("CPU time", "API", "Scheduler", "Workers")
    many = write_zarr(data / "many.zarr", (100, 1, 8, 8), (2000, 1, 8, 8))
    large = write_zarr(data / "2048.zarr", PLANES)
    groups = [[on.api], [on.scheduler], on.workers()]
    cases = [("ms per task, of 2000 tiny ones", many, 1000 / 2000), ("Seconds per GiB", large, 1)]
    for label, name, scale in cases:
        on.run(source=name, window=2)
        before = [_cpu_seconds(group) for group in groups]
        on.run(source=name, window=2, chunks={"batch": 1, "channel": 1})
        used = (_cpu_seconds(group) - then for group, then in zip(groups, before, strict=True))
        row(label, *(f"{scale * seconds:.2f}" for seconds in used))


def _timed(action: partial) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def bytes_read(processes: list[psutil.Process]) -> int:
    return sum(one.io_counters().read_chars for one in processes)


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(one.cpu_times()[:2]) for one in processes)
