"""Estimates with 95% intervals over seeds. docs/results.md gives their measured coverage.

Arrays are [seeds, scenarios]. A seed's runs share their initial weights, so the seed is the unit
that counts as independent, and one that lacks a scenario (NaN) is left out whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

MIN_SEEDS = 3
MAX_SEEDS = 10_000
TAIL = 0.025

Array = NDArray[np.float64]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    seeds: int


NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan, 0)


class Scores:
    """Metrics, a row for each run, as arrays in which a seed always has the same row."""

    def __init__(self, metrics: pd.DataFrame) -> None:
        wide = metrics.set_index(["seed", "scenario", "strategy"]).unstack([1, 2])
        self._columns = dict(zip(wide.columns, wide.to_numpy(float).T, strict=True))
        self._absent = np.full(len(wide), np.nan)

    def __call__(self, strategy: str, scenarios: Sequence[str], metric: str = "A") -> Array:
        columns = [self._columns.get((metric, s, strategy), self._absent) for s in scenarios]
        return np.stack(columns, axis=1)


def complete(values: Array) -> Array:
    return values[~np.isnan(values).any(axis=1)]


def mean(values: Array) -> Estimate:
    """With Student's interval. For a paired difference, pass `first - second`."""
    by_seed = complete(values).mean(axis=1)
    return _student(by_seed.mean(), by_seed) if len(by_seed) else NO_ESTIMATE


def interquartile_mean(values: Array) -> Estimate:
    """With a widened form of Tukey and McLaughlin's interval, from winsorised scores."""
    values = complete(values)
    if not len(values):
        return NO_ESTIMATE
    ranked, cut = np.sort(values, axis=None), values.size // 4
    middle = ranked[cut : values.size - cut]
    # Winsorising at the sample's own quartiles hides a second hump that lies just beyond them. So
    # go out by two standard errors of a quartile's rank.
    outer = max(0, int(cut - 2 * np.sqrt(values.size * 3 / 16)))
    winsorised = values.clip(ranked[outer], ranked[-1 - outer]).mean(axis=1)
    return _student(middle.mean(), winsorised * values.size / len(middle))


def probability_of_improvement(first: Array, second: Array) -> Estimate:
    """How often `first` is higher on the same scenario and seed; a tie counts half.

    The interval is Clopper and Pearson's, with one trial a seed. That is right if a seed's
    scenarios always agree, and errs on the wide side if they do not.
    """
    shares = (np.sign(complete(first - second)).mean(axis=1) + 1) / 2
    if not (seeds := len(shares)):
        return NO_ESTIMATE
    wins = shares.sum()
    low = special.betaincinv(wins, seeds - wins + 1, TAIL) if wins > 0 else 0
    high = special.betaincinv(wins + 1, seeds - wins, 1 - TAIL) if wins < seeds else 1
    return Estimate(float(wins / seeds), float(low), float(high), seeds)


def spread_ratio(first: Array, second: Array) -> Estimate:
    """The ratio of two equally large samples' SDs, with the F distribution's interval."""
    seeds = len(first)
    if seeds < 2 or not second.std():
        return NO_ESTIMATE._replace(seeds=seeds)
    value = float(first.std() / second.std())
    factor = special.fdtri(seeds - 1, seeds - 1, 1 - TAIL) ** 0.5 if seeds >= MIN_SEEDS else np.nan
    return Estimate(value, value / factor, value * factor, seeds)


def seeds_to_exclude(estimate: Estimate, bound: float) -> float:
    """The fewest seeds at which a mean's interval would leave out `bound`, at this mean and SD.

    Infinite past MAX_SEEDS, and NaN if there is no interval to go by.
    """
    if np.isnan(estimate.low):
        return np.nan
    seeds = np.arange(MIN_SEEDS, MAX_SEEDS + 1)
    widths = special.stdtrit(seeds - 1, 1 - TAIL) / np.sqrt(seeds)
    margins = (estimate.high - estimate.value) * widths / widths[estimate.seeds - MIN_SEEDS]
    return float(min(seeds[margins < abs(estimate.value - bound)], default=np.inf))


def _student(value: float, by_seed: Array) -> Estimate:
    seeds, margin = len(by_seed), np.nan
    if seeds >= MIN_SEEDS:
        margin = special.stdtrit(seeds - 1, 1 - TAIL) * by_seed.std(ddof=1) / np.sqrt(seeds)
    return Estimate(float(value), float(value - margin), float(value + margin), seeds)
