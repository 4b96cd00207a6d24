"""Scoring any policy by the benchmark's protocol. Does not load torch."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from crlmaze.config.settings import EXTERNAL, Matrix, Resolution, Seed
from crlmaze.envs.batch import Batch
from crlmaze.envs.frames import Pixels
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.errors import InputError
from crlmaze.inputs import Count, Layer, Model, validate
from crlmaze.runs import records
from crlmaze.runs.cells import extent, tested_maps
from crlmaze.runs.identity import artwork_sha256, external_stamp, map_identities, versions
from crlmaze.runs.records import EvaluationRecord, RunRecord
from crlmaze.runs.store import UNFINISHED, keep_evaluation
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

BATCH_SIZE = 20


class _Arguments(Model):
    seed: Seed
    episodes: Count
    resolution: Resolution
    threads: Count
    matrix: Matrix


class Scorer:
    """Builds a run's matrix a row at a time: call `score` after training on each map."""

    def __init__(
        self,
        scenario: str | Path,
        seed: int = 0,
        episodes: int = 100,
        resolution: str = "320x240",
        threads: int = 1,
        matrix: str = "auto",
    ) -> None:
        given = {"seed": seed, "episodes": episodes, "resolution": resolution, "threads": threads}
        self._given = validate(_Arguments, [Layer("Scorer", given | {"matrix": matrix})])
        self._game = compile_scenario(load_scenario(scenario))
        self.trained_maps = self._game.scenario.trained_maps
        self.task_steps = self._game.scenario.task_steps
        self._extent = extent(self._given.matrix, self.trained_maps, joint=False)
        self._returns: dict[tuple[int, int], list[float]] = {}
        self._saved_to: set[Path] = set()

    def score(
        self, policy: Callable[[Pixels], Any], trained_through: int, batched: bool = False
    ) -> list[float]:
        """Test, and return the row of mean returns: NaN where a sampled matrix has no cell.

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
            if batch.starting and hasattr(policy, "reset"):
                policy.reset()
            return policy(frames) if batched else [policy(frames[0])]

        count = len(self._game.scenario.maps)
        maps = tested_maps(self._extent, trained_through, self.trained_maps, count, given.seed)
        with Batch(self._game, size, given.resolution, given.threads) as batch:
            row = {
                (trained_through, m): play_test_episodes(batch, act, m, given.episodes, given.seed)
                for m in maps
            }
        self._returns |= row
        means = {map: mean for _, map, mean in records.matrix_rows(row)}
        return [means.get(map, math.nan) for map in range(1, count + 1)]

    @property
    def matrix(self) -> pd.DataFrame:
        rows = pd.DataFrame(records.matrix_rows(self._returns), columns=records.MATRIX_COLUMNS)
        # Tells `matrix_metrics` how many rows there should be, and which maps are the same.
        rows.attrs["maps"] = self._game.trained_digests
        return rows

    def save(self, folder: str | Path) -> None:
        """Write matrix.csv and episodes.csv and, once every row is scored, what the tables need."""
        folder, given, game = Path(folder), self._given, self._game
        self._check_folder(folder)
        if folder not in self._saved_to:
            keep_evaluation(folder)
            self._saved_to.add(folder)
        for record in (EvaluationRecord, RunRecord):
            (folder / record.FILE).unlink(missing_ok=True)
        files = records.write_returns(folder, self._returns)
        rows = {row for row, _ in self._returns}
        is_joint = self.trained_maps > 1 and rows == {self.trained_maps}
        if len(rows) < self.trained_maps and not is_joint:
            return
        matrix = "whole" if is_joint else self._extent
        shared: dict[str, Any] = {
            "stamp": external_stamp(game, given.resolution, given.episodes, matrix),
            "versions": versions(),
            **{"device": "unknown", "precision": "unknown", "steps": 0, "seconds": {"total": 0}},
        }
        run = RunRecord(
            **shared,
            **{"scenario": game.scenario.name, "strategy": EXTERNAL, "seed": given.seed},
            **{"kind": EXTERNAL, "reduced": False, "options": {}, "files": {}},
            joint=is_joint,
            trained_maps=self.trained_maps,
            training={"resolution": given.resolution},
            maps=map_identities(game.scenario)[: self.trained_maps],
            map_digests=game.trained_digests,
            iwad_sha256=artwork_sha256(),
            wad_sha256=game.sha256,
        )
        run.write(folder)
        settings = {"episodes": given.episodes} | ({} if matrix == "whole" else {"matrix": matrix})
        EvaluationRecord(
            **shared, run_identity=run.fingerprint, settings=settings, files=files
        ).write(folder)

    def _check_folder(self, folder: Path) -> None:
        is_trained_here = (folder / RunRecord.FILE).exists() and RunRecord.read(
            folder
        ).kind != EXTERNAL
        if is_trained_here or (folder / UNFINISHED).exists():
            raise InputError(f"{folder} holds a run of the workflow; choose another folder")
        expected = (self._game.scenario.name, f"seed{self._given.seed}")
        if folder.match("runs/*/*/*") and (folder.parts[-3], folder.name) != expected:
            raise InputError(f"{folder}: these scores belong in runs/{'/<name>/'.join(expected)}")
