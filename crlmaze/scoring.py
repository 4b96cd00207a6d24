"""Scoring any policy by the benchmark's protocol. Does not load torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from crlmaze.config.settings import Resolution, Seed
from crlmaze.envs.batch import Batch
from crlmaze.envs.frames import Pixels
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.errors import InputError
from crlmaze.inputs import Count, Layer, Model, validate
from crlmaze.runs import records
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

BATCH_SIZE = 20


class _Arguments(Model):
    seed: Seed
    episodes: Count
    resolution: Resolution
    threads: Count


class Scorer:
    """Builds a run's matrix a row at a time: call `score` after training on each map."""

    def __init__(
        self,
        scenario: str | Path,
        seed: int = 0,
        episodes: int = 100,
        resolution: str = "320x240",
        threads: int = 1,
    ) -> None:
        given = {"seed": seed, "episodes": episodes, "resolution": resolution, "threads": threads}
        self._given = validate(_Arguments, [Layer("Scorer", given)])
        self._game = compile_scenario(load_scenario(scenario))
        self.trained_maps = self._game.scenario.trained_maps
        self._returns: dict[tuple[int, int], list[float]] = {}

    def score(
        self, policy: Callable[[Pixels], Any], trained_through: int, batched: bool = False
    ) -> list[float]:
        """Test on every map, and return the row of mean returns.

        The policy maps a frame to an action or, if `batched`, N frames to N actions. If it has a
        `reset` method, that is called before each episode or batch of episodes.
        """
        if trained_through not in range(1, self.trained_maps + 1):
            raise InputError(
                f"trained_through: allowed: 1 to {self.trained_maps}, got {trained_through!r}"
            )
        given = self._given
        size = min(BATCH_SIZE, given.episodes) if batched else 1

        def act(frames: Pixels) -> Any:
            if not batch.episodes[0].actions and hasattr(policy, "reset"):
                policy.reset()
            return policy(frames) if batched else [policy(frames[0])]

        maps = range(1, len(self._game.scenario.maps) + 1)
        with Batch(self._game, size, given.resolution, given.threads) as batch:
            row = {
                (trained_through, m): play_test_episodes(batch, act, m, given.episodes, given.seed)
                for m in maps
            }
        self._returns |= row
        return [mean for *_, mean in records.matrix_rows(row)]

    @property
    def matrix(self) -> pd.DataFrame:
        return pd.DataFrame(records.matrix_rows(self._returns), columns=records.MATRIX_COLUMNS)

    def save(self, folder: str | Path) -> None:
        """Write matrix.csv and episodes.csv."""
        if Path(folder, records.RunRecord.FILE).exists():
            raise InputError(f"{folder} holds a run of the workflow; choose another folder")
        records.write_returns(Path(folder), self._returns)
