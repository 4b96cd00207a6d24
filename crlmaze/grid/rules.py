"""What the Snakemake rules ask of the plan.

Whether a result is stale is decided by its records, not by file times or Snakemake's metadata. So
a current job's inputs are ancient, and a stale job is forced by one input that is always new.
"""

import fcntl
import json
import sys
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from snakemake.io import ancient

from crlmaze.config import Experiment
from crlmaze.config.settings import Job
from crlmaze.envs.cores import available_cores
from crlmaze.errors import CRLMazeError
from crlmaze.files import digest
from crlmaze.grid import resources
from crlmaze.grid.plan import MANIFEST, PUBLISHED, STUDIES, Need, Plan, Run
from crlmaze.grid.status import Status, keep_printing
from crlmaze.inputs import Layer, read_yaml
from crlmaze.runs import records

CLOCK = Path(".snakemake/crlmaze-clock")


class Rules:
    def __init__(self, workflow: Any) -> None:
        self._workflow, self._started = workflow, time.time()
        try:
            layers = [read_yaml(Path(path)) for path in workflow.overwrite_configfiles]
            layers.append(Layer("--config", workflow.config_settings.config or {}))
            self.plan = plan = Plan(Experiment(layers))
            for scenario in plan.shown_scenarios(plan.runs_dir):
                plan.game(scenario)
            # A job on a cluster reads this file too, and has no need to survey the grid.
            surveyed = plan.runs if workflow.is_main_process else []
            pending = [run for run in surveyed if plan.need(run) is not Need.NOTHING]
        except CRLMazeError as error:
            sys.exit(f"error: {error}")
        self._pending_steps = sum(map(self._steps, pending))
        self.results = plan.config.results_dir
        self.run_folder = records.run_folder(plan.runs_dir, "{scenario}", "{strategy}", "{seed}")
        self.command = [sys.executable, "-P", "-m", "crlmaze"]
        self.whole_config = json.dumps(plan.config.model_dump(mode="json"))
        self._positions = {run: position for position, run in enumerate(plan.runs)}
        if workflow.is_main_process:
            CLOCK.parent.mkdir(exist_ok=True)
            # Snakemake overlooks a new time if a small file's content is the same.
            CLOCK.write_text(str(self._started))
            self._default_to_all_cores()
            self._limit_concurrency()

    def wad_files(self) -> list[Path]:
        return [path for s in self.plan.config.scenarios for path in self._wad_files(s)]

    def matrices(self) -> list[Path]:
        return [self.plan.folder(run) / records.MATRIX for run in self.plan.runs]

    def unpublished_matrices(self, _wildcards: Any) -> list[Path]:
        return [
            self.plan.folder(run) / records.MATRIX
            for run in self.plan.runs
            if not any(
                (records.run_folder(root, *run) / records.EvaluationRecord.FILE).exists()
                for root in (PUBLISHED, STUDIES)
            )
        ]

    def views(self, runs_dir: Path) -> list[Path]:
        return [self.plan.views_file(scenario) for scenario in self.plan.shown_scenarios(runs_dir)]

    def wad_inputs(self, wildcards: Any) -> list[Any]:
        return [_clock(stale=not self.plan.game(wildcards.scenario).is_in(self.results / "wads"))]

    def train_inputs(self, wildcards: Any) -> list[Any]:
        return self._playing_inputs(wildcards, self.plan.need(_run(wildcards)) is Need.TRAINING)

    def evaluate_inputs(self, wildcards: Any) -> list[Any]:
        run = _run(wildcards)
        folder, stale = self.plan.folder(run), self.plan.need(run) is not Need.NOTHING
        record, outputs = folder / records.RunRecord.FILE, map(folder.joinpath, records.EVALUATED)
        # Ancient only if its time would mislead, so that forcing `train` still forces this.
        touched = not stale and any(record.stat().st_mtime > o.stat().st_mtime for o in outputs)
        return [
            *self._playing_inputs(wildcards, stale),
            ancient(str(record)) if touched else record,
        ]

    def aggregate_inputs(self, _wildcards: Any) -> list[Any]:
        return [_clock(stale=not self.plan.aggregates_are_current())]

    def job_config(self, wildcards: Any) -> str:
        device = self.plan.config.device
        if device == "auto" and self._granted("gpu") == 0:
            device = "cpu"
        elif device == "auto" and len(self._gpus) > 1:
            device = f"cuda:{self._positions.get(_run(wildcards), 0) % len(self._gpus)}"
        return json.dumps(self.plan.experiment.slice(self._job(wildcards), device))

    def priority(self, wildcards: Any) -> int:
        """Earlier seeds first, and within a seed the longest runs first."""
        config, run = self.plan.config, _run(wildcards)
        later_seeds = max(0, config.first_seed + config.seeds - run.seed)
        return 1000 * later_seeds + min(999, self._steps(run) // 10_000)

    def threads(self, wildcards: Any) -> int:
        """One, unless the run's share of the remaining work is more than one core's."""
        cores = self._workflow.resource_settings.cores or 1
        share = self._steps(_run(wildcards)) / max(1, self._pending_steps)
        return max(1, min(resources.MAX_THREADS, round(cores * share)))

    def memory_mb(self, wildcards: Any, training: bool) -> int:
        return resources.memory_mb(self._job(wildcards).training, training)

    def gpu_memory_mb(self, wildcards: Any, training: bool) -> int:
        has_bf16 = all(gpu.has_bf16 for gpu in self._gpus)
        return resources.gpu_memory_mb(self._job(wildcards).training, training, has_bf16)

    def runtime(self, wildcards: Any, training: bool) -> int:
        steps = self.plan.steps(_run(wildcards))
        return resources.runtime_minutes(steps.training if training else steps.evaluation)

    def claim_runs(self) -> None:
        """Refuse runs that another Snakemake is making. Unlike its own locks, these die with it."""
        if not (runs := _by_run(self._workflow.dag.needrun_jobs())):
            return
        self.results.mkdir(parents=True, exist_ok=True)
        self._claims = (self.results / ".claims").open("ab")
        for run in runs:
            try:
                fcntl.lockf(
                    self._claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(digest(run)[:12], 16)
                )
            except (BlockingIOError, PermissionError):
                sys.exit(f"error: another Snakemake is already making {self.plan.folder(run)}")
            except OSError:
                # Some cluster file systems have no locks.
                return

    def show_progress(self) -> None:
        """Of the runs that the targets ask for, which may be few of the grid's."""
        dag = self._workflow.dag
        jobs = _by_run(dag.jobs)

        def need(run: Run) -> Need:
            # Not from the records, since a forced run's are current until its turn comes.
            left = [job for job in jobs[run] if not dag.noneedrun_finished(job)]
            if any(Path(path).name == records.LOG for job in left for path in job.output):
                return Need.TRAINING
            return Need.EVALUATION if left else Need.NOTHING

        if jobs:
            status = Status(self.plan, jobs, need)
            keep_printing(lambda: status.lines()[0])

    def name_aggregates(self) -> None:
        manifest = self.results / MANIFEST
        if manifest.exists() and manifest.stat().st_mtime >= self._started:
            names = json.loads(manifest.read_bytes())["files"]
            kind = "REDUCED tables" if self.plan.config.reduced else "Tables"
            print(f"\n{kind} (also .csv and .tex) and figures (also .pdf):", file=sys.stderr)
            for name in names:
                if name.endswith((".md", ".png", ".html")):
                    print(f"  {self.results / name}", file=sys.stderr)

    @cached_property
    def _gpus(self) -> list[resources.Gpu]:
        """Those that the runs share: the first, unless `--resources gpu=N` grants more."""
        if self.plan.config.device == "cpu":
            return []
        if index := self.plan.config.device.partition(":")[2]:
            return resources.visible_gpus()[int(index) :][:1]
        granted = self._granted("gpu")
        return resources.visible_gpus()[: 1 if granted is None else granted]

    def _granted(self, resource: str) -> int | None:
        return self._workflow.global_resources.get(resource).value

    def _default_to_all_cores(self) -> None:
        # Not in the default profile, where it would override a plain -j and cap cluster threads.
        given = self._workflow.resource_settings
        if given.cores is None and given.nodes is None:
            given.cores = available_cores()
            self._workflow.register_resource("_cores", given.cores)

    def _limit_concurrency(self) -> None:
        """Runs share a GPU, so they ask for its memory and not for the `gpu` itself."""
        limits = {"mem_mb": int(resources.MEMORY_HEADROOM * psutil.virtual_memory().total / 2**20)}
        if self._gpus:
            limits["gpu_mem_mb"] = min(gpu.free_mb for gpu in self._gpus) * len(self._gpus)
        for name, limit in limits.items():
            if self._granted(name) is None:
                self._workflow.register_resource(name, max(1, limit))

    def _playing_inputs(self, wildcards: Any, stale: bool) -> list[Any]:
        wads = self._wad_files(wildcards.scenario)
        # Snakemake does not look at a job below one that will run, so a stale job must follow its
        # WAD. A current job must not, even if that WAD was deleted.
        return [_clock(stale), *(wads if stale else [ancient(str(p)) for p in wads if p.exists()])]

    def _wad_files(self, scenario: str) -> list[Path]:
        return list(self.plan.game(scenario).files(self.results / "wads"))

    def _steps(self, run: Run) -> int:
        return self.plan.steps(run).training

    def _job(self, wildcards: Any) -> Job:
        return self.plan.job(wildcards.scenario, wildcards.strategy)


def _by_run(jobs: Iterable[Any]) -> dict[Run, list[Any]]:
    grouped: dict[Run, list[Any]] = {}
    for job in jobs:
        if "seed" in job.wildcards_dict:
            grouped.setdefault(_run(job.wildcards), []).append(job)
    return grouped


def _run(wildcards: Any) -> Run:
    return Run(wildcards.scenario, wildcards.strategy, int(wildcards.seed))


def _clock(stale: bool) -> Any:
    return str(CLOCK) if stale else ancient(str(CLOCK))
