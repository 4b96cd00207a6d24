"""The Gymnasium environments, singly or as a vector. docs/own-agent.md lists their arguments."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from crlmaze.envs.frames import FRAME_SHAPE, Pixels
from crlmaze.envs.play import Play, Size
from crlmaze.envs.registration import ONE_MAP, STREAM
from crlmaze.envs.vizdoom.engine import BUTTONS
from crlmaze.errors import InputError
from crlmaze.inputs import Layer, validate

METADATA = {"render_modes": ["rgb_array"], "render_fps": 9}

Info = dict[str, Any]


def _spaces() -> tuple[spaces.Box, spaces.Discrete]:
    return spaces.Box(0, 255, FRAME_SHAPE, np.uint8), spaces.Discrete(len(BUTTONS))


class MazeEnv(gymnasium.Env):
    """One map of a scenario, or a stream of its maps. Episodes end by truncation."""

    metadata: ClassVar[Info] = METADATA  # type: ignore[misc]

    def __init__(self, **arguments: Any) -> None:
        self._play = Play(Size(), **arguments)
        self.observation_space, self.action_space = _spaces()
        self.render_mode = self._play.given.render_mode

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Pixels, Info]:
        super().reset(seed=seed)
        self._play.reset([self.np_random], options or {})
        return self._play.frames()[0], self._play.infos()[0]

    def step(self, action: Any) -> tuple[Pixels, float, bool, bool, Info]:
        play = self._play
        (reward,) = play.step([action])
        return play.frames()[0], float(reward), False, play.finished, play.infos()[0]

    def render(self) -> Any:
        return self._play.frames()[0] if self.render_mode else None

    def close(self) -> None:
        self._play.close()


class MazeVectorEnv(VectorEnv):
    """Plays the episodes that a SyncVectorEnv of MazeEnvs would, on any number of threads."""

    metadata: ClassVar[Info] = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(self, num_envs: int = 20, threads: int = 1, **arguments: Any) -> None:
        size = validate(Size, [Layer("make_vec", {"num_envs": num_envs, "threads": threads})])
        self._play = Play(size, **arguments)
        self.num_envs, self.render_mode = size.num_envs, self._play.given.render_mode
        self._randoms = [np.random.default_rng() for _ in range(self.num_envs)]
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space, self.action_space = (
            batch_space(space, self.num_envs) for space in _spaces()
        )

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Pixels, Info]:
        options, everyone = dict(options or {}), [True] * self.num_envs
        if not np.array_equal(options.pop("reset_mask", everyone), everyone):
            raise InputError(
                "reset_mask: this vector's episodes all start together; "
                "to reset some alone, use make_vec(..., vectorization_mode='sync')"
            )
        if isinstance(seed, int):
            super().reset(seed=seed)
            seed = range(seed, seed + self.num_envs)
        if seed is not None:
            if np.shape(np.array(seed, object)) != (self.num_envs,):
                raise InputError(
                    f"seed: expected an int or a list of {self.num_envs}, got {seed!r}"
                )
            self._randoms = [
                random if own is None else seeding.np_random(own)[0]
                for random, own in zip(self._randoms, seed, strict=True)
            ]
        self._play.reset(self._randoms, options)
        return self._play.frames(), self._info()

    def step(self, actions: Any) -> tuple[Pixels, Any, Any, Any, Info]:
        if self._play.finished:
            self._play.reset(self._randoms, {})
            rewards = np.zeros(self.num_envs, np.float32)
        else:
            rewards = self._play.step(actions)
        truncated = np.full(self.num_envs, self._play.finished)
        return self._play.frames(), rewards, np.zeros_like(truncated), truncated, self._info()

    def render(self) -> Any:
        return tuple(self._play.frames()) if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        self._play.close()

    def _info(self) -> Info:
        info: Info = {}
        for index, own in enumerate(self._play.infos()):
            info = self._add_info(info, own, index)
        return info


def make_vector(
    num_envs: int,
    wrappers: Sequence[Callable[[gymnasium.Env], gymnasium.Wrapper]] = (),
    **arguments: Any,
) -> VectorEnv:
    """What `gymnasium.make_vec` calls. Wrappers need a single environment each to go round."""
    if not wrappers:
        return MazeVectorEnv(num_envs, **arguments)
    name = STREAM if arguments.get("stream") else ONE_MAP
    return gymnasium.make_vec(name, num_envs, "sync", wrappers=wrappers, **arguments)
