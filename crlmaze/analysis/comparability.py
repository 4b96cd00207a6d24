"""Where runs that stand side by side were not made alike."""

from collections import Counter
from typing import Any, NamedTuple

from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import EXTERNAL, Training
from crlmaze.errors import InputError
from crlmaze.runs.format1 import RELEASED_CODE
from crlmaze.runs.records import RunRecord, Stored

PARTS = ("network", "learner", "optimiser")
MAPS = "maps"
# Of these, a difference changes what a score means, and not only how it was reached.
TESTING = (MAPS, "episodes", "refresh_steps")


class Difference(NamedTuple):
    scenario: str
    strategy: str
    setting: str
    value: Any
    # What most strategies of the scenario have.
    usual: Any


def training_settings(run: RunRecord) -> dict[str, Any]:
    """With the defaults of the keys that older records lack."""
    if run.kind == EXTERNAL:
        return run.training
    return Training.model_validate(run.training).model_dump()


def differences(stored: list[Stored]) -> list[Difference]:
    """The settings in which a strategy departs from the others of its scenario."""
    values: dict[tuple[str, str], dict[str, Any]] = {}
    for (scenario, strategy), entry in {entry.key[:2]: entry for entry in stored}.items():
        for setting, value in _conditions(entry).items():
            values.setdefault((scenario, setting), {})[strategy] = value
    found = []
    for (scenario, setting), by_strategy in values.items():
        usual = Counter(by_strategy.values()).most_common(1)[0][0]
        found += [
            Difference(scenario, strategy, setting, value, usual)
            for strategy, value in by_strategy.items()
            if value != usual
        ]
    # Another learner has other settings as a matter of course.
    implied = {(d.scenario, d.strategy, f"{d.setting}_settings") for d in found}
    return [difference for difference in found if difference[:3] not in implied]


def code_conflicts(stored: list[Stored]) -> list[str]:
    """A message for each network and learner that was edited between one run and another."""
    codes: dict[tuple[str, ...], dict[str, set[str]]] = {}
    for run in (entry.run for entry in stored):
        if code := _agent_code(run):
            settings = training_settings(run)
            parts = tuple(settings[part] for part in PARTS)
            codes.setdefault(parts, {}).setdefault(code, set()).add(run.strategy)
    return [
        f"Different code of the learner {learner} or the network {network} trained "
        + " than ".join(", ".join(sorted(names)) for names in by_code.values())
        for (network, learner, _), by_code in codes.items()
        if len(by_code) > 1
    ]


def require_one_shape(stored: list[Stored]) -> None:
    """`Scorer` takes a lone last row for joint training, whose A means something else."""
    first: dict[tuple[str, str], Stored] = {}
    for entry in stored:
        other = first.setdefault(entry.key[:2], entry)
        if other.run.joint != entry.run.joint:
            raise InputError(
                f"of {other.folder} and {entry.folder}, one has a score after every map and the "
                "other only after the last; save them under different names"
            )


def _conditions(entry: Stored) -> dict[str, Any]:
    run = entry.run
    settings = training_settings(run) | entry.evaluation.settings | {MAPS: run.map_digests}
    if "updates" in settings:
        # Joint training counts its updates in all, and the others count them for each map.
        del settings["updates"]
        per_update = run.training["instances"] * run.training["rollout_steps"]
        settings["total_updates"] = run.steps // per_update
    # A strategy that keeps its own statistics takes no refresh.
    if not settings.get("refresh_steps"):
        settings.pop("refresh_steps", None)
    # Tests during training leave the training as it is.
    return {
        key: str(value) if isinstance(value, dict | list) else value
        for key, value in settings.items()
        if key not in ("test_every", "test_episodes")
    }


def _agent_code(run: RunRecord) -> str | None:
    """None if it is not known: format 1 has one hash for the learner and a user's strategy."""
    if run.agent_code or run.kind == EXTERNAL:
        return run.agent_code
    aliases = run.identity.aliases
    if aliases and aliases.code == [RELEASED_CODE]:
        return RELEASED_CODE
    return run.stamp.code if run.kind in STRATEGIES.built_in else None
