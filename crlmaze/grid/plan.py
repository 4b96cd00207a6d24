"""An experiment's grid of runs, and what each of them still needs."""

import json
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from crlmaze.config import Experiment
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import digest
from crlmaze.runs import records
from crlmaze.runs.identity import analysis_digest, evaluation_stamp, training_stamp
from crlmaze.runs.progress import evaluation_steps, stage_count, training_steps
from crlmaze.runs.records import EvaluationRecord, RunRecord, Stamp
from crlmaze.wad.build import Game, compile_scenario
from crlmaze.wad.description import load_scenario

PUBLISHED = Path("results/published")
# Published runs that stay out of the paper's tables.
STUDIES = PUBLISHED / "studies"
MANIFEST = "tables/manifest.json"


class Run(NamedTuple):
    scenario: str
    strategy: str
    seed: int


class Steps(NamedTuple):
    training: int
    evaluation: int


class Need(Enum):
    TRAINING = "training"
    EVALUATION = "evaluation"
    NOTHING = "nothing"


class Plan:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.config = experiment, experiment.config
        self.runs_dir = self.config.results_dir / "runs"
        self.job = cache(experiment.job)
        self.game = cache(self._game)
        self.stamps = cache(self._stamps)
        self.need = cache(self._need)
        for scenario in self.config.scenarios:
            self.game(scenario)

    @cached_property
    def runs(self) -> list[Run]:
        """Seed by seed, so that an unfinished experiment is a whole grid with fewer seeds."""
        config = self.config
        return [
            Run(scenario, strategy, seed)
            for seed in range(config.first_seed, config.first_seed + config.seeds)
            for scenario in config.scenarios
            for strategy in config.strategies
        ]

    def folder(self, run: Run) -> Path:
        return records.run_folder(self.runs_dir, *run)

    def steps(self, run: Run) -> Steps:
        job, game = self.job(run.scenario, run.strategy), self.game(run.scenario)
        tests = evaluation_steps(self.config.evaluation, game, stage_count(job, game.scenario))
        return Steps(training_steps(job, game.scenario), tests)

    def views_file(self, scenario: str) -> Path:
        return self.config.results_dir / "views" / f"{scenario}.png"

    def shown_scenarios(self, runs_dir: Path) -> list[str]:
        """The chosen scenarios, and the others that have results."""
        stored = [s for s in self.experiment.known_scenarios if (runs_dir / s).is_dir()]
        return list(dict.fromkeys([*self.config.scenarios, *stored]))

    def _need(self, run: Run) -> Need:
        """Judged from the records alone: never from file times or from Snakemake's metadata."""
        folder = self.folder(run)
        training, evaluation = self.stamps(run.scenario, run.strategy)
        try:
            record = RunRecord.read(folder)
        except DamagedRunError:
            return Need.TRAINING
        if record.reduced != self.config.reduced:
            kind = "reduced" if record.reduced else "full"
            raise InputError(
                f"results_dir: {folder} holds a {kind} run, which these settings would replace; "
                "choose another results_dir"
            )
        if (record.stamp, record.seed) != (training, run.seed):
            return Need.TRAINING
        with suppress(DamagedRunError):
            tested = EvaluationRecord.read(folder)
            if (tested.stamp, tested.run_identity) == (evaluation, record.identity):
                return Need.NOTHING
        has_weights = all((folder / name).is_file() for name in record.files)
        return Need.EVALUATION if has_weights else Need.TRAINING

    def settings_match(self, run: RunRecord, evaluation: EvaluationRecord) -> bool:
        experiment = self.experiment
        if (
            run.scenario not in experiment.known_scenarios
            or run.strategy not in experiment.known_strategies
        ):
            return False
        expected = [stamp.settings for stamp in self.stamps(run.scenario, run.strategy)]
        return expected == [run.stamp.settings, evaluation.stamp.settings]

    def inventory(self, runs_dir: Path) -> str:
        """A hash of all that tables and figures are drawn from, to tell when they are stale."""
        stored = [
            [str(path.relative_to(runs_dir)), path.stat().st_mtime_ns]
            for path in sorted(runs_dir.glob(f"*/*/*/{EvaluationRecord.FILE}"))
        ]
        maps = [self.game(scenario).map_digests for scenario in self.shown_scenarios(runs_dir)]
        return digest(
            str(runs_dir), stored, maps, self.config.model_dump(mode="json"), analysis_digest()
        )

    def aggregates_are_current(self) -> bool:
        out = self.config.results_dir
        with suppress(OSError, ValueError, KeyError):
            manifest = json.loads((out / MANIFEST).read_bytes())
            whole = all((out / name).is_file() for name in manifest["files"])
            return whole and manifest["inventory"] == self.inventory(self.runs_dir)
        return False

    def _game(self, scenario: str) -> Game:
        return compile_scenario(load_scenario(scenario, self.config.maps_dir))

    def _stamps(self, scenario: str, strategy: str) -> tuple[Stamp, Stamp]:
        game, job = self.game(scenario), self.job(scenario, strategy)
        return training_stamp(job, game), evaluation_stamp(self.config.evaluation, game)
