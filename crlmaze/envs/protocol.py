"""The benchmark's test protocol, for any policy."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.frames import Pixels
from crlmaze.wad.build import Game

# Frames [N, 120, 160, 3] -> N actions.
BatchPolicy = Callable[[Pixels], Sequence[int]]


def play_test_episodes(
    batch: Batch, policy: BatchPolicy, map: int, episodes: int, seed: int
) -> list[float]:
    """Each episode's return. The episodes depend on the run's seed, and on nothing it trained."""
    seeds, returns = episode_seeds(episodes, seed, Purpose.TEST), []
    for first in range(0, episodes, batch.size):
        batch.start(map, seeds[first : first + batch.size])
        while not batch.finished:
            batch.step(policy(batch.frames))
        returns += batch.returns
    return returns


def random_returns(game: Game, episodes: int) -> list[float]:
    """Each map's mean return under uniformly random actions."""
    random = np.random.default_rng(0)

    def act(frames: Pixels) -> list[int]:
        return random.integers(3, size=len(frames)).tolist()

    # Nobody looks at the frames, so they are drawn small.
    with Batch(game, 1, "160x120") as batch:
        maps = {digest: number for number, digest in enumerate(game.map_digests, 1)}
        means = {d: fmean(play_test_episodes(batch, act, n, episodes, 0)) for d, n in maps.items()}
    return [means[digest] for digest in game.map_digests]
