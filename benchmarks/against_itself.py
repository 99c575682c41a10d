"""xpool away from its best cases: other shapes, windows, types and data, and a cold start."""

import operator
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from timing import LARGE, Case, best_times, random, row, table, times

import xpool_kernels as k

ODD = (4, 4, 1021, 1027)
PLANES = (1, 4, 1024, 1024)
START = """
import time, numpy, xpool_kernels
x = numpy.ones((4, 256, 256), "float32")
start = time.perf_counter()
xpool_kernels.{call}
print(time.perf_counter() - start)
"""


def neighbours() -> None:
    table("Geometry", "mean", "max", "Floor", "Slower over floor")
    geometries = [(3, 3, 0), (4, 4, 0), (5, 5, 0), (7, 7, 0), (10, 10, 0), (32, 32, 0), (4, 2, 1)]
    geometries += [(5, 2, 2), (7, 3, 3), (2, 1, 0), (5, 1, 2), (7, 1, 3), (8, 1, 4)]
    for geometry in [*geometries, (2, 2, 0, ODD), (3, 2, 1, ODD), (3, 1, 1, ODD)]:
        mean, largest = Case("mean", *geometry), Case("max", *geometry)
        x = random(mean.shape)
        ms = best_times(
            {"mean": mean.forward(x), "max": largest.forward(x), "floor": mean.floor(x)}
        )
        row(
            str(mean).removeprefix("mean "),
            *ms.values(),
            times(max(ms["mean"], ms["max"]) / ms["floor"]),
        )


def wide_windows() -> None:
    table("Stride 1, 1x4x1024x1024", "Window 15", "Window 101", "Ratio")
    x = random(PLANES)
    for name in ("mean", "sum", "max", "min", "mean, backward"):
        cases = [Case(name.split(",")[0], size, 1, size // 2, PLANES) for size in (15, 101)]
        sides = {str(c): c.backward(x, x) if "," in name else c.forward(x) for c in cases}
        narrow, wide = best_times(sides).values()
        row(name, narrow, wide, times(wide / narrow))

    sizes = (1, 15, 31, 101)
    table("One axis of the mean", *map(str, sizes))
    for name, axis in (("Height", 0), ("Width", 1)):
        windows = [(1, size) if axis else (size, 1) for size in sizes]
        sides = {str(w): partial(k.pool, x, window=w, stride=1, padding="same") for w in windows}
        row(name, *best_times(sides).values())


def missing_and_weights() -> None:
    table("Cost of", "30% NaN", "A weight per row", "float32 plane", "float64 plane")
    for case in (
        Case("mean", 2, 2, 0),
        Case("mean", 3, 2, 1),
        Case("mean", 3, 1, 1),
        Case("mean", 31, 1, 15, PLANES),
        Case("max", 2, 2, 0),
        Case("max", 31, 1, 15, PLANES),
    ):
        x = random(case.shape)
        holes = np.where(np.random.default_rng(0).random(x.shape) < 0.3, np.nan, x)
        sides = {"plain": case.forward(x), "holes": case.forward(holes)}
        plane = abs(random(x.shape[-2:], "float64"))
        if case.reduction == "mean":
            for number, weights in enumerate((plane[:, :1].copy(), plane.astype("float32"), plane)):
                sides[f"weights {number}"] = case.forward(x, weights=weights)
        plain, *others = best_times(sides).values()
        row(case, *[times(ms / plain) for ms in others], *[""] * (4 - len(others)))


def types() -> None:
    names = ("float64", "uint8", "uint16")
    table("Time per byte, over float32's", *names)
    for case in (
        Case(name, *one) for name in ("mean", "max") for one in ((2, 2, 0), (3, 2, 1), (3, 1, 1))
    ):
        arrays = {name: random(LARGE, name) for name in ("float32", *names)}
        sides = {name: case.forward(x) for name, x in arrays.items()}
        cost = {
            name: ms / (arrays[name].nbytes + sides[name]().nbytes)
            for name, ms in best_times(sides).items()
        }
        row(case, *(times(cost[name] / cost["float32"]) for name in names))


def scratch_and_threads() -> None:
    table("Case", "Scratch, in rows", "Backward scratch", "Two threads", "Two threads, floor")
    with ThreadPoolExecutor(2) as pool:
        for case in (Case("mean", 2, 2, 0), Case("max", 3, 1, 1), Case("mean", 31, 1, 15)):
            x, grad = random(case.shape), random(case.result_shape)
            cells = [
                round(_scratch(run) / x[0, 0, 0].nbytes)
                for run in (case.forward(x), case.backward(x, grad))
            ]
            for make in (case.forward, case.floor):
                jobs = [make(x), make(x.copy())]
                sides = {
                    "one": partial(_run_all, map, jobs),
                    "two": partial(_run_all, pool.map, jobs),
                }
                one, two = best_times(sides).values()
                cells.append(times(one / two))
            row(case, *cells)


def _run_all(mapper: Callable[..., Any], jobs: list[Callable[[], Any]]) -> list[Any]:
    return list(mapper(operator.call, jobs))


def start() -> None:
    table("First call in a new process, seconds", "Compiling", "Cached")
    for call in (
        "pool(x, window=2)",
        "pool(x, 'max', window=31, stride=1)",
        "pool_backward(x, x, window=3, stride=1, padding=1)",
        "pool_backward(x, x, 'std', window=101, stride=1, padding=50)",
    ):
        with tempfile.TemporaryDirectory() as cache:
            command, environment = (
                [sys.executable, "-c", START.format(call=call)],
                os.environ | {"NUMBA_CACHE_DIR": cache},
            )
            cold, *warm = (
                float(subprocess.check_output(command, env=environment)) for _ in range(4)
            )
        row(f"`{call}`", f"{cold:.2f}", f"{min(warm):.2f}")


def _scratch(run: Callable[[], np.ndarray]) -> int:
    run()
    tracemalloc.start()
    size = run().nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - size
