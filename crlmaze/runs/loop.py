"""The one training loop, which serves every strategy."""

import time
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

import torch

from crlmaze.agent.hardware import Hardware
from crlmaze.agent.learner import Learner
from crlmaze.config.parts import strategy_class
from crlmaze.config.settings import Job, LearnerSettings
from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.stream import EpisodeStream
from crlmaze.runs.schedule import stages
from crlmaze.strategies.base import Joint, Supervised


class Update(NamedTuple):
    """A line of the log."""

    update: int
    # None when all maps are played at once.
    map: int | None
    reward: float
    episode_return: float | None
    loss: float
    penalty: float
    event: str


class Trainer:
    def __init__(self, job: Job, seed: int, batch: Batch, hardware: Hardware) -> None:
        kind = strategy_class(job.kind)
        self.joint = issubclass(kind, Joint)
        self.stages = stages(batch.scenario.trained_maps, self.joint)
        self.stage_updates = job.training.updates
        self.total_updates = self.stage_updates * len(self.stages)
        self._estimate_seconds = 0.0
        self._batch, self._seed = batch, seed
        # A copy without `updates`, from which a strategy could work out the schedule.
        settings = LearnerSettings(
            **job.training.model_dump(include=set(LearnerSettings.model_fields))
        )
        self.learner = Learner(settings, seed, hardware, self._fresh_games)
        self._seed_torch()
        self.strategy = kind(self.learner, kind.Settings.model_validate(job.options))
        self._enter_stage(0)

    def run(self) -> Iterator[Update]:
        """Train from where the learner stands. Between updates, `state` is all there is to save."""
        learner, strategy = self.learner, self.strategy
        while learner.updates < self.total_updates:
            stage, position = divmod(learner.updates, self.stage_updates)
            if position == 0:
                self._enter_stage(stage)
                self._games.start()

            self._seed_torch()
            rollout = learner.play(self._games)
            loss, penalty = learner.update(rollout, strategy.extra_loss(rollout))
            strategy.after_update(rollout)
            map_changes = position + 1 == self.stage_updates and stage + 1 < len(self.stages)
            if map_changes and isinstance(strategy, Supervised):
                strategy.before_map_change()

            returns, events = self._games.take_returns(), " ".join(learner.events)
            learner.events.clear()
            yield Update(
                update=learner.updates,
                map=None if self.joint else stage + 1,
                reward=round(rollout.mean_reward, 2),
                episode_return=round(fmean(returns), 1) if returns else None,
                loss=float(f"{loss:.3g}"),
                penalty=float(f"{penalty:.3g}"),
                event=events,
            )

    def take_estimate_seconds(self) -> float:
        """The time spent on importance estimates since the last call."""
        seconds, self._estimate_seconds = self._estimate_seconds, 0.0
        return seconds

    def state(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state(),
            "strategy": self.strategy.state,
            "stage": self._stage,
            "games": self._games.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.learner.restore(state["learner"])
        self.strategy.state = state["strategy"]
        self._enter_stage(state["stage"])
        self._games.restore(state["games"])

    def _seed_torch(self) -> None:
        """For strategies that draw from torch's generator, which checkpoints do not keep."""
        torch.manual_seed(episode_seeds(1, self._seed, Purpose.STRATEGY, self.learner.updates)[0])

    def _enter_stage(self, stage: int) -> None:
        self._stage = stage
        self._games = EpisodeStream(
            self._batch, self.stages[stage], self._seed, Purpose.TRAINING, stage
        )

    def _fresh_games(self, batches: int) -> Iterator[EpisodeStream]:
        started, maps = time.perf_counter(), self.stages[self._stage]
        with self._games.paused():
            for index in range(batches):
                stream = (Purpose.IMPORTANCE, self.learner.updates, index)
                yield EpisodeStream(self._batch, maps, self._seed, *stream).start()
        self._estimate_seconds += time.perf_counter() - started
