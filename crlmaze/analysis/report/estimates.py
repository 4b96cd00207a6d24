"""The estimates that a table and a figure both show, as tidy frames."""

from collections.abc import Callable
from itertools import permutations

import numpy as np
import pandas as pd

from crlmaze.analysis.data import CELL
from crlmaze.analysis.report.subject import AVERAGE, Subject
from crlmaze.analysis.statistics import (
    MIN_SEEDS,
    Array,
    Estimate,
    mean,
    probability_of_improvement,
)

INTERVALS = f"95% intervals over seeds (none below {MIN_SEEDS})"
# Past this many strategies, each is set against the first alone, since pairs grow as the square.
MAX_ALL_PAIRS = 40


def estimates(
    subject: Subject, metric: str = "A", statistic: Callable[[Array], Estimate] = mean
) -> pd.DataFrame:
    """A row for each strategy in each scenario, and in all of them together."""
    rows = [
        (group, strategy, *statistic(subject.scores(strategy, scenarios, metric)))
        for group, scenarios in subject.groups.items()
        for strategy in subject.strategies
        if subject.expects(strategy, scenarios)
    ]
    return pd.DataFrame(rows, columns=[*CELL, *Estimate._fields])


def by_cell(frame: pd.DataFrame) -> dict[tuple[str, str], Estimate]:
    """By the first two columns."""
    return {row[:2]: Estimate(*row[-4:]) for row in frame.itertuples(index=False, name=None)}


def improvements(subject: Subject) -> pd.DataFrame:
    """How often one strategy beats another, in the scenarios that both have runs of."""
    names = subject.strategies
    scores = {name: subject.scores(name, subject.scenarios) for name in names}
    played = {name: ~np.isnan(each).all(axis=0) for name, each in scores.items()}
    pairs = (
        permutations(names, 2)
        if len(names) <= MAX_ALL_PAIRS
        else ((s, names[0]) for s in names[1:])
    )
    rows = [
        (x, y, int(both.sum()), *probability_of_improvement(scores[x][:, both], scores[y][:, both]))
        for x, y in pairs
        if (both := played[x] & played[y]).any()
    ]
    return pd.DataFrame(rows, columns=["strategy", "beats", "scenarios", *Estimate._fields])


def ranking(subject: Subject, sweep: str) -> pd.DataFrame:
    """A sweep's variants by their mean A over its scenarios. One with a failed run has no rank."""
    variants = subject.plan.experiment.sweeps[sweep]
    names = [name for name in subject.strategies if name in variants]
    scenarios = sweep_scenarios(subject, sweep)
    frame = pd.DataFrame(
        {"scenario": AVERAGE if len(scenarios) > 1 else scenarios[0], "strategy": name}
        | {f"setting_{key}": value for key, value in variants[name].items()}
        | mean(subject.scores(name, scenarios))._asdict()
        for name in names
    )
    sound = frame["value"].where(~frame["strategy"].isin(subject.failing))
    frame.insert(2, "rank", sound.rank(method="min", ascending=False))
    return frame.sort_values(["rank", "value"], ascending=[True, False])


def sweep_scenarios(subject: Subject, sweep: str) -> list[str]:
    """Empty if the sweep is no part of the report."""
    variants = subject.plan.experiment.sweeps[sweep]
    return [s for s in subject.scenarios if any(subject.expects(name, [s]) for name in variants)]
