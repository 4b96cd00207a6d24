"""The paper's Tables 2 to 5."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from crlmaze.analysis.data import CELL, Results, label, scenario_order, strategy_order
from crlmaze.analysis.metrics import average_a
from crlmaze.analysis.report.markup import MISSING, Cell, Row, Style, Table, number
from crlmaze.config.settings import Evaluation, Job

POSITION = ["trained_through", "tested_on"]
# Past this many maps a matrix is too wide to print; the CSV and the heat maps still have it.
MAX_PRINTED_MAPS = 6


def _ranked(values: dict[str, float], texts: dict[str, str]) -> dict[str, Cell]:
    known = sorted((v for v in set(values.values()) if not np.isnan(v)), reverse=True)
    styles: dict[float, Style] = (
        dict(zip(known, ("best", "second"), strict=False)) if len(values) > 1 else {}
    )
    return {name: Cell(text, styles.get(values[name], "plain")) for name, text in texts.items()}


class _Grid:
    """The layout that Tables 2 and 3 share: a matrix for each scenario and strategy."""

    def __init__(self, matrix: pd.DataFrame) -> None:
        self.cells = matrix.groupby([*CELL, *POSITION])["mean_return"].agg(["mean", "std", "size"])
        self.scenarios = scenario_order(matrix["scenario"])
        self.strategies = strategy_order(matrix["strategy"])
        self.sizes = matrix.groupby("scenario")[POSITION].max()
        maps = self.sizes["tested_on"]
        self.width = max(maps[maps <= MAX_PRINTED_MAPS], default=1)
        self.header = ["Scenario", "After"] + [
            f"{label(strategy)} M{map}"
            if map == 1 and self.width > 1
            else f"M{map}"
            if map > 1
            else label(strategy)
            for strategy in self.strategies
            for map in range(1, self.width + 1)
        ]

    def per_strategy(self, first: str, second: str, cells: dict[str, Cell]) -> Row:
        gap = [""] * (self.width - 1)
        return [first, second, *(c for s in self.strategies for c in (cells.get(s, MISSING), *gap))]

    def section(self, scenario: str, column: str) -> list[Row]:
        values, seeds = self.cells[column].loc[scenario], self.cells["size"].loc[scenario]
        counts = {str(s): Cell(str(n)) for s, n in seeds.groupby("strategy").max().items()}
        rows = [self.per_strategy(label(scenario), "seeds", counts)]
        trained, tested = self.sizes.loc[scenario]
        for after in range(1, trained + 1 if tested <= MAX_PRINTED_MAPS else 1):
            cells = [
                Cell(
                    number(values.get((s, after, on), np.nan)), "shaded" if on <= after else "plain"
                )
                if on <= tested
                else Cell("")
                for s in self.strategies
                for on in range(1, self.width + 1)
            ]
            rows.append(["", f"M{after}", *cells])
        return rows

    def data(self, column: str, name: str) -> pd.DataFrame:
        return self.cells[[column, "size"]].set_axis([name, "seeds"], axis=1).reset_index()


def table2(matrix: pd.DataFrame, metrics: pd.DataFrame) -> Table:
    grid = _Grid(matrix)
    a = (
        metrics.groupby(CELL)["A"]
        .mean()
        .unstack()
        .reindex(index=grid.scenarios, columns=grid.strategies)
    )
    sections = []
    for scenario in grid.scenarios:
        values = a.loc[scenario].to_dict()
        cells = _ranked(values, {s: number(value, 2) for s, value in values.items()})
        sections.append([*grid.section(scenario, "mean"), grid.per_strategy("", "A", cells)])
    averages = {strategy: average_a(a[strategy].tolist()) for strategy in grid.strategies}
    texts = {
        s: MISSING if np.isnan(m) else f"{m:.2f} ± {sd:.2f}" for s, (m, sd) in averages.items()
    }
    cells = _ranked({strategy: mean for strategy, (mean, _) in averages.items()}, texts)
    sections.append([grid.per_strategy("Avg. A", "", cells)])

    data = grid.data("mean", "mean_return").merge(a.stack().rename("A").reset_index())
    data[["avg_A", "avg_A_sd"]] = [averages[strategy] for strategy in data["strategy"]]
    caption = (
        "Mean test return on each map (columns) after training on each map (rows). A is "
        "the mean of the lower triangle; the best is in bold and the second best is marked. "
        "Avg. A is the mean ± population SD over the scenarios shown."
    )
    return Table("table2", caption, grid.header, sections, data)


def table3(matrix: pd.DataFrame) -> Table:
    grid = _Grid(matrix)
    sections = [grid.section(scenario, "std") for scenario in grid.scenarios]
    caption = "Sample SD over seeds of each mean test return. It takes two seeds."
    return Table("table3", caption, grid.header, sections, grid.data("std", "sd"))


def table4(metrics: pd.DataFrame) -> Table:
    scores = metrics.groupby(CELL)["A"].agg(mean_return="mean", sd="std", seeds="size")
    scores = scores.reindex(scenario_order(metrics["scenario"]), level="scenario").reset_index()
    rows: list[Row] = [
        [label(scenario), label(strategy), number(mean, 2), number(sd, 2), str(seeds)]
        for scenario, strategy, mean, sd, seeds in scores.itertuples(index=False)
    ]
    caption = (
        "Training on all maps at once: mean test return over the maps, "
        "and its sample SD over seeds."
    )
    return Table(
        "table4", caption, ["Scenario", "Strategy", "Return", "SD", "Seeds"], [rows], scores
    )


def table5(settings: Iterable[tuple[str, str, dict[str, object]]]) -> Table:
    """From each scenario and strategy's settings."""
    values = {(scenario, strategy): each for scenario, strategy, each in settings}
    strategies = strategy_order(strategy for _, strategy in values)
    sections: list[list[Row]] = []
    for scenario in scenario_order(scenario for scenario, _ in values):
        columns = [values.get((scenario, strategy), {}) for strategy in strategies]
        keys = dict.fromkeys(key for column in columns for key in column)
        sections.append(
            [
                ["" if index else label(scenario), key, *(_setting(c.get(key)) for c in columns)]
                for index, key in enumerate(keys)
            ]
        )
    data = pd.DataFrame(
        [(*cell, key, value) for cell, each in values.items() for key, value in each.items()],
        columns=[*CELL, "setting", "value"],
    )
    header = ["Scenario", "Setting", *map(label, strategies)]
    return Table("table5", "The settings of each scenario and strategy.", header, sections, data)


def _setting(value: object) -> str:
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def paper_tables(results: Results, planned: list[tuple[Job, Evaluation]]) -> list[Table]:
    """Table 5 gives the settings of the finished runs, or with none, of the planned ones."""
    if not results.stored:
        return [
            table5(
                (j.scenario, j.strategy, j.training.model_dump() | j.options | e.model_dump())
                for j, e in planned
            )
        ]
    joint = results.runs.loc[results.runs["joint"], "strategy"]
    in_turn, together = (
        results.metrics[results.metrics["strategy"].isin(joint) == flag] for flag in (False, True)
    )
    tables = []
    if len(in_turn):
        matrix = results.matrix[~results.matrix["strategy"].isin(joint)]
        tables += [table2(matrix, in_turn), table3(matrix)]
    if len(together):
        tables.append(table4(together))
    used = (
        (r.scenario, r.strategy, r.training | r.options | e.settings)
        for _, r, e, *_ in results.stored
    )
    return [*tables, table5(used)]
