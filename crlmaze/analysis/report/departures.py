"""What two of our departures from the authors' code change, as config/studies measures it."""

import numpy as np
import pandas as pd

from crlmaze.analysis.data import PAPER_SCENARIOS
from crlmaze.analysis.report.subject import Subject
from crlmaze.analysis.report.table import Row, Table, number, with_interval
from crlmaze.analysis.statistics import MIN_SEEDS, Array, Scores, complete, mean, spread_ratio

# Each variant, the strategy that it varies, and how.
VARIANTS = {
    "sup_same_start": ("sup", "the same initial weights in every run"),
    "static_first_term": ("static", "the first consolidation alone"),
}


def departures_table(subject: Subject, scores: Scores, paper: Scores) -> Table:
    """`scores` has the studies' runs too."""
    rows: list[Row] = []
    for variant, (strategy, change) in VARIANTS.items():
        for scenario in PAPER_SCENARIOS:
            paired = complete(np.hstack([scores(s, [scenario]) for s in (strategy, variant)]))
            if not len(paired):
                continue
            ours, theirs = np.hsplit(paired, 2)
            published = number(paper(strategy, [scenario]).item())
            rows += [
                [subject.title(scenario), subject.label(strategy), *_summary(ours), published],
                [
                    "",
                    f"... with {change}",
                    *_summary(theirs),
                    published,
                    with_interval(mean(theirs - ours)),
                    with_interval(spread_ratio(theirs, ours), 2),
                ],
            ]
    caption = (
        "A as we run a strategy and as the authors' code does, on the seeds that both have "
        f"finished. From {MIN_SEEDS} seeds on, the difference has Student's paired 95% interval, "
        "and the ratio of the sample SDs has the F distribution's, which takes the runs as "
        "independent and normal."
    )
    header = ["Scenario", "", "Each seed", "Mean", "SD", "Paper", "Difference", "Ratio of SDs"]
    return Table("departures", caption, header, [rows], keys=2)


def _summary(values: Array) -> list[str]:
    scores = pd.Series(values.ravel())
    return [", ".join(map(number, scores)), number(scores.mean()), number(scores.std())]
