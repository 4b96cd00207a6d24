"""A page that sets the results beside the paper's, with a verdict on each of its claims."""

from itertools import product

import numpy as np
import pandas as pd

from crlmaze.analysis.data import (
    CELL,
    OURS,
    PAPER_SCENARIOS,
    PAPER_STRATEGIES,
    Results,
    Stored,
    label,
    paper_matrix,
)
from crlmaze.analysis.metrics import matrix_metrics
from crlmaze.analysis.report.comparisons import INTERVALS, with_interval
from crlmaze.analysis.report.departures import departures_table
from crlmaze.analysis.report.markup import MISSING, Row, Table, number
from crlmaze.analysis.report.tables import POSITION
from crlmaze.analysis.statistics import MIN_SEEDS, Estimate, bootstrap, by_seed, paired_difference

# How far below Sup still counts as close. The paper's gap is 54.
CLOSE = 100
DIAGONAL_TOLERANCE, DIAGONAL_SHARE, AVERAGE_TOLERANCE = 500, 0.8, 300
UNRESOLVED = "Not resolved at this number of seeds"
GROUPS = {label(s): [s] for s in PAPER_SCENARIOS} | {"Avg. A": PAPER_SCENARIOS}


def verdict(differences: list[Estimate], margin: float = 0) -> str:
    """On a claim that every one of these differences is above -margin."""
    if any(difference.high < -margin for difference in differences):
        return "Contradicted"
    return (
        "Supported" if all(difference.low > -margin for difference in differences) else UNRESOLVED
    )


def _claims(metrics: pd.DataFrame) -> Table:
    scores = {s: by_seed(metrics, s, PAPER_SCENARIOS) for s in (*PAPER_STRATEGIES, "multienv")}
    for scenario in PAPER_SCENARIOS:
        columns = [by_seed(metrics, strategy, [scenario]) for strategy in PAPER_STRATEGIES]
        scores[scenario] = pd.concat(columns, axis=1).dropna()
    claims = [
        ("Sup is best on average", [("sup", s) for s in ("naive", "static", "unsup")], 0),
        (f"Unsup comes close to Sup (within {CLOSE})", [("unsup", "sup")], CLOSE),
        ("Unsup beats Naive and Static", [("unsup", "naive"), ("unsup", "static")], 0),
        ("Multienv bounds them all", [("multienv", s) for s in PAPER_STRATEGIES], 0),
        ("Light is hardest", [(s, "light") for s in PAPER_SCENARIOS if s != "light"], 0),
        ("Object is easiest", [("object", s) for s in PAPER_SCENARIOS if s != "object"], 0),
    ]
    rows: list[Row] = []
    for claim, pairs, margin in claims:
        differences = [paired_difference(scores[x], scores[y]) for x, y in pairs]
        evidence = [
            f"{label(x)} minus {label(y)}: {with_interval(difference)}, n={difference.seeds}"
            for (x, y), difference in zip(pairs, differences, strict=True)
        ]
        rows.append([claim, verdict(differences, margin), "; ".join(evidence)])
    caption = (
        "Differences in A on the n seeds that both sides have finished, with Student's 95% "
        f"interval from {MIN_SEEDS} seeds on. A claim is supported if all of its intervals agree "
        "with it, and contradicted if one rules it out."
    )
    return Table(
        "claims", caption, ["The paper's claim", "Verdict", "Evidence"], [rows], pd.DataFrame()
    )


def _ours(metrics: pd.DataFrame) -> Table:
    rows: list[Row] = []
    for title, scenarios in GROUPS.items():
        scores = {s: by_seed(metrics, s, scenarios).mean(axis=1) for s in (OURS, *PAPER_STRATEGIES)}
        if (paired := pd.DataFrame(scores).dropna()).empty:
            continue
        best = str(paired[PAPER_STRATEGIES].mean().idxmax())
        lead = paired_difference(paired[[OURS]], paired[[best]])
        rows.append(
            [
                title,
                str(lead.seeds),
                number(paired[OURS].mean()),
                f"{number(paired[best].mean())} ({label(best)})",
                with_interval(lead),
            ]
        )
    caption = (
        "A on the seeds that all five strategies have finished, with Student's 95% interval "
        f"from {MIN_SEEDS} seeds on."
    )
    header = ["", "Seeds", label(OURS), "Best of the paper's four, as we run them", "Difference"]
    return Table("ours", caption, header, [rows], pd.DataFrame())


