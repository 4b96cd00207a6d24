"""The paper's claims, and what the runs say of each."""

import math

import numpy as np

from crlmaze.analysis.data import PAPER_SCENARIOS, PAPER_STRATEGIES
from crlmaze.analysis.report.subject import Subject
from crlmaze.analysis.report.table import Row, Table, with_interval
from crlmaze.analysis.statistics import MAX_SEEDS, MIN_SEEDS, Estimate, mean, seeds_to_exclude

# How far below Sup still counts as close. The paper's gap is 54.
CLOSE = 100
# Each holds if, in all of its pairs, the first minus the second is above -margin.
CLAIMS = [
    ("Sup is best on average", [("sup", s) for s in ("naive", "static", "unsup")], 0),
    (f"Unsup comes close to Sup (within {CLOSE})", [("unsup", "sup")], CLOSE),
    ("Unsup beats Naive and Static", [("unsup", "naive"), ("unsup", "static")], 0),
    ("Multienv bounds them all", [("multienv", s) for s in PAPER_STRATEGIES], 0),
    ("Light is hardest", [(s, "light") for s in PAPER_SCENARIOS if s != "light"], 0),
    ("Object is easiest", [("object", s) for s in PAPER_SCENARIOS if s != "object"], 0),
]


def verdict(differences: list[Estimate], margin: float = 0) -> str:
    """On a claim that every one of these differences is above -margin."""
    if any(difference.high < -margin for difference in differences):
        return "Contradicted"
    if all(difference.low > -margin for difference in differences):
        return "Supported"
    if any(difference.seeds < MIN_SEEDS for difference in differences):
        return f"Open: it takes at least {MIN_SEEDS} seeds to judge"
    # One difference can contradict a claim, but it takes all of them to support it.
    against = [seeds_to_exclude(d, -margin) for d in differences if d.value < -margin]
    seeds = min(against) if against else max(seeds_to_exclude(d, -margin) for d in differences)
    if math.isinf(seeds):
        return f"Open: {MAX_SEEDS:,} seeds would not settle it"
    return f"Open: {seeds:,.0f} seeds would {'contradict' if against else 'support'} it"


def claims_table(subject: Subject) -> Table:
    scores = {s: subject.scores(s, PAPER_SCENARIOS) for s in (*PAPER_STRATEGIES, "multienv")}
    for scenario in PAPER_SCENARIOS:
        scores[scenario] = np.hstack([subject.scores(s, [scenario]) for s in PAPER_STRATEGIES])
    rows: list[Row] = []
    for claim, pairs, margin in CLAIMS:
        differences = [mean(scores[x] - scores[y]) for x, y in pairs]
        evidence = [
            f"{subject.label(x)} minus {subject.label(y)}: {with_interval(d)}, n={d.seeds}"
            for (x, y), d in zip(pairs, differences, strict=True)
        ]
        rows.append([claim, verdict(differences, margin), "; ".join(evidence)])
    caption = (
        "Differences in A on the n seeds that both sides have finished, with Student's 95% "
        f"interval from {MIN_SEEDS} seeds on. A claim is supported if all of its intervals agree "
        "with it, and contradicted if one rules it out. An open claim has the number of seeds, in "
        "all, that would settle it if the present means and SDs held. Both are uncertain, so that "
        "is a rough guide."
    )
    return Table("claims", caption, ["The paper's claim", "Verdict", "Evidence"], [rows])
