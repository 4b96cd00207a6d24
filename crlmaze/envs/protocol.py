"""The benchmark's test protocol, for any policy."""

from collections.abc import Callable, Sequence

from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.frames import Pixels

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
