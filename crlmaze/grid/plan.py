"""An experiment's grid of runs, and what each of them still needs.

All of it is judged from the runs' records: never from file times or from Snakemake's metadata.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

from crlmaze.config import Experiment
from crlmaze.config.layers import Setting
from crlmaze.config.settings import PAPER_STRATEGIES, WHOLE_EPISODE
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import SHIPPED
from crlmaze.runs import format1, records
from crlmaze.runs.identity import evaluation_identity, protocol, training_identity
from crlmaze.runs.progress import evaluation_steps, training_steps
from crlmaze.runs.records import EvaluationRecord, Identity, Run, RunRecord, Stored
from crlmaze.runs.schedule import is_joint
from crlmaze.runs.store import Place, Trained
from crlmaze.wad.build import Game, compile_scenario
from crlmaze.wad.description import load_scenario

PUBLISHED = Path("results/published")
# The folder in it for runs that stay out of the paper's tables.
STUDIES = "studies"


def published_dir() -> Path:
    """The working copy's published runs, or else those that came with the package."""
    return PUBLISHED if PUBLISHED.is_dir() else SHIPPED / PUBLISHED


class Steps(NamedTuple):
    training: int
    evaluation: int


class Need(Enum):
    TRAINING = "training"
    EVALUATION = "evaluation"
    # It is finished, but another version of it is in its place.
    RESTORING = "restoring"
    NOTHING = "nothing"


class State(NamedTuple):
    need: Need
    trained: Trained | None = None
    stored: Stored | None = None


