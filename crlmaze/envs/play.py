"""What single and vector environments share: arguments, the choice of map, and the engines."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from numpy.typing import NDArray
from pydantic import Field

from crlmaze.config.settings import MAX_INSTANCES, Resolution
from crlmaze.envs.batch import Batch
from crlmaze.envs.frames import Pixels
from crlmaze.envs.registration import ONE_MAP, STREAM
from crlmaze.envs.vizdoom.engine import Episode
from crlmaze.errors import InputError
from crlmaze.inputs import Count, Layer, Model, validate
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario


class _Arguments(Model):
    scenario: Path = Path("texture")
    resolution: Resolution = "320x240"
    render_mode: Literal["rgb_array"] | None = None


class _OneMap(_Arguments):
    map: Count = 1


class _Stream(_Arguments):
    steps_per_map: Count
    # The instances whose steps count towards `steps_per_map`, if more than this object's.
    shared_by: Count | None = None


class Size(Model):
    num_envs: Annotated[Count, Field(le=MAX_INSTANCES)] = 1
    threads: Count = 1


class Play:
    """Episodes in lockstep. A copy, or a forked child, replays them on engines of its own."""

    def __init__(self, size: Size, /, stream: bool = False, **arguments: Any) -> None:
        layer = Layer(STREAM if stream else ONE_MAP, arguments)
        self.size = size
        self.given = given = validate(_Stream, [layer]) if stream else validate(_OneMap, [layer])
        self._game = compile_scenario(scenario := load_scenario(given.scenario))
        if isinstance(given, _OneMap) and given.map > (count := len(scenario.maps)):
            raise InputError(f"map: {scenario.name} has maps 1 to {count}, got {given.map}")
        # Those of all maps, since a list that changed with the map would give it away.
        self._no_pickups = {kind: 0 for map in scenario.maps for kind in map.settings.objects}
        self._steps = 0
        # The engines' own records, which they add to at every step.
        self._episodes: list[Episode] = []
        self._batch: Batch | None = None
        self._closed = False

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_batch": None}

    def reset(self, randoms: Sequence[np.random.Generator], options: Mapping[str, Any]) -> None:
        if options:
            raise InputError(f"reset() takes no options, got {', '.join(map(repr, options))}")
        # Odd seeds, because the even ones are kept for test episodes.
        seeds = [int(random.integers(2**32)) | 1 for random in randoms]
        self._episodes = []
        batch = self._open()
        batch.start(self._next_map(), seeds)
        self._episodes = batch.episodes

    def step(self, actions: Sequence[int]) -> NDArray[np.float32]:
        if self.finished:
            raise ResetNeeded("the episode is over: call reset() before step()")
        rewards = self._started().step(actions)
        self._steps += 1
        return rewards

    @property
    def finished(self) -> bool:
        return self._started().finished

    def frames(self) -> Pixels:
        return self._started().frames.copy()

    def infos(self) -> list[dict[str, Any]]:
        return [{"pickups": self._no_pickups | counts} for counts in self._started().pickups]

    def close(self) -> None:
        self._closed = True
        if self._batch:
            self._batch.close()

    def _next_map(self) -> int:
        if isinstance(given := self.given, _OneMap):
            return given.map
        steps = self._steps * (given.shared_by or self.size.num_envs)
        ends = list(accumulate(self._game.scenario.task_steps(given.steps_per_map)))
        return min(bisect_right(ends, steps) + 1, len(ends))

    def _open(self) -> Batch:
        if self._closed:
            raise ClosedEnvironmentError("this environment has been closed")
        if self._batch is None or self._batch.closed:
            batch = Batch(self._game, self.size.num_envs, self.given.resolution, self.size.threads)
            batch.play(self._episodes)
            self._batch, self._episodes = batch, batch.episodes
        return self._batch

    def _started(self) -> Batch:
        batch = self._open()
        if not self._episodes:
            raise ResetNeeded("call reset() first")
        return batch
