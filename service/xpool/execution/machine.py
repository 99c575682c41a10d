"""The cores and the memory that this process may use, also in a container."""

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
    quotas = [_numbers(group / "cpu.max") for group in _own_groups()]
    quotas.append(_numbers(*(_GROUPS / f"cpu/cpu.cfs_{name}_us" for name in ("quota", "period"))))
    return min([count or 1, *(ceil(one[0] / one[1]) for one in quotas if len(one) == 2)])


def memory() -> int:
    files = [group / f"memory.{name}" for group in _own_groups() for name in ("max", "high")]
    limits = _numbers(*files, _GROUPS / "memory/memory.limit_in_bytes")
    resident = resource.getrlimit(resource.RLIMIT_RSS)[1]
    return int(min(one for one in (psutil.virtual_memory().total, resident, *limits) if one > 0))


@cache
def reuse_freed_memory() -> None:
    """Dask has glibc return every freed buffer at once, which slows a job by a third."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASKS_THRESHOLD:
        set_option = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
        set_option(_M_TRIM_THRESHOLD, KEPT_BY_MALLOC)
        set_option(_M_MMAP_THRESHOLD, KEPT_BY_MALLOC // 2)


def _own_groups() -> list[Path]:
    """This process's control group and those above it. A container sees only its own."""
    own = Path()
    with suppress(OSError):
        own = Path(_MEMBERSHIP.read_text().strip().rpartition(":")[2].lstrip("/"))
    return [_GROUPS / one for one in (own, *own.parents)]


def _numbers(*files: Path) -> list[int]:
    """Where there is no limit, a file is absent, or has a word or -1."""
    words = []
    for file in files:
        with suppress(OSError):
            words += file.read_text().split()
    return [int(word) for word in words if word.isdigit()]
