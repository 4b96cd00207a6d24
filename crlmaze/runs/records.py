"""The files of one run's folder, as docs/results.md describes them."""

import csv
import io
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, Field

from crlmaze.config.parts import NETWORKS, STRATEGIES
from crlmaze.config.settings import EXTERNAL, Job, Training
from crlmaze.errors import DamagedRunError, InputError, NewerFormatError
from crlmaze.files import checksum, digest, write_atomic
from crlmaze.runs.format1 import Aliases, aliases_of_stamp

FORMAT_VERSION = 2

LOG = "log.csv"
MATRIX = "matrix.csv"
EPISODES = "episodes.csv"
CHECKPOINT = "checkpoint.pt"
PROGRESS = "progress.json"
# The ending tells our TensorBoard files from any of the user's.
EVENTS = "events.out.tfevents.{}.crlmaze"
PARTIAL_EVALUATION = "evaluation-so-far.json"
MATRIX_COLUMNS = ["trained_through", "tested_on", "mean_return"]

# Episode returns by (trained_through, tested_on), maps counted from 1.
Returns = Mapping[tuple[int, int], Sequence[float]]


class Run(NamedTuple):
    scenario: str
    strategy: str
    seed: int

    def __str__(self) -> str:
        return f"{self.scenario}/{self.strategy}/seed{self.seed}"


def run_folder(root: Path, scenario: str, strategy: str, seed: int | str) -> Path:
    return root / scenario / strategy / f"seed{seed}"


def weights_file(trained_through: int) -> str:
    return f"weights/map{trained_through}.pt"


def extra_file(trained_through: int) -> str:
    """What a strategy with a test policy of its own needs for that."""
    return f"weights/map{trained_through}-kept.pt"


class Stamp(BaseModel, frozen=True):
    """Hashes of what decides a result, apart from the seed."""

    settings: str
    code: str


class Identity(NamedTuple):
    stamp: Stamp
    # How format 1 would have stamped the same thing, if it could have made it.
    aliases: Aliases | None
    is_format1: bool = False

    def matches(self, other: "Identity") -> bool:
        if not (self.is_format1 or other.is_format1):
            return self.stamp == other.stamp
        return bool(self.aliases and other.aliases and self.aliases.meet(other.aliases))


class Record(BaseModel):
    """Written last and holding the checksums of a stage's files, so it vouches for them."""

    FILE: ClassVar[str]

    format_version: int = FORMAT_VERSION
    stamp: Stamp
    format1: Aliases | None = None
    versions: dict[str, str]
    device: str
    precision: str
    steps: int
    seconds: dict[str, float]
    finished: datetime = Field(default_factory=lambda: datetime.now(UTC))
    files: dict[str, str]

    @property
    def identity(self) -> Identity:
        if self.format_version == 1:
            return Identity(
                self.stamp, aliases_of_stamp(self.stamp.settings, self.stamp.code), True
            )
        return Identity(self.stamp, self.format1)

    @property
    def time(self) -> int:
        """When it was finished, in microseconds."""
        return round(self.finished.timestamp() * 1e6)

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
        except (FileNotFoundError, NotADirectoryError):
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
    # Hashes of each trained map as it is described, and as the engine reads it.
    maps: list[str] = Field(default=[])
    map_digests: list[str]
    # The part of the code's hash that all strategies of one network and learner share.
    agent_code: str | None = None
    iwad_sha256: str
    wad_sha256: str

    @property
    def fingerprint(self) -> str:
        """Tells one training from another, even under equal settings."""
        return digest(self.stamp.model_dump(), self.seed, self.files)

    def job(self) -> Job:
        """What testing needs of the run. It loads no file that the configuration does not name."""
        if self.kind == EXTERNAL:
            raise InputError("this folder holds scores from outside the workflow, and no network")
        training = Training.model_validate(self.training)
        NETWORKS.require_configured(training.network)
        has_own_test_policy = extra_file(self.trained_maps) in self.files
        if has_own_test_policy:
            STRATEGIES.require_configured(self.kind)
        # Any other is tested like the plainest strategy of its schedule, without its file.
        kind = self.kind if has_own_test_policy else "multienv" if self.joint else "naive"
        names = self.model_dump(include={"scenario", "strategy", "reduced", "options"})
        return Job(**names, kind=kind, training=training)


class EvaluationRecord(Record):
    FILE = "evaluation.json"

    run_identity: str
    settings: dict[str, Any]


# What each stage adds to a run, weights apart. The record that vouches for the rest comes last.
TRAINED = (LOG, RunRecord.FILE)
EVALUATED = (EPISODES, MATRIX, EvaluationRecord.FILE)


class Stored(NamedTuple):
    """An evaluated run."""

    folder: Path
    run: RunRecord
    evaluation: EvaluationRecord
    evaluation_folder: Path
    published: bool = False

    @property
    def key(self) -> Run:
        return Run(self.run.scenario, self.run.strategy, self.run.seed)

    def matches(self, training: Identity, evaluation: Identity) -> bool:
        return self.run.identity.matches(training) and self.evaluation.identity.matches(evaluation)

    def file(self, name: str) -> Path:
        return (self.evaluation_folder if name in EVALUATED else self.folder) / name


def read_run(folder: Path) -> Stored:
    """An evaluated run, or a DamagedRunError that names the file at fault."""
    run, evaluation = RunRecord.read(folder), EvaluationRecord.read(folder)
    if evaluation.run_identity != run.fingerprint:
        raise DamagedRunError(f"{folder / MATRIX} belongs to an earlier training")
    return Stored(folder, run, evaluation, folder)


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
