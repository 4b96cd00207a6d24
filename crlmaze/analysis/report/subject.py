"""What a report is about: its runs, those that it lacks, and their names and order."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import pandas as pd

from crlmaze.analysis import comparability
from crlmaze.analysis.data import PAPER_SCENARIOS, RUN, Results
from crlmaze.analysis.statistics import Scores
from crlmaze.analysis.transfer import transfer_metrics
from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import EXTERNAL
from crlmaze.grid.plan import Plan
from crlmaze.grid.selection import Selection
from crlmaze.runs.records import Run, Stored
from crlmaze.strategies.base import Joint

# In the place of a scenario's name, for all of them together.
AVERAGE = "(average)"
PUBLISHED_MARK, FAILED_MARK = "†", "*"


def ordered(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """The known ones in their order, then the alphabet's."""
    present = set(names)
    first = [name for name in dict.fromkeys(known) if name in present]
    return first + sorted(present.difference(first))


def with_average(scenarios: list[str]) -> dict[str, list[str]]:
    """Each scenario alone, then all together."""
    return {s: [s] for s in scenarios} | ({AVERAGE: scenarios} if len(scenarios) > 1 else {})


def setting_text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def source(entry: Stored) -> str:
    return "published" if entry.published else EXTERNAL if entry.run.kind == EXTERNAL else "own"


class Subject:
    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        only_chosen: bool = False,
        random_play: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        comparability.require_one_shape(selection.stored)
        self.plan, self.random_play = plan, random_play or {}
        self.stored, self.lacking, self.left_out, self.studies = selection
        self.results = Results(self.stored)
        self.failed = {run: error for run, error in self.lacking.items() if error}
        self.failing = {run.strategy for run in self.failed}
        self.cells: dict[tuple[str, str], list[Stored]] = {}
        for entry in self.stored:
            self.cells.setdefault(entry.key[:2], []).append(entry)

        # A strategy with no finished run keeps its place, so that its absence shows.
        runs = [*(entry.key for entry in self.stored), *self.lacking]
        order = [*plan.experiment.known_strategies, *STRATEGIES.built_in]
        chosen = plan.config.strategies if only_chosen else []
        self.strategies = ordered((run.strategy for run in runs), chosen + order)
        self.scenarios = ordered((run.scenario for run in runs), PAPER_SCENARIOS)
        self.groups = with_average(self.scenarios)
        self._seeds: dict[tuple[str, str], set[int]] = {}
        for run in runs:
            self._seeds.setdefault(run[:2], set()).add(run.seed)

        published = [entry.key for entry in self.stored if entry.published]
        self.is_published = bool(published) and len(published) == len(self.stored)
        # Published runs need a mark only where others stand beside them.
        self.borrowed: list[Run] = [] if self.is_published else published
        self._borrowing = {run.strategy for run in self.borrowed}
        flags = [entry.run.reduced for entry in self.stored if entry.run.kind != EXTERNAL]
        self.reduced = any(flags) if flags else plan.config.reduced

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self.results.metrics.merge(transfer_metrics(self.results, self.random_play), on=RUN)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.metrics)

    @cached_property
    def differences(self) -> list[comparability.Difference]:
        return comparability.differences(self.stored)

    @cached_property
    def code_conflicts(self) -> list[str]:
        return comparability.code_conflicts(self.stored)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each strategy's class. The plan has it for those with no finished run."""
        known = self.plan.experiment.known_strategies
        planned = {
            strategy: self.plan.job(scenario, strategy).kind if strategy in known else EXTERNAL
            for scenario, strategy, _ in self.lacking
        }
        return planned | {entry.run.strategy: entry.run.kind for entry in self.stored}

    @cached_property
    def trained_here(self) -> list[str]:
        """The strategies whose runs have logs."""
        return [name for name in self.strategies if self.kinds[name] != EXTERNAL]

    def is_joint(self, scenario: str, strategy: str) -> bool:
        if runs := self.cells.get((scenario, strategy)):
            return runs[0].run.joint
        kind = self.kinds[strategy]
        return kind != EXTERNAL and issubclass(STRATEGIES.load(kind), Joint)

    def expects(self, strategy: str, scenarios: list[str]) -> bool:
        """Whether it has, or should have, runs in each of these scenarios."""
        return all((scenario, strategy) in self._seeds for scenario in scenarios)

    def seed_count(self, count: int, strategy: str, scenarios: list[str]) -> str:
        """Such as "3", or "2 of 3" if a seed is not among those counted."""
        expected = len(set().union(*(self._seeds.get((s, strategy), ()) for s in scenarios)))
        return str(count) if count == expected else f"{count} of {expected}"

    def title(self, name: str) -> str:
        titles = self.plan.config.titles
        for sweep, variants in self.plan.experiment.sweeps.items():
            if name in variants and name not in titles:
                values = (f"{key} {setting_text(value)}" for key, value in variants[name].items())
                return f"{titles.get(sweep, sweep)} ({', '.join(values)})"
        return "Average" if name == AVERAGE else titles.get(name, name)

    def label(self, strategy: str) -> str:
        return self.title(strategy) + self.marks(strategy)

    def marks(self, strategy: str) -> str:
        """The notes explain them."""
        borrows, fails = strategy in self._borrowing, strategy in self.failing
        return PUBLISHED_MARK * borrows + FAILED_MARK * fails
