"""Copying finished runs to where they are committed."""

from contextlib import suppress
from pathlib import Path

from crlmaze.config import Experiment
from crlmaze.config.layers import released_config
from crlmaze.config.settings import Job
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.grid.plan import STUDIES, Plan
from crlmaze.inputs import Layer
from crlmaze.runs import records
from crlmaze.runs.identity import map_identities
from crlmaze.runs.records import Stored
from crlmaze.runs.schedule import timetable
from crlmaze.runs.store import copy_files, find_runs, require_uniform
from crlmaze.wad.description import load_scenario

# What a strategy of one's own must leave as the paper has it, for its results to be comparable.
BUDGET = ("instances", "rollout_steps", "updates", "resolution")


def publish(plan: Plan, target: Path) -> tuple[int, Path]:
    """Add the configured runs that `target` lacks. Returns their count, and where they went."""
    if plan.config.reduced:
        raise InputError("reduced: runs under reduced settings are not published")
    finished = [stored for run in plan.runs if (stored := plan.state(run).stored)]
    if STUDIES not in target.parts:
        _require_default_settings(plan, finished, target)
    target = _folder_of_protocol(target, finished)
    require_uniform(find_runs(target)[0] + finished)
    added = 0
    for entry in finished:
        folder = records.run_folder(target, *entry.key)
        # Even a damaged run is not ours to replace.
        if not (folder / records.EvaluationRecord.FILE).exists():
            copy_files(entry.folder, folder, records.TRAINED)
            copy_files(entry.evaluation_folder, folder, records.EVALUATED)
            added += 1
    return added, target


def _folder_of_protocol(target: Path, finished: list[Stored]) -> Path:
    """Runs with another refresh than those in `target` get a folder of their own in it."""

    def refreshes(runs: list[Stored]) -> set[int]:
        # A strategy with networks of its own takes none, and so fits anywhere.
        return {
            entry.evaluation.settings["refresh_steps"]
            for entry in runs
            if records.extra_file(entry.run.trained_maps) not in entry.run.files
        }

    new, present = refreshes(finished), refreshes(find_runs(target)[0])
    return target / f"refresh{max(new)}" if new and present and not new & present else target


def _require_default_settings(plan: Plan, finished: list[Stored], target: Path) -> None:
    paper = Experiment(base=[Layer("the default settings", released_config())])
    for scenario, strategy in dict.fromkeys(entry.key[:2] for entry in finished):
        job = plan.job(scenario, strategy)
        differences = [
            key for key, value in _expected(paper, job).items() if _values(job)[key] != value
        ]
        ours, theirs = plan.config.evaluation, paper.config.evaluation
        game = plan.game(scenario).scenario
        differences += ["episodes"] * (ours.episodes != theirs.episodes)
        differences += ["matrix"] * (ours.matrix != theirs.matrix)
        if ours.refresh_steps not in (theirs.refresh_steps, game.episode_steps):
            differences.append("refresh_steps")
        with suppress(InputError):
            shipped = load_scenario(scenario, SHIPPED / "maps")
            differences += ["maps"] * (map_identities(shipped) != map_identities(game))
            usual = job.model_copy(update={"overrides_updates": False})
            differences += ["lengths of tasks"] * (
                timetable(usual, shipped) != timetable(job, game)
            )
        if differences:
            raise InputError(
                f"{scenario}/{strategy} departs from the default {', '.join(differences)}; "
                f"publish it with --to {target / STUDIES}"
            )


def _expected(paper: Experiment, job: Job) -> dict[str, object]:
    # A scenario with no settings of its own trains with Texture's.
    scenario = job.scenario if job.scenario in paper.config.scenario_settings else "texture"
    if job.strategy in paper.known_strategies:
        default = paper.job(scenario, job.strategy)
        return _values(default) if default.kind == job.kind else {"class": default.kind}
    budget = paper.job(scenario, "multienv" if job.kind == "multienv" else "naive").training
    return budget.model_dump(include=set(BUDGET))


def _values(job: Job) -> dict[str, object]:
    return job.training.model_dump() | job.options | {"class": job.kind}
