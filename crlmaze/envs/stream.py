"""A seeded, resumable stream of episodes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.frames import Pixels
from crlmaze.envs.vizdoom.engine import Episode


class EpisodeStream:
    """Endless play on some maps: when the episodes end, new ones start."""

    def __init__(
        self, batch: Batch, maps: Sequence[int], seed: int, purpose: Purpose, *position: int
    ) -> None:
        self._batch, self._maps, self._seed = batch, maps, seed
        self._purpose, self._position = purpose, position
        self._round = 0
        self._returns: list[float] = []

    @property
    def frames(self) -> Pixels:
        return self._batch.frames

    def start(self) -> Self:
        size = self._batch.size
        seeds = episode_seeds(size, self._seed, self._purpose, *self._position, self._round)
        # Maps are dealt in turn, carrying on from the last round. If each round began at the first
        # map, 20 instances on 3 maps would always play the third less than the others.
        turns = enumerate(seeds, self._round * size)
        self._batch.play([Episode(self._maps[n % len(self._maps)], seed) for n, seed in turns])
        return self

    def step(self, actions: Sequence[int]) -> tuple[NDArray[np.float32], bool]:
        """The rewards, and whether this step ended the episodes."""
        rewards, ended = self._batch.step(actions), self._batch.finished
        if ended:
            self._returns += self._batch.returns
            self._round += 1
            self.start()
        return rewards, ended

    def take_returns(self) -> list[float]:
        """The returns of the episodes that have ended since the last call."""
        returns, self._returns = self._returns, []
        return returns

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Let the caller play other episodes on the engines, then go back to the present ones."""
        state = self.state()
        yield
        self.restore(state)

    def state(self) -> dict[str, Any]:
        return {"round": self._round, "episodes": [asdict(e) for e in self._batch.episodes]}

    def restore(self, state: dict[str, Any]) -> None:
        self._round = state["round"]
        self._batch.play([Episode(**episode) for episode in state["episodes"]])
