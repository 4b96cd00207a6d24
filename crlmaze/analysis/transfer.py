"""Metrics that need a run's log, or references: random play, and learning each map from scratch."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from crlmaze.analysis.data import RUN, Results
from crlmaze.analysis.metrics import matrix_metrics, visits
from crlmaze.analysis.statistics import Array
from crlmaze.runs.records import Run, Stored

SCRATCH = "scratch"


def references(stored: list[Stored]) -> dict[str, str]:
    """For each scenario that has one, its first strategy that learns from scratch."""
    return {e.run.scenario: e.run.strategy for e in reversed(stored) if e.run.kind == SCRATCH}


def transfer_metrics(results: Results, random_play: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    """A row for each run. `random_play` has each map's mean return, by scenario."""
    scales = {
        scenario: _Scale(results, scenario, strategy, random_play[scenario])
        for scenario, strategy in references(results.stored).items()
        if scenario in random_play
    }
    rows = []
    for entry in results.stored:
        log, scale = results.logs.get(entry.key), scales.get(entry.run.scenario)
        row = {"stream_return": np.nan if log is None else log["episode_return"].mean()}
        rows.append(entry.key._asdict() | row | (scale.metrics(entry) if scale else {}))
    columns = ["stream_return", "normalised_A", "normalised_final", "auc_transfer"]
    return pd.DataFrame(rows, columns=[*RUN, *columns])


class _Scale:
    """On each trained map of a scenario, 0 is random play and 1 is learning it from scratch."""

    def __init__(
        self, results: Results, scenario: str, strategy: str, random_play: Sequence[float]
    ) -> None:
        self._results = results
        self._runs = {e.run.seed: e for e in results.stored if e.key[:2] == (scenario, strategy)}
        matrices = pd.concat(results.matrices[entry.key] for entry in self._runs.values())
        diagonal = matrices[matrices["trained_through"] == matrices["tested_on"]]
        learned = diagonal.groupby("tested_on")["mean_return"].mean()
        self._zero = pd.Series(random_play[: len(learned)], learned.index)
        # A reference that is no better than random play gives no scale.
        self._unit = (learned - self._zero).where(learned > self._zero)
        self._areas = {seed: self._area(entry.key) for seed, entry in self._runs.items()}
        room = 1 - np.mean(list(self._areas.values()), axis=0)
        self._room = np.where(room > 0, room, np.nan)

    def metrics(self, entry: Stored) -> dict[str, float]:
        matrix = self._results.matrices[entry.key]
        matrix = matrix[matrix["tested_on"] <= entry.run.trained_maps]
        scaled = matrix.assign(mean_return=self._scaled(matrix["mean_return"], matrix["tested_on"]))
        metrics = matrix_metrics(scaled, entry.run.map_digests)
        return {
            "normalised_A": metrics["A"],
            "normalised_final": metrics["final"],
            "auc_transfer": self._transfer(entry),
        }

    def _transfer(self, entry: Stored) -> float:
        """(AUC - AUC from scratch) / (1 - AUC from scratch), over the maps that are new."""
        run, twin = entry.run, self._runs.get(entry.run.seed)
        new = [first for first, *_ in visits(run.map_digests)[1:]]
        # Areas under curves of different lengths cannot be compared. External runs have no steps.
        if not (new and twin) or run.joint or run.steps != twin.run.steps:
            return np.nan
        # Subtracting the same seed's reference puts its noise into the interval over seeds.
        return float(((self._area(entry.key) - self._areas[run.seed]) / self._room)[new].mean())

    def _area(self, run: Run) -> Array:
        """For each map, the mean score in [0, 1] of the episodes played while it was trained."""
        log = self._results.logs[run]
        scores = self._scaled(log["episode_return"], log["map"]).clip(0, 1)
        return scores.groupby(log["map"]).mean().reindex(self._zero.index).to_numpy(float)

    def _scaled(self, returns: pd.Series, maps: pd.Series) -> pd.Series:
        return (returns - maps.map(self._zero)) / maps.map(self._unit)
