"""Tensors on disk: written whole or not at all, and read without running any code."""

import pickle
import sys
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from crlmaze.errors import DamagedRunError, InputError, NewerFormatError
from crlmaze.files import atomic, checksum, digest
from crlmaze.runs import format1
from crlmaze.runs.records import FORMAT_VERSION, Identity, RunRecord, extra_file, weights_file
from crlmaze.strategies.base import Labelled, Strategy
from crlmaze.strategies.switching import Switching, networks_and_cues

MAX_GPUS = 64
UNREADABLE = (
    zipfile.BadZipFile,
    pickle.UnpicklingError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    OSError,
)


def save_plain(path: Path, content: dict[str, Any]) -> None:
    """Leaves the earlier file as it is, unless the new one is whole and can be loaded."""
    with atomic(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # torch hides a full disk behind an error of its own.
            raise error.__context__ or error from None
        file.flush()
        if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(file.name):
            raise InputError(
                f"the state to save holds {unsafe[0]}, which a checkpoint cannot restore; "
                "allowed: tensors, numbers, strings, and lists and dicts of them"
            )


def load_weights(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except UNREADABLE:
        raise DamagedRunError(f"{path} does not hold plain weights") from None


class Snapshot(NamedTuple):
    """All that testing needs of an agent."""

    weights: dict[str, Tensor]
    # What a strategy with a test policy of its own needs besides.
    extra: dict[str, Any]

    @classmethod
    def of(cls, strategy: Strategy) -> Self:
        extra = networks_and_cues(strategy) if isinstance(strategy, Switching) else {}
        if isinstance(strategy, Labelled):
            extra["memory"] = strategy.state.get("memory")
        weights = strategy.learner.tested_network()
        return cls({name: tensor.cpu().clone() for name, tensor in weights.items()}, extra)

    def save(self, folder: Path, map: int) -> dict[str, str]:
        """Returns the files' checksums."""
        files = {weights_file(map): self.weights}
        files |= {extra_file(map): self.extra} if self.extra else {}
        for name, content in files.items():
            save_plain(folder / name, content)
        return {name: checksum(folder / name) for name in files}

    @classmethod
    def load(cls, folder: Path, run: RunRecord, map: int) -> Self:
        def load(name: str) -> dict[str, Any]:
            try:
                return load_weights(run.verify(folder, name)) if name in run.files else {}
            except DamagedRunError as error:
                # Out of the way, so that the workflow sees that the weights are gone.
                with suppress(FileNotFoundError):
                    (folder / name).replace(folder / f"{name}.damaged")
                raise DamagedRunError(f"{error}; train this run again") from None

        return cls(load(weights_file(map)), load(extra_file(map)))


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: Identity
    seed: int

    def save(self, state: dict[str, Any]) -> None:
        content = {"format_version": FORMAT_VERSION, "key": self._key, "state": state}
        save_plain(self.path, content)

    def device(self) -> str | None:
        """The kind of device, if the file is this run's checkpoint in format 1."""
        with suppress(*UNREADABLE):
            content = torch.load(self.path, map_location="meta", weights_only=True)
            return format1.checkpoint_keys(self.identity.aliases, self.seed)[content["key"]]
        return None

    def load(self, device: torch.device) -> dict[str, Any] | None:
        """The saved state, unless there is none, it is damaged, or another run made it."""
        if not self.path.exists():
            return None
        try:
            # torch writes a checksum for each tensor, but does not check it.
            with zipfile.ZipFile(self.path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile
            gpus = {f"cuda:{index}": str(device) for index in range(MAX_GPUS)}
            content = torch.load(self.path, map_location=gpus, weights_only=True)
            if content["format_version"] > FORMAT_VERSION:
                raise NewerFormatError(f"{self.path} was written by a newer CRLMaze; upgrade")
            if content["key"] == self._key:
                return content["state"]
            if content["key"] in format1.checkpoint_keys(self.identity.aliases, self.seed):
                return format1.migrate_checkpoint(content["state"])
            problem = "was made under other settings or with other code"
        except UNREADABLE:
            problem = "is damaged"
        print(f"{self.path} {problem}; starting afresh.", file=sys.stderr)
        return None

    @property
    def _key(self) -> str:
        return digest(self.identity.stamp.model_dump(), self.seed)
