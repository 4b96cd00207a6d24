"""What the Snakemake rules ask of the plan."""

import fcntl
import functools
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from crlmaze.config import Experiment
from crlmaze.errors import CRLMazeError, InputError
from crlmaze.files import digest
from crlmaze.grid import reports, resources
from crlmaze.grid.plan import Need, Plan, published_dir
from crlmaze.grid.receipts import Receipts
from crlmaze.grid.scheduling import Scheduling
from crlmaze.grid.status import Status, keep_printing
from crlmaze.inputs import Layer, read_yaml
from crlmaze.runs.records import Run

# Of two of any of these, Snakemake silently drops the first.
SINGLE_FLAGS = (("--config", "-C"), ("--configfile", "--configfiles"), ("--resources", "--res"))


def _reporting_errors[F: Callable[..., Any]](function: F) -> F:
    """In one line, where Snakemake would print a traceback."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except CRLMazeError as error:
            sys.exit(f"error: {error}")

    return call  # type: ignore[return-value]


class Rules:
    @_reporting_errors
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow, self._started = workflow, time.time()
        self.plan = plan = Plan(Experiment(_layers(config, workflow)))
        self.receipts, self.scheduling = Receipts(plan), Scheduling(plan, workflow)
        self.command = [sys.executable, "-P", "-m", "crlmaze"]
        if not workflow.is_main_process:
            # A job on a cluster reads the Snakefile too, and has no need to survey the grid.
            self.wads_receipt, self.tables_receipt = "wads", "tables"
            return
        _refuse_repeated_flags(sys.argv)
        for note in plan.experiment.notes:
            print(f"note: {note}", file=sys.stderr)
        self.scheduling.default_to_all_cores()
        wads = plan.config.results_dir / "wads"
        are_built = all(plan.game(scenario).is_in(wads) for scenario in plan.config.scenarios)
        self.wads_receipt = str(self.receipts.of_files("wads", are_built))
        self.tables_receipt = str(self.receipts.of_files("tables", reports.are_current(plan)))

    def grid_receipts(self, _wildcards: Any) -> list[Path]:
        return self._receipts_of(self.plan.own_runs)

    def unpublished_receipts(self, _wildcards: Any) -> list[Path]:
        return self._receipts_of(run for run in self.plan.runs if not self.plan.published(run))

    @_reporting_errors
    def run_file_inputs(self, wildcards: Any) -> list[Path]:
        run = run_of(wildcards)
        path, inputs = self.plan.place(run).folder / wildcards.file, self._receipts_of([run])
        if path.exists() and self.plan.state(run).need is not Need.NOTHING:
            inputs.append(self.receipts.newer_than(path))
        return inputs

    def twin_receipt(self, wildcards: Any) -> list[Path]:
        """Of the run whose training is to be copied, if that is yet to be made."""
        twin = self._twin(wildcards)
        is_pending = twin in self.plan.own_runs and self.plan.state(twin).need is Need.TRAINING
        return [self.receipts.finished(twin)] if is_pending and not self.plan.twin(twin) else []

    def twin_folder(self, wildcards: Any) -> Path:
        return self.plan.place(self._twin(wildcards)).folder

    def maps_files(self, _wildcards: Any) -> list[Path]:
        return [self.receipts.scenario_folder(s) / "maps.json" for s in self.plan.config.scenarios]

    def own_views(self, _wildcards: Any) -> list[Path]:
        return self._views(self.plan.runs_dir)

    def random_play(self, _wildcards: Any) -> list[Path]:
        """The lower end of normalised scores, for the scenarios that have their upper end."""
        plan, name = self.plan, f"random{self.plan.config.evaluation.episodes}.json"
        references = [
            s
            for s in plan.experiment.known_strategies
            if plan.job(plan.config.scenarios[0], s).kind == "scratch"
        ]
        cells = {run[:2] for run in (*plan.runs, *plan.stored_runs()) if run.strategy in references}
        scenarios = [s for s in plan.shown_scenarios(plan.runs_dir) if s in dict(cells)]
        return [self.receipts.scenario_folder(scenario) / name for scenario in scenarios]

    def published_views(self, _wildcards: Any) -> list[Path]:
        return self._views(published_dir())

    def memory_mb(self, wildcards: Any, training: bool) -> int:
        return self.scheduling.memory_mb(run_of(wildcards), training)

    def engines(self, wildcards: Any) -> int:
        return self.plan.job(wildcards.scenario, wildcards.strategy).training.instances

    def runtime(self, wildcards: Any, training: bool) -> int:
        steps = self.plan.steps(run_of(wildcards))
        settings = self.plan.job(wildcards.scenario, wildcards.strategy).training
        return resources.runtime_minutes(settings, steps.training if training else steps.evaluation)

    def on_start(self) -> None:
        # Only Snakemake's graph knows which runs the targets ask for, and which are forced.
        dag = self._workflow.dag
        self._claim(_by_run(dag.needrun_jobs()))
        if self._workflow.non_local_exec:
            # Snakemake writes this into each job's script unquoted, which fails on a space.
            sys.executable = shlex.quote(sys.executable)
        jobs = _by_run(dag.jobs)

        def need(run: Run) -> Need:
            left = (job for job in jobs[run] if not dag.noneedrun_finished(job))
            stages = {Path(path).suffix for job in left for path in job.output}
            if ".trained" in stages:
                return Need.TRAINING
            return Need.EVALUATION if ".tested" in stages else Need.NOTHING

        if jobs:
            status = Status(self.plan, jobs, need)
            keep_printing(lambda: status.lines()[0])

    def on_success(self) -> None:
        for line in reports.announcement(self.plan, since=self._started):
            print(line, file=sys.stderr)

    @_reporting_errors
    def _receipts_of(self, runs: Iterable[Run]) -> list[Path]:
        self.scheduling.set_limits()
        receipts = []
        for run in runs:
            self.plan.refuse_needless_training(run)
            resources.footprint(self.plan.job(run.scenario, run.strategy).training)
            receipts.append(self.receipts.finished(run))
        return receipts

    def _twin(self, wildcards: Any) -> Run:
        twin = self.plan.twin(run_of(wildcards))
        assert twin, "only a run with a twin is given this rule's receipt"
        return twin

    @_reporting_errors
    def _views(self, runs_dir: Path) -> list[Path]:
        scenarios = self.plan.shown_scenarios(runs_dir)
        return [self.receipts.scenario_folder(scenario) / "views.png" for scenario in scenarios]

    def _claim(self, runs: Iterable[Run]) -> None:
        """Refuse runs that another Snakemake is making. Unlike its own locks, these die with it."""
        if not (runs := list(runs)):
            return
        (results := self.plan.config.results_dir).mkdir(parents=True, exist_ok=True)
        self._claims = (results / ".claims").open("ab")
        for run in runs:
            try:
                fcntl.lockf(
                    self._claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(digest(run)[:12], 16)
                )
            except (BlockingIOError, PermissionError):
                sys.exit(
                    f"error: another Snakemake is already making {self.plan.place(run).folder}"
                )
            except OSError:
                # Some cluster file systems have no locks.
                return


def run_of(wildcards: Any) -> Run:
    return Run(wildcards.scenario, wildcards.strategy, int(wildcards.seed))


def _layers(config: Mapping[str, Any], workflow: Any) -> list[Layer]:
    """Snakemake's `config`. If it is the command line's, each file apart, so errors can name it."""
    given = workflow.config_settings
    if config != given.overwrite_config:
        return [Layer("config", config)]
    files = [read_yaml(Path(path), may_be_empty=True) for path in given.configfiles]
    return [*files, Layer("--config", dict(given.config or {}))]


def _refuse_repeated_flags(arguments: list[str]) -> None:
    flags = [argument.partition("=")[0] for argument in arguments]
    for names in SINGLE_FLAGS:
        if sum(flag in names for flag in flags) > 1:
            raise InputError(
                f"{names[0]} is given twice, and Snakemake would drop the first; "
                f"list all the values after one {names[0]}"
            )


def _by_run(jobs: Iterable[Any]) -> dict[Run, list[Any]]:
    grouped: dict[Run, list[Any]] = {}
    for job in jobs:
        if "seed" in job.wildcards_dict:
            grouped.setdefault(run_of(job.wildcards), []).append(job)
    return grouped
