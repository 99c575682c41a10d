"""The kernels' disk cache is safe to fill from several processes at once."""

import json
import os
import resource
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

import xpool_kernels

# Pools each type that it is given. The variants differ in nothing but that type.
WORKER = """
import json, sys
import numpy as np
from xpool_kernels import pool

print("ready", flush=True)
sys.stdin.read()
results = [
    pool(np.arange(8, dtype=dtype).reshape(2, 4), "sum", window=2).tolist()
    for dtype in sys.argv[1:]
]
print(json.dumps({"results": results, "compiled": "numba" in sys.modules}))
"""
SUMS = [[10, 18]]


def run_together(cache, *type_lists):
    """Start a worker for each list, and let them all go once each has finished importing."""
    with ExitStack() as stack:
        workers = []
        for types in type_lists:
            worker = subprocess.Popen(
                [sys.executable, "-c", WORKER, *types],
                env={**os.environ, "NUMBA_CACHE_DIR": str(cache)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        for worker in workers:
            assert worker.stdout.readline() == "ready\n"
        for worker in workers:
            worker.stdin.close()
        return [json.loads(worker.stdout.read()) for worker in workers]


@pytest.mark.slow
def test_processes_share_an_empty_cache_and_a_later_one_compiles_nothing(tmp_path):
    reports = run_together(tmp_path, ["float64"], ["float64"], ["uint8"])
    assert [report["results"] for report in reports] == [[SUMS]] * 3
    assert reports[0]["compiled"] or reports[1]["compiled"]
    assert reports[2]["compiled"]
    assert len(list(tmp_path.glob("xpool/*"))) == 2

    [later] = run_together(tmp_path, ["uint8", "float64"])
    assert later == {"results": [SUMS, SUMS], "compiled": False}


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(xpool_kernels.__path__[0], tmp_path / "xpool_kernels", ignore=ignored)
    # A file in a folder's place stops even root, which permissions would not.
    blocked = package / "numba_engine/simd/__pycache__"
    blocked.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    command, environment = [sys.executable, "-c", WORKER, "float64"], os.environ | places
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, input=b"")
    assert json.loads(output.splitlines()[-1]) == {"results": [SUMS], "compiled": True}
    assert not list(tmp_path.rglob("reduce_windows_*"))


def zeros_in_the_middle(data):
    return data[:500] + bytes(500) + data[1000:]


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda data: b"", zeros_in_the_middle])
def test_a_damaged_cache_is_filled_again(tmp_path, damage):
    run_together(tmp_path, ["float64"])
    [file] = tmp_path.glob("xpool/*")
    file.write_bytes(damage(file.read_bytes()))
    assert run_together(tmp_path, ["float64"]) == [{"results": [SUMS], "compiled": True}]
    assert run_together(tmp_path, ["float64"]) == [{"results": [SUMS], "compiled": False}]


def test_kernels_run_where_the_cache_has_no_room(tmp_path):
    output = subprocess.check_output(
        [sys.executable, "-c", WORKER, "float64"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        input=b"",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert json.loads(output.splitlines()[-1]) == {"results": [SUMS], "compiled": True}
    assert not list(tmp_path.glob("xpool/*"))
