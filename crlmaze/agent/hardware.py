"""Choosing the device and the precision."""

import platform
from dataclasses import dataclass
from pathlib import Path

import torch
from llvmlite.binding import get_host_cpu_features

from crlmaze.agent.cards import missing_kernels, usable_cards
from crlmaze.envs.cores import keep_freed_memory
from crlmaze.errors import InputError

DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    threads: int
    # Whether the trunk runs on `fast/tiled_layers.py` rather than on torch's operations.
    tiled_layers: bool = False

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def description(self) -> str:
        if self.device.type == "cuda":
            return f"cuda: {torch.cuda.get_device_name(self.device)}"
        info = Path("/proc/cpuinfo")
        lines = info.read_text().splitlines() if info.exists() else []
        names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
        return f"cpu: {names[0] if names else platform.machine()}"


def choose_hardware(device: str = "auto", precision: str = "auto", threads: int = 1) -> Hardware:
    """Also tunes the process: call it only where CRLMaze is the program."""
    if device == "auto":
        device = next((f"cuda:{card.number}" for card in usable_cards()), "cpu")
    chosen, features = torch.device(device), get_host_cpu_features()
    if chosen.type == "cuda":
        if (chosen.index or 0) >= (found := torch.cuda.device_count()):
            raise InputError(
                f"device: {device} was asked for, but torch finds {found} CUDA devices"
            )
        if problem := missing_kernels(chosen.index or 0):
            raise InputError(f"device: {device} was asked for, but {problem}")
        has_bf16 = torch.cuda.get_device_capability(chosen) >= (8, 0)
    else:
        has_bf16 = features.get("avx512bf16", False)
    if precision == "auto":
        precision = "bf16" if has_bf16 else "fp32"
    # Work is split by `Workers`. torch's own threads would make sums depend on their number.
    torch.set_num_threads(1)
    # fp32 means fp32, on a GPU too.
    torch.backends.cudnn.allow_tf32 = False
    keep_freed_memory()
    if precision == "bf16":
        # torch's kernels use a matrix unit (AMX) where there is one. Ours would leave it idle.
        suited = has_bf16 and not features.get("amx-bf16")
    else:
        suited = features.get("avx2", False) and features.get("fma", False)
    return Hardware(chosen, precision, threads, chosen.type == "cpu" and suited)
