"""Finished runs as tidy data frames."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from crlmaze.analysis.metrics import matrix_metrics
from crlmaze.config.parts import STRATEGIES
from crlmaze.errors import InputError
from crlmaze.runs import records
from crlmaze.runs.records import Stored
from crlmaze.runs.store import find_runs, require_uniform

RUN = ["scenario", "strategy", "seed"]
CELL = ["scenario", "strategy"]
PAPER_SCENARIOS = ["light", "texture", "object", "all"]
PAPER_STRATEGIES = ["naive", "sup", "static", "unsup"]
OURS = "bank"


def ordered(names: Iterable[str], known: list[str]) -> list[str]:
    """The paper's order, then the alphabet's."""
    present = set(names)
    return [name for name in known if name in present] + sorted(present.difference(known))


def scenario_order(names: Iterable[str]) -> list[str]:
    return ordered(names, PAPER_SCENARIOS)


def strategy_order(names: Iterable[str]) -> list[str]:
    return ordered(names, list(STRATEGIES.built_in))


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
            for _, run, evaluation, *_ in self.stored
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
            tuple(entry.key): pd.read_csv(entry.file(name), dtype=types)
            for entry in self.stored
            if entry.file(name).exists()
        }
        return pd.concat(tables, names=[*RUN, None]).reset_index(RUN).reset_index(drop=True)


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
