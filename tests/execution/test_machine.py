"""The limits of a container, or of a batch system's control group."""

import pytest

from xpool.execution import machine

LIMITS = {
    "version 2": {"memory.max": "1000000", "cpu.max": "50000 100000"},
    "nested": {"a/memory.high": "1000000", "a/b/memory.max": "max", "a/b/cpu.max": "9 10"},
    "version 1": {
        "memory/memory.limit_in_bytes": "1000000",
        "cpu/cpu.cfs_quota_us": "100000",
        "cpu/cpu.cfs_period_us": "100000",
    },
    "version 1, as Slurm nests it": {
        "own": "7:memory:/slurm/uid_7/job_12/step_0\n4:cpu,cpuacct:/slurm/uid_7/job_12",
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/slurm/uid_7/job_12/memory.limit_in_bytes": "1000000",
        "cpu/slurm/uid_7/job_12/cpu.cfs_quota_us": "100000",
        "cpu/slurm/uid_7/job_12/cpu.cfs_period_us": "100000",
    },
}


def limits_under(folder, files, monkeypatch):
    for name, text in ({"own": "0::/a/b"} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_GROUPS", folder)
    monkeypatch.setattr(machine, "_MEMBERSHIP", folder / "own")
    return machine.cores(), machine.memory()


@pytest.mark.parametrize("kind", LIMITS)
def test_a_control_group_limits_cores_and_memory(tmp_path, monkeypatch, kind):
    assert limits_under(tmp_path, LIMITS[kind], monkeypatch) == (1, 1000000)


@pytest.mark.parametrize(
    "variables",
    [
        {"CPUS_PER_TASK": "1", "CPUS_ON_NODE": "64", "MEM_PER_NODE": "700"},
        {"CPUS_ON_NODE": "1", "MEM_PER_CPU": "700"},
        {"CPUS_PER_TASK": "1", "MEM_PER_NODE": "0", "MEM_PER_CPU": "700"},
    ],
)
def test_a_slurm_allocation_without_control_groups(tmp_path, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert limits_under(tmp_path, {}, monkeypatch) == (1, 700 * 2**20)


def test_groups_without_a_limit(tmp_path, monkeypatch):
    unlimited = {"cpu.max": "max 100000", "memory.max": "max", "cpu/cpu.cfs_quota_us": "-1"}
    unlimited["cpu/cpu.cfs_period_us"] = "100000"
    without = limits_under(tmp_path / "none", {}, monkeypatch)
    assert limits_under(tmp_path, unlimited, monkeypatch) == without
