"""The Gymnasium environments: one map or a stream of them, singly or as a vector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from pydantic import Field

from crlmaze.config.settings import MAX_INSTANCES, Resolution
from crlmaze.envs.batch import Batch
from crlmaze.envs.frames import FRAME_SHAPE, Pixels
from crlmaze.envs.vizdoom.engine import BUTTONS, Episode
from crlmaze.errors import InputError
from crlmaze.inputs import Count, Layer, Model, validate
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

METADATA = {"render_modes": ["rgb_array"], "render_fps": 9}

Info = dict[str, Any]


class _Arguments(Model):
    num_envs: Annotated[Count, Field(le=MAX_INSTANCES)]
    map: Count
    steps_per_map: Count | None
    resolution: Resolution
    threads: Count


class _Play:
    """What the four environments share. With `steps_per_map`, maps follow one another."""

    def __init__(self, scenario: str | Path, render_mode: str | None, **arguments: Any) -> None:
        self.arguments = given = validate(_Arguments, [Layer("CRLMaze", arguments)])
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode: allowed: None, 'rgb_array'; got {render_mode!r}")
        game = compile_scenario(load_scenario(scenario))
        if given.map > (count := len(game.scenario.maps)):
            raise InputError(f"map: {game.scenario.name} has maps 1 to {count}, got {given.map}")
        self.batch = Batch(game, given.num_envs, given.resolution, given.threads)
        self.steps = 0

    @property
    def map(self) -> int:
        if self.arguments.steps_per_map is None:
            return self.arguments.map
        return min(self.steps // self.arguments.steps_per_map + 1, self.batch.scenario.trained_maps)

    def reset(self, random: np.random.Generator) -> Pixels:
        # Odd, like all seeds but the test episodes'.
        seeds = random.integers(2**32, size=self.batch.size) | 1
        self.batch.play([Episode(self.map, seed) for seed in seeds.tolist()])
        return self.batch.frames.copy()

    def step(self, actions: Sequence[int]) -> tuple[Pixels, NDArray[np.float32], bool]:
        if not len(self.batch.frames) or self.batch.finished:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        rewards = self.batch.step(actions)
        self.steps += self.batch.size
        return self.batch.frames.copy(), rewards, self.batch.finished


def _spaces() -> tuple[spaces.Box, spaces.Discrete]:
    return spaces.Box(0, 255, FRAME_SHAPE, np.uint8), spaces.Discrete(len(BUTTONS))


class MazeEnv(gymnasium.Env):
    """One map of a scenario. Episodes end by truncation."""

    metadata: ClassVar[Info] = METADATA  # type: ignore[misc]

    def __init__(
        self,
        scenario: str | Path = "texture",
        map: int = 1,
        resolution: str = "320x240",
        render_mode: str | None = None,
        steps_per_map: int | None = None,
    ) -> None:
        arguments = {"map": map, "resolution": resolution, "steps_per_map": steps_per_map}
        self._play = _Play(scenario, render_mode, num_envs=1, threads=1, **arguments)
        self.observation_space, self.action_space = _spaces()
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Pixels, Info]:
        super().reset(seed=seed)
        return self._play.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[Pixels, float, bool, bool, Info]:
        frames, rewards, over = self._play.step([action])
        return frames[0], float(rewards[0]), False, over, {}

    def render(self) -> Any:
        return self._play.batch.frames[0].copy() if self.render_mode else None

    def close(self) -> None:
        self._play.batch.close()


class MazeVectorEnv(VectorEnv):
    """Many episodes in lockstep. The step after their last starts new ones."""

    metadata: ClassVar[Info] = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(
        self,
        num_envs: int = 20,
        scenario: str | Path = "texture",
        map: int = 1,
        resolution: str = "320x240",
        render_mode: str | None = None,
        steps_per_map: int | None = None,
        threads: int = 1,
    ) -> None:
        arguments = {"map": map, "resolution": resolution, "steps_per_map": steps_per_map}
        self._play = _Play(scenario, render_mode, num_envs=num_envs, threads=threads, **arguments)
        self.num_envs, self.render_mode = self._play.batch.size, render_mode
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space, self.action_space = (
            batch_space(space, self.num_envs) for space in _spaces()
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Pixels, Info]:
        super().reset(seed=seed)
        return self._play.reset(self.np_random), {}

    def step(self, actions: Any) -> tuple[Pixels, Any, Any, Any, Info]:
        if self._play.batch.finished:
            frames, rewards, over = self.reset()[0], np.zeros(self.num_envs, np.float32), False
        else:
            frames, rewards, over = self._play.step(actions)
        return frames, rewards, np.zeros(self.num_envs, bool), np.full(self.num_envs, over), {}

    def render(self) -> Any:
        return tuple(self._play.batch.frames.copy()) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._play.batch.close()
