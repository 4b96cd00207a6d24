"""Tensors on disk: written whole or not at all, and read without running any code."""

import pickle
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import atomic
from crlmaze.runs.records import FORMAT_VERSION

MAX_GPUS = 64
UNREADABLE = (
    zipfile.BadZipFile,
    pickle.UnpicklingError,
    RuntimeError,
    ValueError,
    KeyError,
    EOFError,
    OSError,
)


def _save(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # torch hides a full disk behind an error of its own.
            raise error.__context__ or error from None


def save_plain(path: Path, content: dict[str, Any]) -> None:
    """Save what a strategy has made, and make sure that it can be loaded."""
    _save(path, content)
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(path):
        raise InputError(
            f"the strategy's state holds {unsafe[0]}, which a checkpoint cannot restore; "
            "allowed: tensors, numbers, strings, and lists and dicts of them"
        )


def save_weights(path: Path, network: nn.Module) -> None:
    _save(path, {name: tensor.cpu().clone() for name, tensor in network.state_dict().items()})


def load_weights(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except UNREADABLE:
        raise DamagedRunError(f"{path} does not hold plain weights") from None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    # A hash of all that must be equal for a run to carry on from this file.
    key: str
    every_seconds: float

    def save(self, state: dict[str, Any]) -> None:
        save_plain(self.path, {"format_version": FORMAT_VERSION, "key": self.key, "state": state})

    def load(self, device: torch.device) -> dict[str, Any] | None:
        """The saved state, unless there is none, it is damaged, or other settings made it."""
        if not self.path.exists():
            return None
        try:
            # torch writes a checksum for each tensor, but does not check it.
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile
            gpus = {f"cuda:{index}": str(device) for index in range(MAX_GPUS)}
            content = torch.load(self.path, map_location=gpus, weights_only=True)
            if content["key"] == self.key:
                return content["state"]
            problem = "was made under other settings, with other code or on another kind of device"
        except UNREADABLE:
            problem = "is damaged"
        print(f"{self.path} {problem}; starting afresh.", file=sys.stderr)
        return None
