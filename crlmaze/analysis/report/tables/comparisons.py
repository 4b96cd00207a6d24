"""Tables beyond the paper's that set strategies against each other, with intervals."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from crlmaze.analysis.metrics import METRICS
from crlmaze.analysis.report.estimates import (
    INTERVALS,
    MAX_ALL_PAIRS,
    by_cell,
    estimates,
    improvements,
    ranking,
    sweep_scenarios,
)
from crlmaze.analysis.report.notes import listed, usual_seeds
from crlmaze.analysis.report.subject import Subject, setting_text, with_average
from crlmaze.analysis.report.table import Cell, Row, Table, number, ranks, with_interval
from crlmaze.analysis.report.tables.paper import RANKS
from crlmaze.analysis.statistics import NO_ESTIMATE, Array, Estimate, interquartile_mean, mean
from crlmaze.analysis.transfer import references

BRACKETS = f"Brackets hold {INTERVALS}. The average takes the seeds finished in all scenarios."
# With more, the head-to-head table leaves its intervals to the CSV.
MAX_SPELLED_OUT = 6


class _Column(NamedTuple):
    title: str
    metric: str
    statistic: Callable[[Array], Estimate] = mean
    digits: int = 0


METRIC_COLUMNS = {name: _Column(title, name) for name, title in METRICS.items()} | {
    "A_iqm": _Column("Interquartile mean of A", "A", interquartile_mean),
    "stream_return": _Column("Stream return", "stream_return"),
}
TRANSFER_COLUMNS = {
    name: _Column(title, name, digits=2)
    for name, title in [
        ("auc_transfer", "Forward transfer"),
        ("normalised_A", "Normalised A"),
        ("normalised_final", "Normalised final"),
    ]
}


def comparison_tables(subject: Subject) -> Iterator[Table]:
    yield _scores(subject)
    caption = f"Means over seeds. {BRACKETS} {RANKS} For forgetting, the lowest is best."
    defined = {k: c for k, c in METRIC_COLUMNS.items() if subject.metrics[c.metric].notna().any()}
    yield _metrics(subject, "metrics", caption, defined)
    if reference := references(subject.stored):
        caption = (
            "Scores on which random play is 0, and 1 is the test return of learning each map anew "
            f"({listed(map(subject.title, dict.fromkeys(reference.values())))}), which must be "
            "higher. Forward transfer is the gain in area under the learning curve; it needs a log "
            f"as long as that reference's. {BRACKETS} {RANKS}"
        )
        yield _metrics(subject, "transfer", caption, TRANSFER_COLUMNS)
    if len(subject.strategies) > 1:
        yield _improvement(subject)
    for sweep in subject.plan.experiment.sweeps:
        if sweep_scenarios(subject, sweep):
            yield _ranking(subject, sweep)


def _with_scores(subject: Subject, table: Table, names: list[str], scenarios: list[str]) -> Table:
    """To a table with a row for each of these strategies, add its A in each scenario."""
    groups = with_average(scenarios)
    found = {(g, s): mean(subject.scores(s, each)) for g, each in groups.items() for s in names}
    usual = usual_seeds(estimate.seeds for estimate in found.values())
    table.keys = len(table.header)
    for group, each in groups.items():
        table.header.append(subject.title(group))
        styles = ranks({s: found[group, s].value for s in names}, subject.failing)
        for row, name in zip(table.sections[0], names, strict=True):
            estimate = found[group, name]
            seeds = subject.seed_count(estimate.seeds, name, each)
            is_odd = estimate.seeds > 0 and seeds != str(usual)
            row.append(Cell(with_interval(estimate) + f", n={seeds}" * is_odd, styles[name]))
    table.caption += f" Means over n={usual} seeds, unless stated. {BRACKETS} {RANKS}"
    return table


def _scores(subject: Subject) -> Table:
    rows: list[Row] = [[subject.label(name)] for name in subject.strategies]
    caption = "A, the mean test return on the maps seen so far."
    if any(subject.is_joint(*cell) for cell in subject.cells):
        caption += " For training on all maps at once, it is the mean over the maps at the end."
    table = Table("scores", caption, ["Strategy"], [rows], estimates(subject))
    return _with_scores(subject, table, subject.strategies, subject.scenarios)


def _ranking(subject: Subject, sweep: str) -> Table:
    data, variants = ranking(subject, sweep), subject.plan.experiment.sweeps[sweep]
    names = list(data["strategy"])
    rows: list[Row] = [
        [number(rank) + subject.marks(name), *map(setting_text, variants[name].values())]
        for name, rank in zip(names, data["rank"], strict=True)
    ]
    caption = (
        f"A in the sweep of {subject.title(sweep)}, ranked by the last column. The winner's score "
        "is biased upward, so confirm it on other seeds."
    )
    table = Table(f"sweep_{sweep}", caption, ["Rank", *variants[names[0]]], [rows], data, names)
    return _with_scores(subject, table, names, sweep_scenarios(subject, sweep))


def _metrics(subject: Subject, name: str, caption: str, columns: dict[str, _Column]) -> Table:
    frames = {key: estimates(subject, c.metric, c.statistic) for key, c in columns.items()}
    found = {key: by_cell(frame) for key, frame in frames.items()}
    sections = []
    for group, scenarios in subject.groups.items():
        names = [s for s in subject.strategies if subject.expects(s, scenarios)]
        seeds = {s: mean(subject.scores(s, scenarios)).seeds for s in names}
        rows: dict[str, Row] = {
            s: [subject.title(group), subject.label(s), subject.seed_count(seeds[s], s, scenarios)]
            for s in names
        }
        for key, column in columns.items():
            sign = -1 if key == "forgetting" else 1
            styles = ranks({s: sign * found[key][group, s].value for s in names}, subject.failing)
            for s, row in rows.items():
                row.append(Cell(_text(found[key][group, s], seeds[s], column.digits), styles[s]))
        sections.append(list(rows.values()))
    data = pd.concat(frame.assign(metric=key) for key, frame in frames.items())
    data = data.loc[data["seeds"] > 0, ["scenario", "strategy", "metric", *Estimate._fields]]
    header = ["Scenario", "Strategy", "Seeds", *(column.title for column in columns.values())]
    return Table(name, caption, header, sections, data.reset_index(drop=True), keys=3)


def _text(estimate: Estimate, usual: int, digits: int) -> str:
    is_odd = estimate.seeds not in (0, usual)
    return with_interval(estimate, digits) + f", n={estimate.seeds}" * is_odd


def _improvement(subject: Subject) -> Table:
    names, data = subject.strategies, improvements(subject)
    found, is_brief = by_cell(data), MAX_SPELLED_OUT < len(names) <= MAX_ALL_PAIRS
    rivals = names if len(names) <= MAX_ALL_PAIRS else names[:1]
    usual = usual_seeds(data["seeds"])

    def cell(x: str, y: str) -> Cell:
        estimate = found.get((x, y), NO_ESTIMATE)

        shown = estimate._replace(low=np.nan) if is_brief else estimate
        return Cell(
            "" if x == y else _text(shown, usual, 2), "best" if estimate.low > 0.5 else "plain"
        )

    numbers = {name: str(index) for index, name in enumerate(names, 1)}
    rows: list[Row] = [
        [f"{numbers[x]}. " * is_brief + subject.label(x), *(cell(x, y) for y in rivals)]
        for x in names
    ]
    caption = (
        "The probability that the row's strategy has a higher A than the column's, on the same "
        f"scenario and seed, in the scenarios and the n={usual} seeds that both have finished. "
        f"{'The CSV holds' if is_brief else 'Brackets hold'} 95% intervals over seeds, and an "
        "entry is bold if its interval is above one half."
    )
    header = ["", *(numbers[y] if is_brief else subject.label(y) for y in rivals)]
    return Table("improvement", caption, header, [rows], data)
