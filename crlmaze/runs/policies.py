"""The policies that a saved agent is tested with."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from crlmaze.agent.hardware import Hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import Job
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.frames import Pixels
from crlmaze.envs.protocol import BatchPolicy
from crlmaze.envs.stream import EpisodeStream
from crlmaze.runs.checkpoints import Snapshot
from crlmaze.strategies.base import Labelled
from crlmaze.strategies.switching import Switching, SwitchingPolicy


def policies_by_map(
    snapshot: Snapshot,
    job: Job,
    seed: int,
    maps: list[int],
    batch: Batch,
    refresh_steps: int,
    hardware: Hardware,
) -> Callable[[int], BatchPolicy]:
    """The policy for each map, of an agent that has just trained on `maps`."""
    kind = STRATEGIES.load(job.kind)
    if issubclass(kind, Switching):
        # A network is unpacked only once it is chosen, and a step can choose one for each instance.
        @lru_cache(maxsize=batch.size)
        def unpacked(choice: int) -> GreedyPolicy:
            # No refresh: these networks come with their statistics.
            weights = kind.unpack(snapshot.extra["networks"][choice])
            return GreedyPolicy(weights, job.training, hardware)

        def act(choice: int, frames: Pixels) -> list[int]:
            return unpacked(choice)(frames)

        policies = [partial(act, choice) for choice in range(len(snapshot.extra["networks"]))]
        switching = SwitchingPolicy(batch, policies, kind.chooser, snapshot.extra["cues"])
        return lambda _map: switching

    def refreshed(weights: dict[str, Any], on_maps: list[int]) -> GreedyPolicy:
        policy = GreedyPolicy(weights, job.training, hardware)
        games = EpisodeStream(batch, on_maps, seed, Purpose.REFRESH)
        policy.refresh_statistics(games, refresh_steps)
        return policy

    if issubclass(kind, Labelled):
        # Maps are tested in order, and a hundred networks would not fit in memory.
        @lru_cache(maxsize=1)
        def for_task(map: int) -> GreedyPolicy:
            weights = kind.network_for(map - 1, snapshot.weights, snapshot.extra["memory"])
            return refreshed(weights, [map])

        # Maps that it has not met get the latest one's network.
        return lambda map: for_task(min(map, maps[-1]))
    policy = refreshed(snapshot.weights, maps)
    return lambda _map: policy
