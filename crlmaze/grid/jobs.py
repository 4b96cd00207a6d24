"""What the workflow's jobs do to a run's versions. Each can be repeated after any interruption.

`after` is a time in microseconds. A result that is no later does not count, which is how a forced
job knows to make another.
"""

__lazy_modules__ = [
    "crlmaze.runs.checkpoints",
    "crlmaze.runs.evaluate",
    "crlmaze.runs.train",
    "crlmaze.agent.hardware",
]

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from crlmaze.agent.cards import Card
from crlmaze.agent.hardware import Hardware, choose_hardware
from crlmaze.config.settings import Evaluation, Job
from crlmaze.errors import InputError
from crlmaze.grid.gpus import claimed_device
from crlmaze.grid.resources import gpu_memory_mb
from crlmaze.runs import records
from crlmaze.runs.checkpoints import Checkpoint
from crlmaze.runs.evaluate import evaluate
from crlmaze.runs.identity import evaluation_identity, training_identity
from crlmaze.runs.records import Identity, Stamp, Stored
from crlmaze.runs.store import UNFINISHED, Place, Trained, Unfinished, copy_training
from crlmaze.runs.train import train
from crlmaze.wad.build import Game, compile_scenario
from crlmaze.wad.description import Scenario

SCENARIO_FILE = TypeAdapter(Scenario)


class SettingsFile(BaseModel):
    """A run's resolved settings as they were planned, whatever is edited while its jobs wait."""

    job: Job
    evaluation: Evaluation
    stamps: list[Stamp]


def read_game(maps_file: Path) -> Game:
    return compile_scenario(SCENARIO_FILE.validate_json(maps_file.read_bytes()))


@dataclass
class Machine:
    """What a job may use."""

    device: str
    cards: list[Card]
    threads: int

    @contextmanager
    def hardware(self, job: Job, training: bool) -> Iterator[Hardware]:
        def need_mb(card: Card) -> int:
            return gpu_memory_mb(job.training, training, card.has_bf16)

        cards = [] if self.device == "cpu" else self.cards
        with claimed_device(cards, need_mb, wait=self.device.startswith("cuda")) as device:
            yield choose_hardware(device, job.training.precision, self.threads)


class PlannedRun:
    def __init__(self, settings_file: Path, maps_file: Path, seed: int, folder: Path) -> None:
        self._file = SettingsFile.model_validate_json(settings_file.read_bytes())
        self._job, self._game = self._file.job, read_game(maps_file)
        self._seed, self._place = seed, Place(folder)

    def train(self, after: int, machine: Machine, checkpoint_seconds: float) -> None:
        with self._place.lock():
            if any(t.has_weights and t.record.time > after for t in self._trainings(self._place)):
                return
            folder = self._work_folder()
            if (note := Unfinished.read(folder)) and note.device == "cpu":
                machine = Machine("cpu", [], machine.threads)
            with machine.hardware(self._job, training=True) as hardware:
                train(self._job, self._game, self._seed, folder, hardware, checkpoint_seconds)

    def reuse(self, twin_folder: Path) -> None:
        """Copy the same training from a run of another name."""
        # In one order for everyone, or two jobs could wait for each other.
        first, second = sorted([self._place.folder, twin_folder])
        with Place(first).lock(), Place(second).lock():
            found = self._trainings(Place(twin_folder))
            if not (usable := [t for t in found if t.has_weights or self._evaluation(t, 0)]):
                raise InputError(f"{twin_folder} no longer holds this run's training; run again")
            folder = self._work_folder()
            Unfinished(stamp=self._identities[0].stamp, seed=self._seed).write(folder)
            copy_training(
                usable[0], folder, scenario=self._job.scenario, strategy=self._job.strategy
            )
            for name in (UNFINISHED, records.CHECKPOINT):
                (folder / name).unlink(missing_ok=True)

    def evaluate(self, after: int, machine: Machine) -> None:
        """Only once the evaluation is whole does this version take the place of the one before."""
        with self._place.lock():
            trainings = sorted(self._trainings(self._place), key=lambda t: -t.record.time)
            stored = next(filter(None, (self._evaluation(t, after) for t in trainings)), None)
            if stored is None:
                if not (usable := [trained for trained in trainings if trained.has_weights]):
                    raise InputError(
                        f"the weights of {self._place.folder} are gone, so it cannot be evaluated "
                        "again, and stays as it is; `-R train` would train it again"
                    )
                with machine.hardware(self._job, training=False) as hardware:
                    settings = self._file.evaluation
                    stored = evaluate(
                        usable[0].folder, self._job, self._game, settings, hardware, after
                    )
            self._place.put_in_place(stored)

    @cached_property
    def _identities(self) -> tuple[Identity, Identity]:
        job, game = self._job, self._game
        found = training_identity(job, game), evaluation_identity(job, game, self._file.evaluation)
        if [identity.stamp for identity in found] != self._file.stamps:
            raise InputError("this run's code has been edited since it was planned; run again")
        return found

    def _trainings(self, place: Place) -> list[Trained]:
        return place.trainings(self._identities[0], self._seed)

    def _evaluation(self, trained: Trained, after: int) -> Stored | None:
        return trained.evaluation(self._identities[1], after)

    def _work_folder(self) -> Path:
        """That of an earlier attempt, or one in which nothing can be overwritten."""
        place, identity = self._place, self._identities[0]
        if begun := place.unfinished(identity.stamp, self._seed):
            return begun[0]
        for folder in place.folders():
            # Format 1 left no note beside its checkpoints.
            path = folder / records.CHECKPOINT
            if (
                path.exists()
                and not (folder / records.RunRecord.FILE).exists()
                and Checkpoint(path, identity, self._seed).device()
            ):
                return folder
        return place.vacant_folder()