class Plan:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.config = experiment, experiment.config
        self.runs_dir = self.config.results_dir / "runs"
        self.job = cache(experiment.job)
        self.game = cache(self._game)
        self.identities = cache(self._identities)
        self.state = cache(self._state)
        for scenario in self.config.scenarios:
            self.game(scenario)
        self._refuse_unused_updates()

    @property
    def seeds(self) -> range:
        return range(self.config.first_seed, self.config.first_seed + self.config.seeds)

    @cached_property
    def runs(self) -> list[Run]:
        """Seed by seed, so that an unfinished experiment is a whole grid with fewer seeds."""
        return [
            Run(scenario, strategy, seed)
            for seed in self.seeds
            for scenario in self.config.scenarios
            for strategy in self.experiment.trained_strategies
        ]

    @cached_property
    def own_runs(self) -> list[Run]:
        """Those that no published run stands in for."""
        return [run for run in self.runs if not self.borrowed(run)]

    def place(self, run: Run) -> Place:
        return Place(records.run_folder(self.runs_dir, *run))

    def steps(self, run: Run) -> Steps:
        job, game = self.job(run.scenario, run.strategy), self.game(run.scenario)
        tests = evaluation_steps(job, game, self.config.evaluation, run.seed)
        return Steps(training_steps(job, game.scenario), tests)

    def shown_scenarios(self, runs_dir: Path) -> list[str]:
        """The chosen scenarios, and the others that have results."""
        stored = [s for s in self.experiment.known_scenarios if (runs_dir / s).is_dir()]
        return list(dict.fromkeys([*self.config.scenarios, *stored]))

    def failure(self, run: Run) -> str:
        """Why its last attempt at training failed, if it did."""
        stamp = self.identities(run.scenario, run.strategy)[0].stamp
        found = self.place(run).unfinished(stamp, run.seed)
        return found[1].error if found else ""

    def twin(self, run: Run) -> Run | None:
        """A run under another name whose training is this one's, finished or planned before it."""
        training, evaluation = self.identities(run.scenario, run.strategy)
        for other, trained in self._trainings.get(run.seed, ()):
            is_same = other != run and trained.record.identity.matches(training)
            if is_same and (trained.has_weights or trained.evaluation(evaluation)):
                return other
        first = self._first_to_train.get((training.stamp, run.seed), run)
        return first if first != run else None

    def published(self, run: Run) -> Stored | None:
        """The published run of this identity, under this run's names."""
        identities = self.identities(run.scenario, run.strategy)
        for stored in self._published.get(run.seed, ()):
            if stored.matches(*identities):
                renamed = stored.run.model_copy(update=run._asdict())
                return stored._replace(run=renamed, published=True)
        return None

    def borrowed(self, run: Run) -> Stored | None:
        """The published run that saves training this one."""
        is_wanted = self._uses_published and self.state(run).need is Need.TRAINING
        return self.published(run) if is_wanted else None

    def refuse_needless_training(self, run: Run) -> None:
        """Stop at slips that would otherwise cost days."""
        if self.state(run).need is Need.NOTHING:
            return
        place, training = self.place(run), self.identities(run.scenario, run.strategy)[0]
        with suppress(DamagedRunError):
            if (reduced := RunRecord.read(place.folder).reduced) != self.config.reduced:
                raise InputError(
                    f"results_dir: {place.folder} holds a {'reduced' if reduced else 'full'} run, "
                    "which these settings would replace; choose another results_dir"
                )
        if self.state(run).need is not Need.TRAINING:
            return
        given, earlier = self.config.evaluation, format1.REFRESH_STEPS
        used = protocol(self.job(run.scenario, run.strategy), self.game(run.scenario), given)
        for stored in (s for t in place.trainings(training, run.seed) for s in t.evaluations()):
            tested = stored.evaluation
            was_whole = "matrix" not in tested.settings
            if was_whole and given.matrix == "auto" and used.matrix == "sampled":
                raise InputError(
                    f"{stored.folder} has its whole matrix, and its weights are gone. Set "
                    "evaluation.matrix to whole to keep using it, or to sampled to train it again"
                )
            was_short = (tested.format_version, tested.settings["refresh_steps"]) == (1, earlier)
            if was_short and given.refresh_steps == WHOLE_EPISODE:
                raise InputError(
                    f"{stored.folder} was tested after a refresh of {earlier} steps, and its "
                    f"weights are gone. Set evaluation.refresh_steps to {earlier} to keep using "
                    f"it, or to {self.game(run.scenario).scenario.episode_steps} to train it again"
                )

    def _refuse_unused_updates(self) -> None:
        """As for any other value of the user's that no chosen run would get."""
        is_used: dict[Setting, bool] = {}
        for cell in product(self.config.scenarios, self.experiment.trained_strategies):
            job, scenario = self.job(*cell), self.game(cell[0]).scenario
            own = (map.settings.updates for map in scenario.maps[: scenario.trained_maps])
            setting = self.experiment.winner("updates", *cell)
            takes_it = job.overrides_updates or is_joint(job) or not all(own)
            is_used[setting] = is_used.get(setting, not setting.is_the_users) or takes_it
        for setting in (setting for setting, used in is_used.items() if not used):
            raise InputError(
                f"{setting}: has no effect, since each task has its own; set yours under `override`"
            )

    def _state(self, run: Run) -> State:
        place = self.place(run)
        training, evaluation = self.identities(run.scenario, run.strategy)
        trainings = place.trainings(training, run.seed)
        for trained in trainings:
            if stored := trained.evaluation(evaluation):
                is_in_place = stored.evaluation_folder == place.folder
                return State(Need.NOTHING if is_in_place else Need.RESTORING, trained, stored)
        usable = next((trained for trained in trainings if trained.has_weights), None)
        return State(Need.EVALUATION if usable else Need.TRAINING, usable)

    @cached_property
    def _uses_published(self) -> bool:
        """By default, when the grid is a comparison with something new, and not a reproduction."""
        if self.config.use_published != "auto":
            return self.config.use_published
        new = {*self.config.strategies} - {*PAPER_STRATEGIES}
        return bool(
            new - {r.strategy for r in self.runs if r.strategy in new and self.published(r)}
        )

    @cached_property
    def _published(self) -> dict[int, list[Stored]]:
        by_seed: dict[int, list[Stored]] = {}
        for path in sorted(published_dir().rglob(EvaluationRecord.FILE)):
            with suppress(DamagedRunError):
                stored = records.read_run(path.parent)
                by_seed.setdefault(stored.run.seed, []).append(stored)
        return by_seed

    def stored_runs(self) -> Iterator[Run]:
        """All that have a folder, whatever the settings say of them."""
        folders = [*self.runs_dir.glob("*/*/seed*"), *self.runs_dir.glob("*/*/versions/seed*")]
        names = (folder.relative_to(self.runs_dir).parts for folder in folders)
        found = {(n[0], n[1], n[-1].removeprefix("seed").partition("-")[0]) for n in names}
        return (Run(s, t, int(seed)) for s, t, seed in sorted(found) if seed.isdecimal())

    @cached_property
    def _trainings(self) -> dict[int, list[tuple[Run, Trained]]]:
        by_seed: dict[int, list[tuple[Run, Trained]]] = {}
        for run in self.stored_runs():
            for trained in self.place(run).all_trainings():
                by_seed.setdefault(trained.record.seed, []).append((run, trained))
        return by_seed

    @cached_property
    def _first_to_train(self) -> dict[tuple[records.Stamp, int], Run]:
        return {
            (self.identities(run.scenario, run.strategy)[0].stamp, run.seed): run
            for run in reversed(self.own_runs)
            if self.state(run).need is Need.TRAINING
        }

    def _game(self, scenario: str) -> Game:
        return compile_scenario(load_scenario(scenario, self.config.maps_dir))

    def _identities(self, scenario: str, strategy: str) -> tuple[Identity, Identity]:
        """That of the training, and that of the evaluation."""
        game, job = self.game(scenario), self.job(scenario, strategy)
        return training_identity(job, game), evaluation_identity(job, game, self.config.evaluation)
