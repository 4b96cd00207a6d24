"""Which cells of a run's matrix are tested. Maps count from 1."""

import random
from typing import Literal

from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import Evaluation, Job
from crlmaze.runs.schedule import is_joint, stages
from crlmaze.strategies.base import Labelled
from crlmaze.wad.build import Game

# `auto` tests the whole matrix up to this many trained maps.
MAX_WHOLE = 10


def extent(asked: str, trained_maps: int, joint: bool) -> Literal["whole", "sampled"]:
    """With two maps or one row, a sample would have all that the metrics need in any case."""
    most = {"whole": trained_maps, "auto": MAX_WHOLE, "sampled": 2}[asked]
    return "whole" if joint or trained_maps <= most else "sampled"


def tested_maps(extent: str, row: int, trained_maps: int, maps: int, seed: int) -> list[int]:
    """A sampled row has the map just trained, and one earlier map that stands for them all."""
    if extent == "whole" or row == trained_maps:
        return list(range(1, maps + 1))
    # The same for every strategy. Only random() is sure to stay the same in later Pythons.
    earlier = 1 + int(random.Random(f"{seed} {row}").random() * (row - 1))
    return sorted({earlier, row})


def played_cells(
    job: Job, game: Game, settings: Evaluation, seed: int
) -> dict[tuple[int, int], str]:
    """A name for each (trained_through, tested_on). Cells of one name are played once."""
    trained, joint = game.scenario.trained_maps, is_joint(job)
    how_much = extent(settings.matrix, trained, joint)
    # A map that the scenario repeats is the same test, unless its number decides the policy.
    is_told_the_map = issubclass(STRATEGIES.load(job.kind), Labelled)
    return {
        (row, map): f"{row} {game.map_digests[map - 1]} {(map - 1) * is_told_the_map}"
        for *_, row in stages(trained, joint)
        for map in tested_maps(how_much, row, trained, len(game.map_digests), seed)
    }
