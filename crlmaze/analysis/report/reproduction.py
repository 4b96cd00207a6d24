"""A page that sets the results beside the paper's."""

import sys
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd

from crlmaze.analysis.data import (
    CELL,
    PAPER_SCENARIOS,
    PAPER_STRATEGIES,
    POSITION,
    RUN,
    Results,
    paper_matrix,
)
from crlmaze.analysis.metrics import matrix_metrics
from crlmaze.analysis.report.claims import claims_table
from crlmaze.analysis.report.departures import VARIANTS, departures_table
from crlmaze.analysis.report.estimates import INTERVALS
from crlmaze.analysis.report.markup import escape_markdown, markdown
from crlmaze.analysis.report.notes import notes
from crlmaze.analysis.report.subject import AVERAGE, Subject, with_average
from crlmaze.analysis.report.table import MISSING, Row, Table, number, with_interval
from crlmaze.analysis.statistics import Scores, complete, mean

DIAGONAL_TOLERANCE, DIAGONAL_SHARE, AVERAGE_TOLERANCE = 500, 0.8, 300
GROUPS = with_average(PAPER_SCENARIOS)
BANK = "bank"
SHOWN = [*PAPER_STRATEGIES, "multienv", BANK, *VARIANTS]


def reproduction_page(subject: Subject) -> str | None:
    ours = subject.results.matrix.groupby([*CELL, *POSITION], as_index=False)["mean_return"].agg(
        ours="mean", seeds="size"
    )
    cells = ours.merge(paper_matrix(), on=[*CELL, *POSITION])
    if cells.empty:
        return None
    theirs = paper_matrix().groupby(CELL).apply(lambda rows: matrix_metrics(rows)["A"])
    paper = Scores(theirs.reset_index(name="A").assign(seed=0))
    studied = [Results(subject.studies).metrics] if subject.studies else []
    scores = Scores(pd.concat([subject.results.metrics, *studied]).drop_duplicates(RUN))
    sections: dict[str, Table | str] = {
        "Claims": claims_table(subject),
        "Agreement": _agreement(subject, cells, paper),
        "A": _scores(subject, paper),
        "Two departures": departures_table(subject, scores, paper),
        "Beyond the paper": _bank(subject),
        "Every cell": _cells(subject, cells),
    }
    opening = (
        f"{notes(subject, SHOWN)} {_testing(subject)} The paper's figures are from Table 2 of "
        "Lomonaco et al. (2020)."
    )
    lines = ["# These results beside the paper's\n", f"{escape_markdown(opening)}\n"]
    for title, part in sections.items():
        if isinstance(part, str):
            lines.append(f"## {title}\n\n{part}")
        elif part.sections[0]:
            lines.append(f"## {title}\n\n{markdown(part, width=sys.maxsize)}")
    return "\n".join(lines)


def _group_title(subject: Subject, group: str) -> str:
    return "Avg. A" if group == AVERAGE else subject.title(group)


def _testing(subject: Subject) -> str:
    # Bank keeps its own statistics, and takes no refresh.
    protocols = Counter(
        (entry.evaluation.settings["episodes"], entry.evaluation.settings.get("refresh_steps", 0))
        for entry in (*subject.stored, *subject.studies)
        if entry.run.strategy in SHOWN and entry.run.kind != BANK
    )
    return " ".join(
        f"{count} runs were tested on {episodes} episodes a map, after a refresh of batch norm's "
        f"statistics over {steps} steps."
        for (episodes, steps), count in protocols.most_common()
    )


def _agreement(subject: Subject, cells: pd.DataFrame, paper: Scores) -> str:
    diagonal = cells[cells["trained_through"] == cells["tested_on"]]
    errors = diagonal["ours"] - diagonal["mean_return"]
    near = int((errors.abs() <= DIAGONAL_TOLERANCE).sum())
    gaps = pd.Series(
        mean(subject.scores(s, PAPER_SCENARIOS) - paper(s, PAPER_SCENARIOS)).value
        for s in PAPER_STRATEGIES
    ).dropna()
    return (
        f"- Diagonal cells within {DIAGONAL_TOLERANCE} of the paper's: "
        f"{near} of {len(errors)} ({near / len(errors):.0%}; we expect {DIAGONAL_SHARE:.0%}). "
        f"They differ from the paper's by {errors.mean():+.0f} on average.\n"
        f"- Avg. A within {AVERAGE_TOLERANCE} of the paper's, which we expect of all: "
        f"{(gaps.abs() <= AVERAGE_TOLERANCE).sum()} of {len(gaps)}.\n"
    )


def _scores(subject: Subject, paper: Scores) -> Table:
    rows: list[Row] = []
    for group, scenarios in GROUPS.items():
        rows.append([_group_title(subject, group)])
        for strategy in PAPER_STRATEGIES:
            ours = mean(subject.scores(strategy, scenarios))
            seeds = subject.seed_count(ours.seeds, strategy, scenarios)
            rows[-1] += [
                f"{with_interval(ours)}, n={seeds}" if ours.seeds else MISSING,
                number(paper(strategy, scenarios).mean()),
            ]
    caption = (
        "A, with n seeds here and 10 runs in the paper. The paper's is computed from its rounded "
        f"cells, so it can differ by 1 from the A that it prints. Brackets hold {INTERVALS}."
    )
    header = ["", *(text for s in PAPER_STRATEGIES for text in (subject.label(s), "paper"))]
    return Table("a", caption, header, [rows])


def _bank(subject: Subject) -> Table:
    rows: list[Row] = []
    for group, scenarios in GROUPS.items():
        columns = [subject.scores(s, scenarios).mean(axis=1) for s in (*PAPER_STRATEGIES, BANK)]
        if not len(paired := complete(np.stack(columns, axis=1))):
            continue
        *means, bank = paired.mean(axis=0)
        best = int(np.argmax(means))
        rival = f"{number(means[best])} ({subject.label(PAPER_STRATEGIES[best])})"
        lead = with_interval(mean(paired[:, [-1]] - paired[:, [best]]))
        rows.append([_group_title(subject, group), str(len(paired)), number(bank), rival, lead])
    caption = f"A on the seeds that all five strategies have finished, with {INTERVALS}."
    header = [
        "",
        "Seeds",
        subject.label(BANK),
        "Best of the paper's four, as run here",
        "Difference",
    ]
    return Table("bank", caption, header, [rows])


def _cells(subject: Subject, cells: pd.DataFrame) -> Table:
    groups = dict(list(cells.groupby([*CELL, "trained_through"])))
    rows: list[Row] = []
    for scenario, strategy, after in product(PAPER_SCENARIOS, PAPER_STRATEGIES, (1, 2, 3)):
        if (row := groups.get((scenario, strategy, after))) is not None:
            texts = [f"{cell.ours:.0f} ({cell.mean_return:.0f})" for cell in row.itertuples()]
            seeds = subject.seed_count(row["seeds"].max(), strategy, [scenario])
            names = subject.title(scenario), subject.label(strategy)
            rows.append([*names, seeds, f"M{after}", *texts])
    header = ["Scenario", "Strategy", "Seeds", "After", "M1", "M2", "M3"]
    return Table("cells", "Mean test return, with the paper's in parentheses.", header, [rows])
