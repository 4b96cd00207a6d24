"""Timing the loads, one process to a core, and projecting the grid's hours from the rates."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from threading import Barrier
from typing import Any

from crlmaze.agent.hardware import choose_hardware
from crlmaze.bench.loads import loads
from crlmaze.config.settings import Job
from crlmaze.envs.cores import available_cores
from crlmaze.errors import InputError
from crlmaze.grid.plan import Plan
from crlmaze.inputs import unknown
from crlmaze.runs.identity import versions
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario, scenario_files

TURN_SECONDS = 1.0
RATIOS = [
    ("training", "peer"),
    ("training", "peer_bf16"),
    ("training_consolidated", "training"),
    ("training", "engine"),
    ("evaluation", "engine"),
]


def _measure(
    job: Job,
    source: str,
    device: str,
    names: list[str],
    seconds: float,
    barrier: Barrier,
    index: int,
) -> dict[str, float]:
    """The loads take turns, so that a machine's changing speed affects them alike."""
    steps, spent = dict.fromkeys(names, 0), dict.fromkeys(names, 0.0)
    with ExitStack() as stack:
        # The others must not wait for a process that has failed.
        stack.push(lambda failure, *_: barrier.abort() if failure else None)
        if sys.platform == "linux":
            os.sched_setaffinity(0, {sorted(os.sched_getaffinity(os.getppid()))[index]})
        hardware = choose_hardware(device, job.training.precision)
        game, makers = compile_scenario(load_scenario(source)), loads(source, hardware)
        running = {
            name: stack.enter_context(closing(makers[name](job, game, hardware))) for name in names
        }
        for load in running.values():
            next(load)
        barrier.wait()
        while not all(spent.values()) or min(spent.values()) < seconds:
            name = min(spent, key=spent.__getitem__)
            started = time.perf_counter()
            steps[name] += next(running[name])
            while time.perf_counter() - started < min(TURN_SECONDS, seconds):
                steps[name] += next(running[name])
            spent[name] += time.perf_counter() - started
    return {name: steps[name] / spent[name] for name in names}


def run_benchmark(
    plan: Plan, scenario: str, strategy: str, seconds: float, cores: int, only: list[str]
) -> dict[str, Any]:
    if cores > available_cores():
        raise InputError(f"--cores: this process may use {available_cores()}, got {cores}")
    config, job = plan.config, plan.job(scenario, strategy)
    source = str(scenario_files(config.maps_dir)[job.scenario])
    hardware = choose_hardware(config.device, job.training.precision)
    known = list(loads(source, hardware))
    for name in only:
        if name not in known:
            raise InputError(f"--only: {unknown('measurement', name, known)}")
    names = only or known

    rates: dict[str, float] = {}
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(cores, context) as pool:
        # On many cores, all loads at once would need too much memory.
        for group in [names] if cores == 1 else [[name] for name in names]:
            measure = partial(
                _measure, job, source, config.device, group, seconds, manager.Barrier(cores)
            )
            each = list(pool.map(measure, range(cores)))
            rates |= {name: sum(one[name] for one in each) for name in group}

    report = {
        "device": hardware.description,
        "precision": hardware.precision,
        "cores": cores,
        "scenario": job.scenario,
        "strategy": job.strategy,
        "network": job.training.network,
        "learner": job.training.learner,
        "versions": versions(),
        "steps_per_second": {name: round(rate, 1) for name, rate in rates.items()},
        "ratios": {
            f"{x}/{y}": round(rates[x] / rates[y], 3) for x, y in RATIOS if {x, y} <= rates.keys()
        },
    }
    if {"training", "evaluation"} <= rates.keys():
        core_hours = cores * _grid_seconds(plan, rates) / 3600
        report["grid"] = {
            "runs": len(plan.runs),
            "core_hours": round(core_hours, 1),
            "cores": available_cores(),
            "hours": round(core_hours / available_cores(), 1),
        }
    return report


def _grid_seconds(plan: Plan, rates: dict[str, float]) -> float:
    return sum(
        training / rates["training"] + tests / rates["evaluation"]
        for training, tests in map(plan.steps, plan.runs)
    )


def describe(report: dict[str, Any]) -> str:
    names = ("device", "precision", "scenario", "strategy", "network", "learner")
    lines = [f"{', '.join(report[name] for name in names)}, cores: {report['cores']}", ""]
    lines += [f"{name:32}{rate:10.0f} steps/s" for name, rate in report["steps_per_second"].items()]
    lines += ["", *(f"{name:32}{ratio:10.2f}" for name, ratio in report["ratios"].items())]
    if "peer" not in report["steps_per_second"]:
        lines.append("\nThe peer was not measured; it comes with the package's `peer` extra.")
    if grid := report.get("grid"):
        lines.append(
            "\nThe grid's {runs} runs need about {hours} hours on {cores} cores ({core_hours} "
            "core-hours), and some 3% more for start-up and importance estimates.".format_map(grid)
        )
    return "\n".join(lines)
