"""The memory and processors that a container or a scheduler leaves to this process."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_mb() -> int:
    limits = [psutil.virtual_memory().total / 2**20]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += (values[0] / 2**20 for values in _cgroup_values("memory", name))
    # Slurm sets these even where it does not enforce them. 0 stands for the whole node.
    per_cpu = _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE")
    return int(min(filter(None, [*limits, per_cpu, _variable("SLURM_MEM_PER_NODE")])))


def cores() -> int | None:
    """None if only the machine's size limits them."""
    limits = [quota / period for quota, period in _cgroup_values("cpu", "cpu.max")]
    for folder in _cgroup_folders("cpu"):
        if quota := _numbers(folder / "cpu.cfs_quota_us"):
            limits.append(quota[0] / _numbers(folder / "cpu.cfs_period_us")[0])
    if allotted := _variable("SLURM_CPUS_ON_NODE"):
        limits.append(allotted)
    if (
        hasattr(os, "sched_getaffinity")
        and len(allowed := os.sched_getaffinity(0)) != os.cpu_count()
    ):
        limits.append(len(allowed))
    return math.ceil(min(limits)) if limits else None


def _variable(name: str) -> int:
    return int(value) if (value := os.environ.get(name, "")).isdecimal() else 0


def _cgroup_values(controller: str, name: str) -> Iterator[list[int]]:
    return filter(None, (_numbers(folder / name) for folder in _cgroup_folders(controller)))


def _numbers(path: Path) -> list[int]:
    """Empty if the file is absent, or says that there is no limit."""
    words = path.read_text().split() if path.is_file() else []
    return [int(word) for word in words] if all(map(str.isdecimal, words)) else []


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's group and all above it, each of which may set a limit."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        # Version 2 of cgroups names no controllers, and version 1 has a folder for each.
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            yield from (CGROUPS / controllers / each for each in (path, *path.parents))
