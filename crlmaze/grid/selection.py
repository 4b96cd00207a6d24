"""Which stored runs belong in the tables, and which of those that belong there are lacking."""

from itertools import product
from typing import NamedTuple

from crlmaze.config.settings import EXTERNAL
from crlmaze.files import digest
from crlmaze.grid.plan import STUDIES, Plan, published_dir
from crlmaze.runs.cells import extent
from crlmaze.runs.identity import external_stamp
from crlmaze.runs.records import Run, Stored
from crlmaze.runs.store import find_runs, require_uniform


class Selection(NamedTuple):
    stored: list[Stored]
    # Each with the error that it failed with, or with "" if it has only not been made yet.
    lacking: dict[Run, str]
    # A message for each stored run that is not used.
    left_out: list[str]
    # Published runs that only the reproduction page shows.
    studies: list[Stored]

    @property
    def digest(self) -> str:
        runs = [[*entry.key, entry.evaluation.time, entry.published] for entry in self.stored]
        return digest(runs, list(self.lacking.items()), self.left_out)


def own_runs(plan: Plan, only_chosen: bool = False) -> Selection:
    """The finished runs of the configured seeds, in every scenario and strategy that has any."""
    config, experiment = plan.config, plan.experiment
    in_place, left_out = find_runs(plan.runs_dir)
    outside = {entry.key: entry for entry in in_place if entry.run.kind == EXTERNAL}
    chosen = list(product(config.scenarios, config.strategies))
    cells = dict.fromkeys([*chosen, *(run[:2] for run in plan.stored_runs())])

    def is_shown(strategy: str) -> bool:
        return not only_chosen or strategy in config.strategies

    def finished(run: Run) -> Stored | None:
        if run.strategy in experiment.known_strategies:
            return plan.state(run).stored or (plan.borrowed(run) if run[:2] in chosen else None)
        if entry := outside.get(run):
            resolution = plan.job(run.scenario, "naive").training.resolution
            matrix = extent(config.evaluation.matrix, entry.run.trained_maps, entry.run.joint)
            expected = external_stamp(
                plan.game(run.scenario), resolution, config.evaluation.episodes, matrix
            )
            return entry if entry.evaluation.stamp == expected else None
        return None

    stored: list[Stored] = []
    lacking: dict[Run, str] = {}
    for scenario, strategy in cells:
        if scenario in experiment.known_scenarios and is_shown(strategy):
            runs = {(run := Run(scenario, strategy, seed)): finished(run) for seed in plan.seeds}
            stored += filter(None, runs.values())
            if (scenario, strategy) in chosen or any(runs.values()):
                is_ours = strategy in experiment.known_strategies
                lacking |= {r: plan.failure(r) if is_ours else "" for r in runs if not runs[r]}

    used = {entry.key for entry in stored if not entry.published}
    for entry in in_place:
        if entry.key in used or not is_shown(entry.run.strategy):
            continue
        if entry.run.seed in plan.seeds:
            left_out.append(f"{entry.folder} was made under other settings, or with other code")
        else:
            left_out.append(f"{entry.folder} is not of the configured seeds")
    return Selection(sorted(stored, key=lambda entry: entry.run.seed), lacking, left_out, [])


def published_runs(plan: Plan, only_chosen: bool = False) -> Selection:
    """Those of the configured seeds."""
    (stored, damaged), (studies, more) = map(
        find_runs, (published_dir(), published_dir() / STUDIES)
    )
    require_uniform(stored + studies)
    stored = [
        entry._replace(published=True)
        for entry in stored
        if entry.run.seed in plan.seeds
        and (not only_chosen or entry.run.strategy in plan.config.strategies)
    ]
    studies = [entry._replace(published=True) for entry in studies if entry.run.seed in plan.seeds]
    return Selection(stored, {}, damaged + more, studies)
