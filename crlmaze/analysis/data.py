"""Finished runs as tidy data frames."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from crlmaze.analysis import comparability
from crlmaze.analysis.metrics import matrix_metrics
from crlmaze.errors import InputError
from crlmaze.runs import records
from crlmaze.runs.records import EvaluationRecord, Run, RunRecord, Stored
from crlmaze.runs.store import VERSIONS, Unfinished, find_runs, require_uniform

RUN = ["scenario", "strategy", "seed"]
CELL = ["scenario", "strategy"]
POSITION = ["trained_through", "tested_on"]
PAPER_SCENARIOS = ["light", "texture", "object", "all"]
PAPER_STRATEGIES = ["naive", "sup", "static", "unsup"]
LOG_COLUMNS = ["update", "map", "reward", "episode_return", "loss", "penalty", "event"]


@dataclass
class Results:
    """Each frame has the columns scenario, strategy and seed. docs/results.md lists the others."""

    stored: list[Stored]

    @cached_property
    def runs(self) -> pd.DataFrame:
        return pd.DataFrame(
            run.model_dump(
                include={*RUN, "kind", "joint", "trained_maps", "reduced", "device", "precision"}
            )
            | {"steps": run.steps, "finished": evaluation.finished}
            | {
                "training_seconds": run.seconds["total"],
                "evaluation_seconds": evaluation.seconds["total"],
            }
            | {"settings_hash": run.stamp.settings, "code_hash": run.stamp.code}
            | {f"{name}_version": version for name, version in run.versions.items()}
            | {f"option_{key}": value for key, value in run.options.items()}
            | {f"training_{k}": value for k, value in comparability.training_settings(run).items()}
            | {f"evaluation_{key}": value for key, value in evaluation.settings.items()}
            for _, run, evaluation, *_ in self.stored
        )

    @cached_property
    def matrices(self) -> dict[Run, pd.DataFrame]:
        return self._read(records.MATRIX)

    @cached_property
    def logs(self) -> dict[Run, pd.DataFrame]:
        """Scores from outside the workflow have none."""
        logs = self._read(records.LOG, event="str")
        return {run: log.fillna({"event": ""}) for run, log in logs.items()}

    @cached_property
    def matrix(self) -> pd.DataFrame:
        return _stacked(self.matrices, records.MATRIX_COLUMNS)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return _stacked(self._read(records.EPISODES), [*POSITION, "episode", "return"])

    @cached_property
    def log(self) -> pd.DataFrame:
        return _stacked(self.logs, LOG_COLUMNS)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return pd.DataFrame(
            entry.key._asdict() | matrix_metrics(self.matrices[entry.key], entry.run.map_digests)
            for entry in self.stored
        )

    def _read(self, name: str, **types: str) -> dict[Run, pd.DataFrame]:
        return {
            entry.key: pd.read_csv(entry.file(name), dtype=types)
            for entry in self.stored
            if entry.file(name).exists()
        }


def _stacked(tables: dict[Run, pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=[*RUN, *columns])
    stacked = pd.concat(tables.values(), keys=list(map(tuple, tables)), names=[*RUN, None])
    return stacked.reset_index(RUN).reset_index(drop=True)


def load_results(
    folder: str | Path = "results", seeds: int | Iterable[int] | None = None
) -> Results:
    """Load a results folder, such as `results`, `results/quick` or `results/published`.

    `seeds` is a count from 0, as in the configuration, or the seeds themselves. The default is
    every seed in the folder. It warns of runs that it cannot load, or that cannot be compared.
    """
    folder = Path(folder)
    runs_dir = folder / "runs" if (folder / "runs").is_dir() else folder
    stored, problems = find_runs(runs_dir)
    unfinished = _unfinished(runs_dir)
    if seeds is not None:
        wanted = set(range(seeds) if isinstance(seeds, int) else seeds)
        stored = [entry for entry in stored if entry.run.seed in wanted]
        unfinished = [(seed, message) for seed, message in unfinished if seed in wanted]
        if absent := wanted - {entry.run.seed for entry in stored}:
            problems.append(f"no run has finished on the seeds {sorted(absent)}")
    problems += [message for _, message in unfinished]
    if not stored:
        raise InputError("; ".join([f"{folder} holds no finished runs", *problems]))
    require_uniform(stored)
    comparability.require_one_shape(stored)
    unlike = [
        f"{d.scenario}/{d.strategy} differs from the scenario's other strategies in {d.setting}"
        for d in comparability.differences(stored)
        if d.setting in comparability.TESTING
    ]
    left_out = [f"Left out: {problem}" for problem in problems]
    for message in left_out + comparability.code_conflicts(stored) + unlike:
        warnings.warn(message, stacklevel=2)
    return Results(stored)


def _unfinished(runs_dir: Path) -> list[tuple[int, str]]:
    """The seed of each run that was begun and has no scores, and a message."""
    found = []
    for folder in sorted([*runs_dir.glob("*/*/seed*"), *runs_dir.glob(f"*/*/{VERSIONS}/seed*")]):
        seed = folder.name.removeprefix("seed").partition("-")[0]
        if not seed.isdecimal() or (folder / EvaluationRecord.FILE).exists():
            continue
        if (folder / RunRecord.FILE).exists():
            found.append((int(seed), f"{folder} has not been tested"))
        elif (note := Unfinished.read(folder)) and note.error:
            found.append((int(seed), f"{folder} failed: {note.error}"))
        else:
            found.append((int(seed), f"{folder} is unfinished"))
    return found


def paper_matrix() -> pd.DataFrame:
    """Table 2 of Lomonaco et al. (2020): means over their ten runs."""
    return pd.read_csv(Path(__file__).with_name("paper_table2.csv"), comment="#")
