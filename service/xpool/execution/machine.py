"""The cores and the memory that this process may use, also in a container or a Slurm job."""

import ctypes
import os
import resource
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path

import psutil

from xpool.planning.costs import KEPT_BY_MALLOC

_DASKS_THRESHOLD, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = "65536", -1, -3
_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [_numbers(group / "cpu.max") for group in _own_groups("")]
    for group in _own_groups("cpu"):
        quotas.append(_numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"))
    shares = (ceil(one[0] / one[1]) for one in quotas if len(one) == 2)
    return min(filter(None, [count or 1, _slurm_cores(), *shares]))


def memory() -> int:
    files = [group / f"memory.{name}" for group in _own_groups("") for name in ("max", "high")]
    files += [group / "memory.limit_in_bytes" for group in _own_groups("memory")]
    resident = resource.getrlimit(resource.RLIMIT_RSS)[1]
    # Not every site has control groups hold a job to its allocation.
    allocated = (_slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores()) * 2**20
    limits = psutil.virtual_memory().total, resident, allocated, *_numbers(*files)
    return int(min(one for one in limits if one > 0))


@cache
def reuse_freed_memory() -> None:
    """Dask has glibc return every freed buffer at once, which slows a job by a third."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASKS_THRESHOLD:
        set_option = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
        set_option(_M_TRIM_THRESHOLD, KEPT_BY_MALLOC)
        set_option(_M_MMAP_THRESHOLD, KEPT_BY_MALLOC // 2)


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _slurm(name: str) -> int:
    """0 where Slurm sets no limit."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _own_groups(controller: str) -> list[Path]:
    """This process's control group and those above it. Only version 1 has controllers' own."""
    own = Path()
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    return [_GROUPS / controller / one for one in (own, *own.parents)]


def _numbers(*files: Path) -> list[int]:
    """Where there is no limit, a file is absent, or has a word or -1."""
    words = []
    for file in files:
        with suppress(OSError):
            words += file.read_text().split()
    return [int(word) for word in words if word.isdigit()]
