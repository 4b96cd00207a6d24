"""The order in which a scenario's maps are trained on, and for how long."""

from typing import NamedTuple

from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import Job
from crlmaze.strategies.base import Joint
from crlmaze.wad.description import Scenario


class Stage(NamedTuple):
    maps: list[int]
    # The number of updates that have been made when it begins, and when it ends.
    start: int
    end: int


def is_joint(job: Job) -> bool:
    return issubclass(STRATEGIES.load(job.kind), Joint)


def stages(trained_maps: int, joint: bool) -> list[list[int]]:
    """The maps that are played together, in training order."""
    maps = list(range(1, trained_maps + 1))
    return [maps] if joint else [[map] for map in maps]


def timetable(job: Job, scenario: Scenario) -> list[Stage]:
    table, start, joint = [], 0, is_joint(job)
    for maps in stages(scenario.trained_maps, joint):
        own = (
            None if joint or job.overrides_updates else scenario.maps[maps[0] - 1].settings.updates
        )
        table.append(Stage(maps, start, start := start + (own or job.training.updates)))
    return table
