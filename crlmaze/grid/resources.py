"""What a job asks of a machine or a scheduler. docs/performance.md has the measurements."""

import os
import shutil
import subprocess
from typing import NamedTuple

from crlmaze.config.settings import Training

# Beyond this, more threads gain little.
MAX_THREADS = 4
# How far a job's request for memory is above its use, when many share one machine's libraries.
MEMORY_HEADROOM = 1.3
# Half the rate of a core without bf16, since a job that overruns its limit is killed.
SLOW_STEPS_PER_SECOND = 120


def _kept_frames(settings: Training, training: bool) -> int:
    return settings.instances * settings.rollout_steps if training else 0


def memory_mb(settings: Training, training: bool) -> int:
    """Enough for fp32, or for CUDA's libraries."""
    return round(1500 + 12 * settings.instances + 1.2 * _kept_frames(settings, training))


def gpu_memory_mb(settings: Training, training: bool, has_bf16: bool) -> int:
    halved = settings.precision == "bf16" or (settings.precision == "auto" and has_bf16)
    return round(1000 + (2.5 if halved else 5) * _kept_frames(settings, training))


def runtime_minutes(steps: int) -> int:
    return 5 + steps // (60 * SLOW_STEPS_PER_SECOND)


class Gpu(NamedTuple):
    free_mb: int
    has_bf16: bool


def visible_gpus() -> list[Gpu]:
    """The NVIDIA GPUs that this process may use. Asks without loading torch."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    query = ["--query-gpu=index,uuid,memory.free,compute_cap", "--format=csv,noheader,nounits"]
    lines = subprocess.run([program, *query], capture_output=True, text=True).stdout.splitlines()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [
        Gpu(int(fields[2]), float(fields[3]) >= 8)
        for fields in (line.split(", ") for line in lines)
        if len(fields) == 4 and fields[2].isdigit()
        if visible is None or set(fields[:2]) & set(visible.split(","))
    ]
