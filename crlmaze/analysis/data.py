"""Finished runs as tidy data frames."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crlmaze.analysis.metrics import matrix_metrics
from crlmaze.config.parts import BUILT_IN
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.runs import records
from crlmaze.runs.records import EvaluationRecord, RunRecord

RUN = ["scenario", "strategy", "seed"]
CELL = ["scenario", "strategy"]
PAPER_SCENARIOS = ["light", "texture", "object", "all"]
PAPER_STRATEGIES = ["naive", "sup", "static", "unsup"]
OURS = "bank"


class Stored(NamedTuple):
    folder: Path
    run: RunRecord
    evaluation: EvaluationRecord


def ordered(names: Iterable[str], known: list[str]) -> list[str]:
    """The paper's order, then the alphabet's."""
    present = set(names)
    return [name for name in known if name in present] + sorted(present.difference(known))


def scenario_order(names: Iterable[str]) -> list[str]:
    return ordered(names, PAPER_SCENARIOS)


def strategy_order(names: Iterable[str]) -> list[str]:
    return ordered(names, list(BUILT_IN))


def label(name: str) -> str:
    if name == OURS:
        return "Bank (ours)"
    if name in PAPER_STRATEGIES:
        return f"CRL-{name.capitalize()}"
    return name.capitalize() if name in (*PAPER_SCENARIOS, "multienv") else name


@dataclass
class Results:
    """Each frame has the columns scenario, strategy and seed. docs/results.md lists the others."""

    stored: list[Stored]

    @cached_property
    def runs(self) -> pd.DataFrame:
        return pd.DataFrame(
            run.model_dump(
                include={*RUN, "joint", "trained_maps", "reduced", "device", "precision"}
            )
            | {"steps": run.steps, "finished": evaluation.finished}
            | {
                "training_seconds": run.seconds["total"],
                "evaluation_seconds": evaluation.seconds["total"],
            }
            | {"settings_hash": run.stamp.settings, "code_hash": run.stamp.code}
            | {f"{name}_version": version for name, version in run.versions.items()}
            | {f"option_{key}": value for key, value in run.options.items()}
            | {f"training_{key}": value for key, value in run.training.items()}
            | {f"evaluation_{key}": value for key, value in evaluation.settings.items()}
            for _, run, evaluation in self.stored
        )

    @cached_property
    def matrix(self) -> pd.DataFrame:
        return self._table(records.MATRIX)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return self._table(records.EPISODES)

    @cached_property
    def log(self) -> pd.DataFrame:
        return self._table(records.LOG, event="str").fillna({"event": ""})

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return pd.DataFrame(
            dict(zip(RUN, key, strict=True)) | matrix_metrics(matrix)
            for key, matrix in self.matrix.groupby(RUN, sort=False)
        )

    def _table(self, name: str, **types: str) -> pd.DataFrame:
        tables = {
            (run.scenario, run.strategy, run.seed): pd.read_csv(folder / name, dtype=types)
            for folder, run, _ in self.stored
        }
        return pd.concat(tables, names=[*RUN, None]).reset_index(RUN).reset_index(drop=True)


def find_runs(runs_dir: Path) -> tuple[list[Stored], list[str]]:
    """The evaluated runs, and a message for each that cannot be trusted."""
    stored, problems = [], []
    for path in sorted(runs_dir.glob(f"*/*/*/{EvaluationRecord.FILE}")):
        try:
            run, evaluation = records.read_run(path.parent)
        except DamagedRunError as error:
            problems.append(str(error))
            continue
        if path.parent == records.run_folder(runs_dir, run.scenario, run.strategy, run.seed):
            stored.append(Stored(path.parent, run, evaluation))
        else:
            problems.append(
                f"{path.parent} is a copy of {run.scenario}/{run.strategy}/seed{run.seed}"
            )
    return sorted(stored, key=lambda entry: entry.run.seed), problems


def require_uniform(stored: list[Stored]) -> None:
    """Seeds of one scenario and strategy may be pooled only if their settings are equal."""
    first: dict[tuple[str, str], Stored] = {}
    for entry in stored:
        other = first.setdefault((entry.run.scenario, entry.run.strategy), entry)
        stamps = [(e.run.stamp.settings, e.evaluation.stamp.settings) for e in (entry, other)]
        if stamps[0] != stamps[1]:
            raise InputError(
                f"{other.folder} and {entry.folder} were made under different settings"
            )


def load_results(folder: str | Path = "results") -> Results:
    """Load a results folder, such as `results`, `results/quick` or `results/published`."""
    folder = Path(folder)
    stored, problems = find_runs(folder / "runs" if (folder / "runs").is_dir() else folder)
    for problem in problems:
        warnings.warn(f"Left out: {problem}", stacklevel=2)
    if not stored:
        raise InputError(f"{folder} holds no finished runs")
    require_uniform(stored)
    return Results(stored)


def paper_matrix() -> pd.DataFrame:
    """Table 2 of Lomonaco et al. (2020): means over their ten runs."""
    return pd.read_csv(Path(__file__).with_name("paper_table2.csv"), comment="#")
