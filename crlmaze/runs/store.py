"""Where a run's versions lie, and moving them without ever losing one.

The version that the settings last asked for is in the run's own folder, its place. The others,
earlier or unfinished, are beside it in `versions/`. Likewise, a training's earlier evaluations
are in its `evaluations/`.
"""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from crlmaze.config.settings import EXTERNAL
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import checksum, digest, locked, write_atomic
from crlmaze.runs import records
from crlmaze.runs.records import EvaluationRecord, Identity, RunRecord, Stamp, Stored

VERSIONS, EVALUATIONS = "versions", "evaluations"
UNFINISHED = "unfinished.json"
# What training and evaluation write, and so could overwrite.
RUN_FILES = (*records.TRAINED, *records.EVALUATED, records.CHECKPOINT, "weights/map*.pt")


class Unfinished(BaseModel):
    """Written before training starts. It shows whose files the folder holds."""

    stamp: Stamp
    seed: int
    # The kind of device that the checkpoint's tensors are on.
    device: str = ""
    error: str = ""

    def write(self, folder: Path) -> None:
        write_atomic(folder / UNFINISHED, json.dumps(self.model_dump(), indent=1) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "Unfinished | None":
        with suppress(OSError, ValueError):
            return cls.model_validate_json((folder / UNFINISHED).read_bytes())
        return None


class Trained(NamedTuple):
    folder: Path
    record: RunRecord

    @property
    def has_weights(self) -> bool:
        return all((self.folder / name).is_file() for name in self.record.files)

    def evaluations(self) -> list[Stored]:
        """The whole ones of this training, the one on top first."""
        found = []
        for folder in (self.folder, *sorted((self.folder / EVALUATIONS).glob("*"))):
            with suppress(DamagedRunError):
                evaluation = EvaluationRecord.read(folder)
                if evaluation.run_identity == self.record.fingerprint:
                    found.append(Stored(self.folder, self.record, evaluation, folder))
        return found

    def evaluation(self, identity: Identity, after: int = 0) -> Stored | None:
        matching = (
            stored
            for stored in self.evaluations()
            if stored.evaluation.identity.matches(identity) and stored.evaluation.time > after
        )
        return next(matching, None)


class Place:
    """A run's own folder, and the versions beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def lock(self) -> AbstractContextManager[None]:
        # Outside the folder, which may be moved while the lock is held.
        return locked(self.folder.with_name(f".{self.folder.name}.lock"))

    def folders(self) -> list[Path]:
        return [self.folder, *sorted(self.folder.parent.glob(f"{VERSIONS}/{self.folder.name}-*"))]

    def all_trainings(self) -> Iterator[Trained]:
        for folder in self.folders():
            with suppress(DamagedRunError):
                yield Trained(folder, RunRecord.read(folder))

    def trainings(self, identity: Identity, seed: int) -> list[Trained]:
        """The finished ones of this identity, the one in place first."""
        return [
            trained
            for trained in self.all_trainings()
            if trained.record.identity.matches(identity) and trained.record.seed == seed
        ]

    def unfinished(self, stamp: Stamp, seed: int) -> tuple[Path, Unfinished] | None:
        for folder in self.folders():
            note = Unfinished.read(folder)
            begun = note and (note.stamp, note.seed) == (stamp, seed)
            if note and begun and not (folder / RunRecord.FILE).exists():
                return folder, note
        return None

    def vacant_folder(self) -> Path:
        is_taken = run_files_in(self.folder) or (self.folder / UNFINISHED).exists()
        return self._new_version() if is_taken else self.folder

    def put_in_place(self, stored: Stored) -> None:
        """If this is interrupted, both versions are whole, and doing it again completes it."""
        put_on_top(stored.folder, stored.evaluation_folder)
        if stored.folder != self.folder:
            with suppress(FileNotFoundError):
                self.folder.rename(self._new_version())
            stored.folder.rename(self.folder)
            remove_if_empty(stored.folder.parent)

    def _new_version(self) -> Path:
        (versions := self.folder.parent / VERSIONS).mkdir(parents=True, exist_ok=True)
        return versions / f"{self.folder.name}-{uuid.uuid4().hex[:8]}"


def run_files_in(folder: Path) -> list[Path]:
    return [path for pattern in RUN_FILES for path in folder.glob(pattern)]


def new_evaluation_folder(folder: Path) -> Path:
    return folder / EVALUATIONS / uuid.uuid4().hex[:16]


def keep_evaluation(folder: Path) -> None:
    """Copy whatever lies in the place of an evaluation to `evaluations/`."""
    if present := [name for name in records.EVALUATED if (folder / name).exists()]:
        kept = folder / EVALUATIONS / digest([checksum(folder / name) for name in present])
        copy_files(folder, kept, present)


def put_on_top(folder: Path, evaluation_folder: Path) -> None:
    """Make one of a training's `evaluations/` its present one, and keep the one that was."""
    if evaluation_folder == folder:
        return
    keep_evaluation(folder)
    copy_files(evaluation_folder, folder, records.EVALUATED)
    for name in reversed(records.EVALUATED):
        (evaluation_folder / name).unlink()
    remove_if_empty(evaluation_folder, evaluation_folder.parent)


def copy_files(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        write_atomic(target / name, (source / name).read_bytes())


def copy_training(trained: Trained, target: Path, **names: str) -> None:
    """Copy a training, with its evaluations, under other names. Its record goes last."""
    last = shutil.ignore_patterns(RunRecord.FILE, UNFINISHED, ".*")
    shutil.copytree(trained.folder, target, ignore=last, dirs_exist_ok=True)
    trained.record.model_copy(update=names).write(target)


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def find_runs(runs_dir: Path) -> tuple[list[Stored], list[str]]:
    """The evaluated runs that are in place, and a message for each that cannot be trusted."""
    stored, problems = [], []
    for path in sorted(runs_dir.glob(f"*/*/*/{EvaluationRecord.FILE}")):
        try:
            entry = records.read_run(path.parent)
        except DamagedRunError as error:
            problems.append(str(error))
            continue
        if entry.run.kind == EXTERNAL:
            # `Scorer` is not told the name, and the folder gives it.
            entry = entry._replace(
                run=entry.run.model_copy(update={"strategy": path.parents[1].name})
            )
        if entry.folder == records.run_folder(runs_dir, *entry.key):
            stored.append(entry)
        else:
            problems.append(f"{entry.folder} holds {entry.key}, which belongs in another folder")
    return sorted(stored, key=lambda entry: entry.run.seed), problems


def require_uniform(stored: list[Stored]) -> None:
    """Seeds of one scenario and strategy may be pooled only if they are one experiment."""
    seen: dict[tuple[str, str], dict[object, Stored]] = {}
    for entry in stored:
        kinds = seen.setdefault((entry.run.scenario, entry.run.strategy), {})
        kinds.setdefault((entry.run.stamp, entry.evaluation.stamp), entry)
        for other in kinds.values():
            if not entry.matches(other.run.identity, other.evaluation.identity):
                raise InputError(
                    f"{other.folder} and {entry.folder} were made under different settings, "
                    "or with different code"
                )
