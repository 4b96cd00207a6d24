"""The paper's Tables 2 to 5."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from crlmaze.analysis.comparability import training_settings
from crlmaze.analysis.data import CELL, POSITION
from crlmaze.analysis.report.subject import Subject, setting_text
from crlmaze.analysis.report.table import MISSING, Cell, Row, Table, number, ranks
from crlmaze.analysis.statistics import Array, complete, mean

# Past this many maps a matrix is too wide to print; the CSV and the heat maps still have it.
MAX_PRINTED_MAPS = 6
RANKS = "The best is bold and the second underlined or in italics, among those with no failed run."
# Table 5 gives these a row even where all runs share them.
MAIN_SETTINGS = ("updates", "learning_rate")


class _Grid:
    """The layout that Tables 2 and 3 share: a matrix for each scenario and strategy."""

    def __init__(self, subject: Subject, cells: list[tuple[str, str]]) -> None:
        self.subject, matrix = subject, subject.results.matrix
        self.strategies = [s for s in subject.strategies if s in {cell[1] for cell in cells}]
        self.scenarios = [s for s in subject.scenarios if s in dict(cells)]
        self._cells = set(cells)
        matrix = matrix.merge(pd.DataFrame(cells, columns=CELL))
        self.values = matrix.groupby([*CELL, *POSITION])["mean_return"].agg(
            mean_return="mean", sd="std", seeds="size"
        )
        self._sizes = (
            matrix.groupby("scenario")[POSITION].max().reindex(self.scenarios, fill_value=0)
        )
        maps = self._sizes["tested_on"]
        self._width = max([1, *maps[maps <= MAX_PRINTED_MAPS]])

    def scores(self, strategy: str, scenarios: list[str]) -> Array:
        """A, on the seeds that have finished all of these scenarios."""
        scores = complete(self.subject.scores(strategy, scenarios))
        return scores if all((s, strategy) in self._cells for s in scenarios) else scores[:0]

    def seeds_row(self, title: str, scenarios: list[str]) -> Row:
        counts = (
            self.subject.seed_count(len(self.scores(s, scenarios)), s, scenarios)
            for s in self.strategies
        )
        return [title, "seeds", *(Cell(count, span=self._width) for count in counts)]

    def ranked_row(self, values: dict[str, float], texts: dict[str, str]) -> Row:
        styles = ranks(values, self.subject.failing)
        return ["", "A", *(Cell(texts[s], styles[s], self._width) for s in self.strategies)]

    def section(self, scenario: str, values: dict[Any, float]) -> list[Row]:
        rows = [self.seeds_row(self.subject.title(scenario), [scenario])]
        trained, tested = self._sizes.loc[scenario]
        for after in range(1, trained + 1 if tested <= MAX_PRINTED_MAPS else 1):
            cells = [
                Cell(
                    number(values.get((scenario, s, after, on), np.nan)) if on <= tested else "",
                    "shaded" if on <= after else "plain",
                )
                for s in self.strategies
                for on in range(1, self._width + 1)
            ]
            rows.append(["", f"M{after}", *cells])
        return rows

    def table(
        self, name: str, caption: str, sections: list[list[Row]], data: pd.DataFrame
    ) -> Table:
        maps = [f"M{map}" for map in range(1, self._width + 1)]
        if self._sizes["tested_on"].min() > MAX_PRINTED_MAPS:
            maps = [""]
        header = ["Scenario", "After", *maps * len(self.strategies)]
        groups = [Cell(self.subject.label(s), span=self._width) for s in self.strategies]
        if self._sizes["tested_on"].max() > MAX_PRINTED_MAPS:
            caption += f" Matrices of more than {MAX_PRINTED_MAPS} maps are in the CSV only."
        return Table(name, caption, header, sections, data, self.strategies, 2, groups)


def _table2(grid: _Grid) -> Table:
    returns, sections, scores = grid.values["mean_return"].to_dict(), [], []
    for scenario in grid.scenarios:
        a = {s: mean(grid.scores(s, [scenario])).value for s in grid.strategies}
        row = grid.ranked_row(a, {s: number(value, 2) for s, value in a.items()})
        sections.append([*grid.section(scenario, returns), row])
        scores += [(scenario, *item) for item in a.items()]

    averages, texts, rows = {}, {}, []
    for strategy in grid.strategies:
        whole = grid.scores(strategy, grid.scenarios)
        value, sd = mean(whole).value, whole.mean(axis=0).std() if len(whole) else np.nan
        averages[strategy] = value
        texts[strategy] = f"{value:z.2f} ± {sd:.2f}" if len(whole) else MISSING
        rows.append((strategy, value, sd, len(whole)))
    sections.append([grid.seeds_row("Avg. A", grid.scenarios), grid.ranked_row(averages, texts)])

    data = (
        grid.values[["mean_return", "seeds"]]
        .reset_index()
        .merge(pd.DataFrame(scores, columns=[*CELL, "A"]))
        .merge(pd.DataFrame(rows, columns=["strategy", "avg_A", "avg_A_sd", "avg_A_seeds"]))
    )
    caption = (
        "Mean test return on each map (columns) after training on each map (rows). A is the mean "
        "of the lower triangle. Avg. A is its mean ± population SD over the scenarios, on the "
        f"seeds that have finished all of them. {RANKS}"
    )
    return grid.table("table2", caption, sections, data)


def _table3(grid: _Grid) -> Table:
    spreads = grid.values["sd"].to_dict()
    sections = [grid.section(scenario, spreads) for scenario in grid.scenarios]
    caption = "Sample SD over seeds of each mean test return. It takes two seeds."
    return grid.table("table3", caption, sections, grid.values[["sd", "seeds"]].reset_index())


def _table4(subject: Subject, cells: list[tuple[str, str]]) -> Table:
    rows: list[Row] = []
    data = []
    for scenario, strategy in cells:
        a = pd.Series(subject.scores(strategy, [scenario]).ravel()).dropna()
        data.append((scenario, strategy, a.mean(), a.std(), len(a)))
        names = subject.title(scenario), subject.label(strategy)
        seeds = subject.seed_count(len(a), strategy, [scenario])
        rows.append([*names, number(a.mean(), 2), number(a.std(), 2), seeds])
    return Table(
        "table4",
        "Training on all maps at once: mean test return over the maps, and its SD over seeds.",
        ["Scenario", "Strategy", "Return", "SD", "Seeds"],
        [rows],
        pd.DataFrame(data, columns=[*CELL, "mean_return", "sd", "seeds"]),
        strategies=[strategy for _, strategy in cells],
        keys=2,
    )


def table5(subject: Subject) -> Table:
    """The settings of the finished runs, and the planned ones of those that are lacking."""
    plan, values = subject.plan, {}
    for scenario, strategy, _ in subject.lacking:
        if strategy in plan.experiment.known_strategies:
            job = plan.job(scenario, strategy)
            testing = plan.config.evaluation.model_dump(exclude_defaults=True)
            values[scenario, strategy] = job.training.model_dump() | job.options | testing
    for cell, (entry, *_) in subject.cells.items():
        values[cell] = training_settings(entry.run) | entry.run.options | entry.evaluation.settings
    data = pd.DataFrame(
        [(*cell, key, value) for cell, each in values.items() for key, value in each.items()],
        columns=[*CELL, "setting", "value"],
    )
    texts = {
        cell: {key: setting_text(value) for key, value in each.items() if value != {}}
        for cell, each in values.items()
    }
    trained = [each for (_, strategy), each in texts.items() if strategy in subject.trained_here]
    shared = {
        key: text
        for key, text in (trained[0].items() if len(trained) > 1 else ())
        if key not in MAIN_SETTINGS
        and all(key in each for each in trained)
        and all(each.get(key, text) == text for each in texts.values())
    }
    sections: list[list[Row]] = []
    for scenario in subject.scenarios:
        columns = [texts.get((scenario, strategy), {}) for strategy in subject.strategies]
        keys = dict.fromkeys(key for column in columns for key in column if key not in shared)
        title = subject.title(scenario)
        sections.append([[title, key, *(c.get(key, "") for c in columns)] for key in keys])
    caption = "The settings of each scenario and strategy."
    if shared:
        caption += f" All trained here share: {', '.join(map(' '.join, shared.items()))}."
    header = ["Scenario", "Setting", *map(subject.label, subject.strategies)]
    return Table("table5", caption, header, sections, data, keys=2, compares=False)


def paper_tables(subject: Subject) -> Iterator[Table]:
    """Tables 2 to 4."""
    cells = [
        (scenario, strategy)
        for scenario in subject.scenarios
        for strategy in subject.strategies
        if subject.expects(strategy, [scenario])
    ]
    if in_turn := [cell for cell in cells if not subject.is_joint(*cell)]:
        grid = _Grid(subject, in_turn)
        yield from (_table2(grid), _table3(grid))
    if together := [cell for cell in cells if subject.is_joint(*cell)]:
        yield _table4(subject, together)
