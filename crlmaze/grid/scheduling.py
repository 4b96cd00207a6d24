"""How many jobs run at once, in what order, and on what."""

import json
from functools import cached_property
from typing import Any

from crlmaze.agent.cards import Card
from crlmaze.envs.cores import available_cores
from crlmaze.envs.vizdoom.shared_memory import room_for_engines
from crlmaze.errors import InputError
from crlmaze.grid import limits, resources
from crlmaze.grid.gpus import find_cards
from crlmaze.grid.plan import Need, Plan
from crlmaze.runs.records import Run


class Scheduling:
    def __init__(self, plan: Plan, workflow: Any) -> None:
        self._plan, self._workflow = plan, workflow

    def default_to_all_cores(self) -> None:
        """Not in the default profile, where it would override -j and cap cluster jobs' threads."""
        given = self._workflow.resource_settings
        if given.cores is None and given.nodes is None:
            given.cores = min(available_cores(), limits.cores() or available_cores())
            self._workflow.register_resource("_cores", given.cores)

    def set_limits(self) -> None:
        """This machine's, where the command line gives none. Snakemake has no directive for it."""
        if self._submits_jobs or not self._workflow.is_main_process:
            return
        if (
            (device := self._plan.config.device).startswith("cuda")
            and self._pending_steps
            and not self._cards
        ):
            raise InputError(f"device: {device} was asked for, but there is no such usable GPU")
        found = {
            "mem_mb": int(resources.MEMORY_HEADROOM * limits.memory_mb()),
            "allotted_cores": limits.cores(),
            "engines": min(max(1, room_for_engines()), 10**6),
        }
        for name, limit in found.items():
            if limit is not None and self._granted(name) is None:
                self._workflow.register_resource(name, limit)

    def priority(self, run: Run) -> int:
        """Earlier seeds first, and within a seed the longest runs first."""
        later_seeds = max(0, self._plan.seeds.stop - run.seed)
        return 1000 * later_seeds + min(999, self._plan.steps(run).training // 10_000)

    def threads(self, run: Run) -> int:
        """One, unless too few runs are left, or fit in memory, to keep the cores busy."""
        cores = self._workflow.resource_settings.cores or 1
        cores = min(cores, self._granted("allotted_cores") or cores)
        job = self._plan.job(run.scenario, run.strategy)
        needs = {"mem_mb": self.memory_mb(run, True), "engines": job.training.instances}
        at_once = min((self._granted(name) or 10**9) // need for name, need in needs.items())
        share = self._plan.steps(run).training / max(1, self._pending_steps)
        wanted = max(round(cores * share), -(-cores // max(1, at_once)))
        return max(1, min(resources.MAX_THREADS, cores, wanted))

    def memory_mb(self, run: Run, training: bool) -> int:
        tasks = self._plan.game(run.scenario).scenario.trained_maps
        return resources.memory_mb(self._plan.job(run.scenario, run.strategy), training, tasks)

    def cards(self) -> str:
        return json.dumps(self._cards, separators=(",", ":"))

    @property
    def _submits_jobs(self) -> bool:
        """Then this machine's limits and cards are not the jobs'. Unknown while rules are read."""
        return self._workflow.is_main_process and self._workflow.non_local_exec

    @cached_property
    def _cards(self) -> list[Card]:
        """The first usable one, unless `--resources gpu=N` grants the runs more."""
        device, granted = self._plan.config.device, self._granted("gpu")
        if self._submits_jobs or device == "cpu" or (device == "auto" and granted == 0):
            return []
        if number := device.partition(":")[2]:
            return [card for card in find_cards() if card.number == int(number)]
        return find_cards()[: granted or 1]

    @cached_property
    def _pending_steps(self) -> int:
        plan = self._plan
        # A job on a cluster reads the Snakefile too, and has no need to survey the grid.
        runs = plan.own_runs if self._workflow.is_main_process else []
        pending = (r for r in runs if plan.state(r).need in (Need.TRAINING, Need.EVALUATION))
        return sum(plan.steps(run).training for run in pending)

    def _granted(self, resource: str) -> int | None:
        return self._workflow.global_resources.get(resource).value
