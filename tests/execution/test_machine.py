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
}


def limits_under(folder, files, monkeypatch):
    for name, text in (files | {"own": "0::/a/b"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_GROUPS", folder)
    monkeypatch.setattr(machine, "_MEMBERSHIP", folder / "own")
    return machine.cores(), machine.memory()


@pytest.mark.parametrize("kind", LIMITS)
def test_a_control_group_limits_cores_and_memory(tmp_path, monkeypatch, kind):
    assert limits_under(tmp_path, LIMITS[kind], monkeypatch) == (1, 1000000)


def test_groups_without_a_limit(tmp_path, monkeypatch):
    unlimited = {"cpu.max": "max 100000", "memory.max": "max", "cpu/cpu.cfs_quota_us": "-1"}
    unlimited["cpu/cpu.cfs_period_us"] = "100000"
    without = limits_under(tmp_path / "none", {}, monkeypatch)
    assert limits_under(tmp_path, unlimited, monkeypatch) == without
