"""The files of one run's folder, as docs/results.md describes them."""

import csv
import io
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field

from crlmaze.errors import DamagedRunError, NewerFormatError
from crlmaze.files import checksum, digest, write_atomic

FORMAT_VERSION = 1

LOG = "log.csv"
MATRIX = "matrix.csv"
EPISODES = "episodes.csv"
CHECKPOINT = "checkpoint.pt"
PROGRESS = "progress.json"
PARTIAL_EVALUATION = "evaluation-so-far.json"
MATRIX_COLUMNS = ["trained_through", "tested_on", "mean_return"]

# Episode returns by (trained_through, tested_on), maps counted from 1.
Returns = Mapping[tuple[int, int], Sequence[float]]


def run_folder(root: Path, scenario: str, strategy: str, seed: int | str) -> Path:
    return root / scenario / strategy / f"seed{seed}"


def weights_file(trained_through: int) -> str:
    return f"weights/map{trained_through}.pt"


def kept_file(trained_through: int) -> str:
    """What a `Switching` strategy is tested with."""
    return f"weights/map{trained_through}-kept.pt"


class Stamp(BaseModel, frozen=True):
    """Hashes of what decides a result, apart from the seed."""

    settings: str
    code: str


class Record(BaseModel):
    """Written last and holding the checksums of a stage's files, so it vouches for them."""

    FILE: ClassVar[str]

    format_version: int = FORMAT_VERSION
    stamp: Stamp
    versions: dict[str, str]
    device: str
    precision: str
    steps: int
    seconds: dict[str, float]
    finished: datetime = Field(default_factory=lambda: datetime.now(UTC))
    files: dict[str, str]

    def write(self, folder: Path) -> None:
        content = self.model_dump(mode="json")
        sealed = {**content, "checksum": digest(content)}
        write_atomic(folder / self.FILE, json.dumps(sealed, indent=1) + "\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The record, once it and its tables are known to be whole. Weights may be absent."""
        path = folder / cls.FILE
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise NewerFormatError(f"{path} was written by a newer CRLMaze; upgrade to read it")
            if content.pop("checksum") != digest(content):
                raise ValueError("wrong checksum")
            record = cls.model_validate(content)
        except FileNotFoundError:
            raise DamagedRunError(f"{path} is missing") from None
        except (ValueError, KeyError, TypeError):
            raise DamagedRunError(f"{path} is damaged") from None
        for name in record.files:
            if name.endswith(".csv"):
                record.verify(folder, name)
        return record

    def verify(self, folder: Path, name: str) -> Path:
        path = folder / name
        if not path.is_file():
            raise DamagedRunError(f"{path} is missing")
        if checksum(path) != self.files[name]:
            raise DamagedRunError(f"{path} is damaged: it differs from its checksum")
        return path


class RunRecord(Record):
    FILE = "run.json"

    scenario: str
    strategy: str
    seed: int
    reduced: bool
    kind: str
    joint: bool
    trained_maps: int
    training: dict[str, Any]
    options: dict[str, Any]
    map_digests: list[str]
    iwad_sha256: str
    wad_sha256: str

    @property
    def identity(self) -> str:
        """Tells one training from another, even under equal settings."""
        return digest(self.stamp.model_dump(), self.seed, self.files)


class EvaluationRecord(Record):
    FILE = "evaluation.json"

    run_identity: str
    settings: dict[str, Any]


# What each stage adds to a run, weights apart. The record that vouches for the rest comes last.
TRAINED = (LOG, RunRecord.FILE)
EVALUATED = (EPISODES, MATRIX, EvaluationRecord.FILE)


def read_run(folder: Path) -> tuple[RunRecord, EvaluationRecord]:
    """Both records of an evaluated run, or a DamagedRunError that names the file at fault."""
    run, evaluation = RunRecord.read(folder), EvaluationRecord.read(folder)
    if evaluation.run_identity != run.identity:
        raise DamagedRunError(f"{folder / MATRIX} belongs to an earlier training")
    return run, evaluation


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Write a CSV file and return its checksum."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    write_atomic(path, text.getvalue())
    return checksum(path)


def matrix_rows(returns: Returns) -> list[tuple[int, int, float]]:
    return [(*cell, round(statistics.fmean(returns[cell]), 2)) for cell in sorted(returns)]


def write_returns(folder: Path, returns: Returns) -> dict[str, str]:
    """Write every test episode and the matrix of their means; return the files' checksums."""
    episodes = (
        (*cell, episode, round(value, 2))
        for cell in sorted(returns)
        for episode, value in enumerate(returns[cell], 1)
    )
    columns = [*MATRIX_COLUMNS[:2], "episode", "return"]
    return {
        EPISODES: write_table(folder / EPISODES, columns, episodes),
        MATRIX: write_table(folder / MATRIX, MATRIX_COLUMNS, matrix_rows(returns)),
    }
