"""What two of our departures from the authors' code change, as config/studies measures it."""

import pandas as pd

from crlmaze.analysis.data import label
from crlmaze.analysis.report.comparisons import with_interval
from crlmaze.analysis.report.markup import Row, Table, number
from crlmaze.analysis.statistics import MIN_SEEDS, by_seed, paired_difference, spread_ratio

SCENARIO = "texture"
# Each variant, the strategy that it varies, and how.
VARIANTS = {
    "sup_same_start": ("sup", "the same initial weights in every run"),
    "static_first_term": ("static", "the first consolidation alone"),
}


def departures_table(metrics: pd.DataFrame) -> Table:
    rows: list[Row] = []
    for variant, (strategy, change) in VARIANTS.items():
        scores = {s: by_seed(metrics, s, [SCENARIO])[SCENARIO] for s in (strategy, variant)}
        if (paired := pd.DataFrame(scores).dropna()).empty:
            continue
        difference = paired_difference(paired[[variant]], paired[[strategy]])
        ratio = spread_ratio(paired[variant], paired[strategy])
        rows += [
            [label(strategy), *_summary(paired[strategy]), "", ""],
            [
                f"... with {change}",
                *_summary(paired[variant]),
                with_interval(difference),
                with_interval(ratio, 2),
            ],
        ]
    caption = (
        f"A on {label(SCENARIO)}, as we run a strategy and as the authors' code does, on the seeds "
        f"that both have finished. From {MIN_SEEDS} seeds on, the difference has Student's paired "
        "95% interval, and the ratio of the sample SDs has the F distribution's, which takes the "
        "runs as independent."
    )
    header = ["", "Each seed", "Mean", "SD", "Difference", "Ratio of SDs"]
    return Table("departures", caption, header, [rows], pd.DataFrame())


def _summary(scores: pd.Series) -> list[str]:
    return [", ".join(map(number, scores)), number(scores.mean()), number(scores.std())]
