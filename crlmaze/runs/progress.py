"""How much work a run is, and how a running job tells others how far it has come."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from crlmaze.config.settings import Evaluation, Job
from crlmaze.files import write_atomic
from crlmaze.runs.cells import played_cells
from crlmaze.runs.records import PROGRESS, Stamp
from crlmaze.runs.schedule import timetable
from crlmaze.wad.build import Game
from crlmaze.wad.description import Scenario

REPORT_SECONDS = 10
# Longer than any gap between a live job's reports.
SILENCE_SECONDS = 180


def training_steps(job: Job, scenario: Scenario) -> int:
    return timetable(job, scenario)[-1].end * job.training.rollout_steps * job.training.instances


def evaluation_steps(job: Job, game: Game, settings: Evaluation, seed: int) -> int:
    cells = set(played_cells(job, game, settings, seed).values())
    return len(cells) * settings.episodes * game.scenario.episode_steps


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Stopwatch:
    """Adds this process's time, by kind, to the seconds of the attempts before."""

    def __init__(self, seconds: dict[str, float]) -> None:
        self._seconds, self._since = seconds, psutil.Process().create_time()

    def lap(self, kind: str, **parts: float) -> None:
        """Count the time since the last lap as `kind`, except for the given parts of it."""
        now = time.time()
        for name, seconds in {kind: now - self._since - sum(parts.values()), **parts}.items():
            self._seconds[name] = self._seconds.get(name, 0) + seconds
        self._since = now

    def rounded(self) -> dict[str, float]:
        seconds = {"total": sum(self._seconds.values()), **self._seconds}
        return {kind: round(value, 1) for kind, value in seconds.items()}


class Report(NamedTuple):
    activity: str
    # Tells this work from that on other versions of the run.
    settings: str
    fraction: float
    steps_per_second: float
    written: float

    @property
    def is_live(self) -> bool:
        return time.time() - self.written < SILENCE_SECONDS


def read_report(folder: Path) -> Report | None:
    with suppress(OSError, ValueError, TypeError):
        return Report(**json.loads((folder / PROGRESS).read_bytes()))
    return None


class Progress:
    def __init__(
        self, folder: Path, stamp: Stamp, steps: int, fraction: float, activity: str = "training"
    ) -> None:
        self._settings = stamp.settings
        self._folder, self._activity, self._steps = folder, activity, steps
        self._first_fraction = fraction
        self._started = self._reported = time.monotonic()

    def report(self, fraction: float) -> None:
        now = time.monotonic()
        if now - self._reported < REPORT_SECONDS:
            return
        self._reported = now
        rate = (fraction - self._first_fraction) * self._steps / (now - self._started)
        report = Report(self._activity, self._settings, fraction, rate, time.time())
        write_atomic(self._folder / PROGRESS, json.dumps(report._asdict()))
        left = duration((1 - fraction) * self._steps / rate)
        print(f"{self._activity}: {fraction:.0%}, {rate:.0f} steps/s, {left} left", file=sys.stderr)

    def close(self) -> None:
        (self._folder / PROGRESS).unlink(missing_ok=True)
