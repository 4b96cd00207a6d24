"""What a job asks of a machine or a scheduler. docs/performance.md has the measurements."""

import os
import shutil
import subprocess

from crlmaze.settings import Training

# Beyond this, more threads gain little.
MAX_THREADS = 4
# Half the rate of a core without bf16, since a job that overruns its limit is killed.
SLOW_STEPS_PER_SECOND = 120


def memory_mb(settings: Training, training: bool) -> int:
    """Enough for fp32, or for CUDA's libraries."""
    kept_frames = settings.instances * settings.rollout_steps if training else 0
    return round(1500 + 12 * settings.instances + 1.2 * kept_frames)


def gpu_memory_mb(settings: Training) -> int:
    return round(1000 + 0.8 * settings.instances * settings.rollout_steps)


def runtime_minutes(steps: int) -> int:
    return 5 + steps // (60 * SLOW_STEPS_PER_SECOND)


def free_gpu_memory_mb() -> list[int]:
    """For each NVIDIA GPU that this process may use. Asks without loading torch."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    query = [program, "--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    gpus = [
        fields for line in lines if len(fields := line.split(", ")) == 3 and fields[2].isdigit()
    ]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [
        int(free)
        for *names, free in gpus
        if visible is None or set(names) & set(visible.split(","))
    ]
