"""Metrics of one run, defined in docs/results.md. R[i, j] is the return on map j after map i."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

METRICS = {
    "A": "A",
    "final": "Final performance",
    "forgetting": "Forgetting",
    "backward_transfer": "Backward transfer",
    "forward_transfer": "Forward transfer",
    "unseen": "Test-only maps",
}


def matrix_metrics(matrix: pd.DataFrame) -> dict[str, float]:
    """From the rows of one matrix.csv. A metric that the matrix does not define is NaN."""
    table = matrix.pivot(index="trained_through", columns="tested_on", values="mean_return")
    maps, everything = table.index.max(), table.to_numpy(float)
    returns, unseen = everything[:, :maps], everything[-1, maps:]
    metrics = dict.fromkeys(METRICS, np.nan)
    # With one network for all maps, as Multienv has, the score is the mean over the maps.
    metrics["A"] = metrics["final"] = returns[-1].mean()
    if len(returns) == maps > 1:
        seen = np.tri(maps, dtype=bool)
        metrics["A"] = returns[seen].mean()  # equation 3
        best_before = np.where(seen, returns, -np.inf)[:-1, :-1].max(axis=0)
        metrics["forgetting"] = (best_before - returns[-1, :-1]).mean()
        metrics["backward_transfer"] = (returns[-1] - returns.diagonal())[:-1].mean()
        metrics["forward_transfer"] = returns[~seen].mean()
    if len(unseen):
        metrics["unseen"] = unseen.mean()
    return {name: float(value) for name, value in metrics.items()}


def average_a(by_scenario: Sequence[float]) -> tuple[float, float]:
    """The paper's Avg. A, and the population SD that it prints beside it."""
    return float(np.mean(by_scenario)), float(np.std(by_scenario))


def map_changes(log: pd.DataFrame) -> list[int]:
    """The last update before each change of map."""
    return log["update"][log["map"].diff(-1).fillna(0) != 0].tolist()


def updates_with(log: pd.DataFrame, event: str) -> list[int]:
    return log["update"][log["event"].str.contains(rf"\b{event}\b")].tolist()


class Detection(NamedTuple):
    changes: int
    delays: list[int]
    false_alarms: int


def detection(changes: Sequence[int], alarms: Sequence[int], window: int) -> Detection:
    """The first alarm within `window` updates of a change, and before the next, detects it."""
    delays, explained = [], 0
    for change, following in pairwise([*changes, np.inf]):
        inside = [alarm for alarm in alarms if change < alarm <= min(change + window, following)]
        explained += len(inside)
        if inside:
            delays.append(int(inside[0] - change))
    return Detection(len(changes), delays, len(alarms) - explained)
