"""The versions of runs that are no longer in place: listing them, and removing them on request."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from crlmaze.grid.plan import Plan
from crlmaze.runs import records
from crlmaze.runs.progress import read_report
from crlmaze.runs.records import Run, RunRecord
from crlmaze.runs.store import EVALUATIONS, RUN_FILES, UNFINISHED, Unfinished, remove_if_empty

# All that CRLMaze writes into a run's folder. Whatever else is there is the user's, and stays.
OUR_FILES = (
    *(UNFINISHED, records.PROGRESS, records.PARTIAL_EVALUATION, records.EVENTS.format("*")),
    *(*RUN_FILES, "weights/map*.pt.damaged"),
    *(f"{EVALUATIONS}/*/{name}" for name in records.EVALUATED),
)


class Version(NamedTuple):
    run: Run
    folder: Path
    files: list[Path]

    @property
    def megabytes(self) -> float:
        return sum(file.stat().st_size for file in self.files) / 1e6


def superseded(plan: Plan) -> Iterator[Version]:
    """Neither in place, nor what these settings ask for, nor being worked on."""
    for run in plan.stored_runs():
        place, wanted = plan.place(run), _wanted(plan, run)
        # With nothing finished in place, as after an interrupted swap, nothing has been superseded.
        if not (place.folder / records.EvaluationRecord.FILE).exists():
            continue
        for folder in place.folders()[1:]:
            is_ours = (folder / RunRecord.FILE).exists() or Unfinished.read(folder)
            report = read_report(folder)
            if is_ours and folder not in wanted and not (report and report.is_live):
                yield Version(run, folder, sorted({f for p in OUR_FILES for f in folder.glob(p)}))


def remove(plan: Plan) -> Iterator[Version]:
    for version in list(superseded(plan)):
        place = plan.place(version.run)
        with place.lock():
            # A job that held the lock may have put this version in place.
            if not version.folder.exists():
                continue
            yield version
            # The record first, so that what an interruption leaves is not taken for a run.
            for file in sorted(version.files, key=lambda file: file.name != RunRecord.FILE):
                file.unlink(missing_ok=True)
            folders = sorted((p for p in version.folder.rglob("*") if p.is_dir()), reverse=True)
            remove_if_empty(*folders, version.folder, version.folder.parent)


def _wanted(plan: Plan, run: Run) -> list[Path]:
    experiment = plan.experiment
    if (
        run.scenario not in experiment.known_scenarios
        or run.strategy not in experiment.known_strategies
    ):
        return []
    if trained := plan.state(run).trained:
        return [trained.folder]
    stamp = plan.identities(run.scenario, run.strategy)[0].stamp
    unfinished = plan.place(run).unfinished(stamp, run.seed)
    return [unfinished[0]] if unfinished else []
