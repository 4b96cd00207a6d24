"""Uncertainty over seeds. Arrays are [seeds, scenarios], since a seed's runs share their start."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

MIN_SEEDS = 3
RESAMPLES = 5000

Array = NDArray[np.float64]
# Reduces the last axis.
Statistic = Callable[[Array], Array]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    seeds: int


def mean(values: Array) -> Array:
    return values.mean(axis=-1)


def interquartile_mean(values: Array) -> Array:
    return stats.trim_mean(values, 0.25, axis=-1)


def by_seed(
    metrics: pd.DataFrame, strategy: str, scenarios: list[str], metric: str = "A"
) -> pd.DataFrame:
    """The seeds that the strategy has finished in all of these scenarios."""
    rows = metrics[metrics["strategy"] == strategy]
    return (
        rows.pivot(index="seed", columns="scenario", values=metric)
        .reindex(columns=scenarios)
        .dropna()
    )


def bootstrap(values: pd.DataFrame, statistic: Statistic = mean) -> Estimate:
    """A 95% percentile interval, from resampling whole seeds. NaN with too few of them."""
    table, seeds = values.to_numpy(float), len(values)
    value = float(statistic(table.ravel())) if seeds else np.nan
    if seeds < MIN_SEEDS:
        return Estimate(value, np.nan, np.nan, seeds)
    chosen = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))
    low, high = np.percentile(statistic(table[chosen].reshape(RESAMPLES, -1)), [2.5, 97.5])
    return Estimate(value, float(low), float(high), seeds)


def probability_of_improvement(first: pd.DataFrame, second: pd.DataFrame) -> Estimate:
    """How often `first` scores higher on the same scenario and seed; a tie counts half."""
    differences = (first - second).dropna()
    return bootstrap((differences > 0) + (differences == 0) / 2)


def paired_difference(first: pd.DataFrame, second: pd.DataFrame) -> Estimate:
    """The mean difference on common seeds, with Student's 95% interval.

    Verdicts rest on this, because a bootstrap over a few seeds is far too narrow.
    """
    differences = (first.mean(axis=1) - second.mean(axis=1)).dropna()
    value, seeds = float(differences.mean()), len(differences)
    if seeds < MIN_SEEDS:
        return Estimate(value, np.nan, np.nan, seeds)
    margin = float(stats.t.ppf(0.975, seeds - 1) * differences.sem())
    return Estimate(value, value - margin, value + margin, seeds)


def spread_ratio(first: pd.Series, second: pd.Series) -> Estimate:
    """The ratio of two equally large samples' SDs, with the F distribution's 95% interval."""
    seeds, spread = len(first), second.std()
    value = float(first.std() / spread) if spread else np.nan
    if seeds < MIN_SEEDS:
        return Estimate(value, np.nan, np.nan, seeds)
    factor = float(stats.f.ppf(0.975, seeds - 1, seeds - 1) ** 0.5)
    return Estimate(value, value / factor, value * factor, seeds)
