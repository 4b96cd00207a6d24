"""The files that Snakemake sees of a run: its resolved settings and maps, and a receipt a stage.

Snakemake deletes a job's outputs before each attempt, so the outputs are empty receipts and never
the run's own files. A receipt's path holds the run's identity and the time at which the stage was
finished. It exists just if the records say that it was, and Snakemake's rule for missing files does
the rest. All of these files are made anew from the records, so they can be deleted at any time.
"""

import json
import os
import time
from functools import cache
from pathlib import Path

from crlmaze.files import digest, write_atomic
from crlmaze.grid.jobs import SCENARIO_FILE, SettingsFile
from crlmaze.grid.plan import Need, Plan
from crlmaze.runs.records import Run

# A file whose path names its content never changes. One time for all keeps Snakemake from finding
# any of them newer than another.
FIXED_TIME = 1_000_000_000


class Receipts:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.folder = Path(".snakemake/crlmaze", digest(str(plan.config.results_dir)))
        # In place of a finishing time, this makes a path that no earlier attempt can have left.
        self._token = time.time_ns()
        self.scenario_folder = cache(self._scenario_folder)
        self._settings_folder = cache(self._write_settings)
        self.finished = cache(self._finished)
        self.trained = cache(self._trained)

    def _finished(self, run: Run) -> Path:
        """The receipt that says that the run is evaluated and in place."""
        state, trained = self._plan.state(run), self.trained(run)
        if not state.stored:
            return trained.with_suffix("") / f"new{self._token}.tested"
        tested = _write(trained.with_suffix("") / f"{state.stored.evaluation.time}.tested")
        return (
            tested if state.need is Need.NOTHING else tested.with_suffix(f".{self._token}.restored")
        )

    def _trained(self, run: Run) -> Path:
        folder = self._settings_folder(run.scenario, run.strategy) / f"seed{run.seed}"
        if trained := self._plan.state(run).trained:
            return _write(folder / f"{trained.record.time}.trained")
        return folder / f"{'twin' if self._plan.twin(run) else 'new'}{self._token}.trained"

    def of_files(self, name: str, are_current: bool) -> Path:
        """The receipt of a rule whose other outputs can exist and still be out of date."""
        if not are_current:
            return self.folder / f"{name}.new{self._token}"
        write_atomic(path := self.folder / name, "")
        return path

    def newer_than(self, path: Path) -> Path:
        """Snakemake runs no job for a target that exists, unless one of its inputs is newer."""
        return _write(
            self.folder / f"outdated.{self._token}.{digest(str(path))}",
            "",
            path.stat().st_mtime + 1,
        )

    def configuration(self) -> Path:
        experiment = self._plan.experiment
        text = json.dumps([experiment.base, experiment.overlays], default=str)
        return _write(self.folder / f"config.{digest(text)}.json", text)

    def _scenario_folder(self, scenario: str) -> Path:
        text = SCENARIO_FILE.dump_json(
            self._plan.game(scenario).scenario, exclude_defaults=True
        ).decode()
        return _write(self.folder / scenario / digest(text) / "maps.json", text).parent

    def _write_settings(self, scenario: str, strategy: str) -> Path:
        plan = self._plan
        text = SettingsFile(
            job=plan.job(scenario, strategy),
            evaluation=plan.config.evaluation,
            stamps=[identity.stamp for identity in plan.identities(scenario, strategy)],
        ).model_dump_json(indent=1)
        return _write(
            self.scenario_folder(scenario) / strategy / digest(text) / "settings.json", text
        ).parent


def finishing_time(wildcard: str) -> int:
    """Of the result that a job with this receipt is to replace, or 0 if there is none."""
    return int(wildcard) if wildcard.isdecimal() else 0


def _write(path: Path, text: str = "", modified: float = FIXED_TIME) -> Path:
    if text and not path.exists():
        write_atomic(path, text)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (modified, modified))
    return path
