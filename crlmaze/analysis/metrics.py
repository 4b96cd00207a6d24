"""Metrics of one run, defined in docs/results.md. R[i, j] is the return on map j after map i."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

METRICS = {
    "A": "A",
    "final": "Final performance",
    "forgetting": "Forgetting",
    "backward_transfer": "Backward transfer",
    "forward_transfer": "Zero-shot transfer",
    "unseen": "Test-only maps",
}


def visits(maps: Sequence[Hashable]) -> list[list[int]]:
    """For each distinct map, its places in the sequence, counted from 0."""
    places: dict[Hashable, list[int]] = {}
    for place, map in enumerate(maps):
        places.setdefault(map, []).append(place)
    return list(places.values())


def matrix_metrics(
    matrix: pd.DataFrame, maps: Sequence[Hashable] | None = None
) -> dict[str, float]:
    """From the rows of one matrix.csv. A metric that the matrix does not define is NaN.

    `maps` names each trained map, so that a repeat has the name of the first visit. Without it or
    `matrix.attrs["maps"]`, the last row ends the training and identical columns are one map.
    """
    metrics = dict.fromkeys(METRICS, np.nan)
    if matrix.empty:
        return metrics
    table = matrix.pivot(index="trained_through", columns="tested_on", values="mean_return")
    maps = matrix.attrs.get("maps") if maps is None else maps
    trained = int(table.index.max()) if maps is None else len(maps)
    # Training on all maps at once, as Multienv does, leaves the last row alone.
    rows = [trained] if list(table.index) == [trained] else range(1, trained + 1)
    columns = range(1, max(trained, int(table.columns.max())) + 1)
    everything = table.reindex(index=rows, columns=columns).to_numpy(float)
    is_whole = not np.isnan(everything).any()
    if not (is_whole or _is_sampled(~np.isnan(everything))):
        return metrics

    returns, last = everything[:, :trained], everything[-1]
    distinct = visits([tuple(column) for column in returns.T] if maps is None else maps)
    values = {
        "A": _lower_triangle(returns) if len(rows) > 1 else returns[0],  # equation 3
        "final": [last[latest] for *_, latest in distinct],
        "unseen": last[trained:],
    }
    if len(rows) > 1:
        left = [(places[0], places[-1]) for places in distinct if places[-1] < trained - 1]
        values["backward_transfer"] = [last[j] - returns[j, j] for _, j in left]
        if is_whole:
            values["forgetting"] = [returns[j:-1, j].max() - last[j] for j, _ in left]
            values["forward_transfer"] = [each for j, *_ in distinct for each in returns[:j, j]]
    return metrics | {name: float(np.mean(each)) for name, each in values.items() if len(each)}


def _is_sampled(tested: np.ndarray) -> bool:
    """Whether the last row is whole, and the others have their own map and one earlier one."""
    earlier, later = np.tril(tested, -1)[1:-1].sum(1), np.triu(tested, 1)[:-1]
    return all([*tested[-1], *tested.diagonal(), *(earlier == 1), not later.any()])


def _lower_triangle(returns: np.ndarray) -> list[float]:
    """In a sampled row, the earlier map that was drawn stands for each of the others."""
    return [
        value
        for i, row in enumerate(returns)
        for value in np.nan_to_num(row[: i + 1], nan=np.nanmean(row[:i]) if i else np.nan)
    ]


def map_changes(log: pd.DataFrame, maps: Sequence[Hashable] = ()) -> list[int]:
    """The last update before each change of map. With `maps`, a map twice in a row is no change."""
    ends = np.flatnonzero(np.diff(log["map"].to_numpy(float)) > 0)
    updates = log["update"].iloc[ends].tolist()
    return [update for i, update in enumerate(updates) if not maps or maps[i] != maps[i + 1]]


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
