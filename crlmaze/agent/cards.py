"""Which GPUs this process can really train on."""

__lazy_modules__ = ["torch"]

import os
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

import torch

# About what the smallest run needs, with CUDA's own libraries.
MIN_FREE_MB = 1500


class Card(NamedTuple):
    # As torch counts them, after CUDA_VISIBLE_DEVICES.
    number: int
    uuid: str
    free_mb: int
    has_bf16: bool


def usable_cards() -> Iterator[Card]:
    """Prints a line for each card that is passed over."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    is_hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not count and shutil.which("nvidia-smi") and not is_hidden_on_purpose:
        _pass_over("The GPU", f"torch {torch.__version__} finds none")
    for number in range(count):
        name = f"GPU {number} ({torch.cuda.get_device_name(number)})"
        if problem := missing_kernels(number):
            _pass_over(name, problem)
            continue
        try:
            free_mb = torch.cuda.mem_get_info(number)[0] // 2**20
        except RuntimeError as error:
            _pass_over(name, str(error).partition("\n")[0])
            continue
        if free_mb < MIN_FREE_MB:
            _pass_over(name, f"it is busy, with {free_mb} MB free")
            continue
        uuid = str(torch.cuda.get_device_properties(number).uuid)
        yield Card(number, uuid, free_mb, torch.cuda.get_device_capability(number) >= (8, 0))


def missing_kernels(number: int) -> str:
    """torch calls a card available even if it was built with no code for it."""
    major, minor = torch.cuda.get_device_capability(number)
    built = [arch.split("_") for arch in torch.cuda.get_arch_list() if "_" in arch]
    for kind, digits in built:
        version = divmod(int(digits.rstrip("af")), 10)
        # Machine code serves the later cards of its generation, and PTX all later cards.
        if version <= (major, minor) and (kind == "compute" or version[0] == major):
            return ""
    return (
        f"torch {torch.__version__} has no kernels for capability {major}.{minor}" if built else ""
    )


def _pass_over(name: str, reason: str) -> None:
    print(f"{name} is passed over: {reason}.", file=sys.stderr)
