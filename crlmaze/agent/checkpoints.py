"""Tensors on disk: written whole or not at all, and read without running any code."""

import pickle
import sys
import zipfile
from pathlib import Path
from typing import Any

import torch

from crlmaze.errors import InputError
from crlmaze.files import atomic
from crlmaze.records import FORMAT_VERSION

CHECKPOINT_SECONDS = 45
MAX_GPUS = 64


def save(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # torch hides a full disk behind an error of its own.
            raise error.__context__ or error from None


def load(path: Path) -> dict[str, Any]:
    return torch.load(path, map_location="cpu", weights_only=True)


def save_checkpoint(path: Path, key: str, state: dict[str, Any]) -> None:
    save(path, {"format_version": FORMAT_VERSION, "key": key, "state": state})
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(path):
        raise InputError(
            f"the strategy's state holds {unsafe[0]}, which a checkpoint cannot restore; "
            "allowed: tensors, numbers, strings, and lists and dicts of them"
        )


def load_checkpoint(path: Path, key: str, device: torch.device) -> dict[str, Any] | None:
    """The saved state, unless there is none, it is damaged, or other settings made it."""
    if not path.exists():
        return None
    try:
        # torch writes a checksum for each tensor, but does not check it.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
        gpus = {f"cuda:{index}": str(device) for index in range(MAX_GPUS)}
        content = torch.load(path, map_location=gpus, weights_only=True)
        if content["key"] == key:
            return content["state"]
        problem = "was made under other settings"
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        RuntimeError,
        ValueError,
        KeyError,
        EOFError,
    ):
        problem = "is damaged"
    print(f"{path} {problem}; starting afresh.", file=sys.stderr)
    return None