def _scores(metrics: pd.DataFrame) -> tuple[Table, list[float]]:
    paper = paper_matrix().groupby(CELL).apply(lambda rows: matrix_metrics(rows)["A"])
    rows: list[Row] = []
    gaps = []
    for title, scenarios in GROUPS.items():
        rows.append([title])
        for strategy in PAPER_STRATEGIES:
            ours = bootstrap(by_seed(metrics, strategy, scenarios))
            theirs = float(np.mean([paper[scenario, strategy] for scenario in scenarios]))
            rows[-1] += [
                f"{with_interval(ours)}, n={ours.seeds}" if ours.seeds else MISSING,
                number(theirs),
            ]
            if len(scenarios) > 1 and ours.seeds:
                gaps.append(ours.value - theirs)
    header = ["", *(text for strategy in PAPER_STRATEGIES for text in (label(strategy), "paper"))]
    return Table(
        "a",
        "A, with n seeds of ours and 10 runs of the paper's. The paper's is computed from its "
        f"rounded cells, so it can differ by 1 from the A that it prints. {INTERVALS}",
        header,
        [rows],
        pd.DataFrame(),
    ), gaps


def _cells(cells: pd.DataFrame) -> Table:
    groups = dict(list(cells.groupby([*CELL, "trained_through"])))
    rows: list[Row] = []
    for scenario, strategy, after in product(PAPER_SCENARIOS, PAPER_STRATEGIES, (1, 2, 3)):
        if (row := groups.get((scenario, strategy, after))) is not None:
            texts = [f"{cell.ours:.0f} ({cell.mean_return:.0f})" for cell in row.itertuples()]
            rows.append(
                [label(scenario), label(strategy), str(row["seeds"].max()), f"M{after}", *texts]
            )
    header = ["Scenario", "Strategy", "Seeds", "After", "M1", "M2", "M3"]
    caption = "Our mean test return, with the paper's in parentheses."
    return Table("cells", caption, header, [rows], cells)


def reproduction_page(results: Results, studies: list[Stored]) -> str | None:
    ours = results.matrix.groupby([*CELL, *POSITION], as_index=False)["mean_return"].agg(
        ours="mean", seeds="size"
    )
    cells = ours.merge(paper_matrix(), on=[*CELL, *POSITION])
    if cells.empty:
        return None
    diagonal = cells[cells["trained_through"] == cells["tested_on"]]
    errors = diagonal["ours"] - diagonal["mean_return"]
    near = int((errors.abs() <= DIAGONAL_TOLERANCE).sum())
    scores, gaps = _scores(results.metrics)
    studied = [Results(studies).metrics] if studies else []
    further = {
        "Two departures": departures_table(pd.concat([results.metrics, *studied])),
        "Beyond the paper": _ours(results.metrics),
    }
    return "\n".join(
        [
            "# Our results beside the paper's\n",
            f"Generated from {len(results.stored)} runs. The paper's figures are from "
            "Table 2 of Lomonaco et al. (2020).\n",
            "## Claims\n",
            _claims(results.metrics).markdown(),
            "## Agreement\n",
            f"- Diagonal cells within {DIAGONAL_TOLERANCE} of the paper's: "
            f"{near} of {len(errors)} ({near / len(errors):.0%}; we expect {DIAGONAL_SHARE:.0%}). "
            f"Ours minus the paper's is {errors.mean():.0f} on average.",
            f"- Avg. A within {AVERAGE_TOLERANCE} of the paper's, which we expect of all: "
            f"{sum(abs(gap) <= AVERAGE_TOLERANCE for gap in gaps)} of {len(gaps)}.\n",
            "## A\n",
            scores.markdown(),
            *(f"## {title}\n\n{t.markdown()}" for title, t in further.items() if t.sections[0]),
            "## Every cell\n",
            _cells(cells).markdown(),
        ]
    )
