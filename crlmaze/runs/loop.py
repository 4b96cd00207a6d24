"""The one training loop, which serves every network, learner and strategy."""

import re
import time
from bisect import bisect_right
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

import torch

from crlmaze.agent import plasticity
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.learner import Learner
from crlmaze.config.parts import LEARNERS, STRATEGIES
from crlmaze.config.settings import AgentSettings, Job
from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.protocol import play_test_episodes
from crlmaze.envs.stream import EpisodeStream
from crlmaze.errors import DivergedError, InputError
from crlmaze.runs.checkpoints import Snapshot
from crlmaze.runs.policies import policies_by_map
from crlmaze.runs.schedule import is_joint, timetable
from crlmaze.strategies.base import Supervised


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
    # What `learner.log` was given. Each name becomes a column.
    scalars: dict[str, float]


PLASTICITY_EVERY = 10
TAKEN_COLUMNS = (*Update._fields, "scenario", "strategy", "seed", *plasticity.NAMES)


class Trainer:
    def __init__(self, job: Job, seed: int, batch: Batch, hardware: Hardware) -> None:
        kind = STRATEGIES.load(job.kind)
        self.joint, self.stages = is_joint(job), timetable(job, batch.scenario)
        self.total_updates = self.stages[-1].end
        self._estimate_seconds = 0.0
        self._job, self._batch, self._seed = job, batch, seed
        # A copy without `updates`, from which a strategy could work out the schedule.
        settings = AgentSettings(**job.training.model_dump(include=set(AgentSettings.model_fields)))
        self._seed_torch(0)
        self.learner: Learner = LEARNERS.load(settings.learner)(
            settings, seed, hardware, self._fresh_games
        )
        self._seed_torch(0)
        self.strategy = kind(self.learner, kind.Settings.model_validate(job.options))
        self._enter_stage(0)

    def run(self) -> Iterator[Update]:
        """Train from where the learner stands. Between updates, `state` is all there is to save."""
        while self.learner.updates < self.total_updates:
            yield self._update()

    def _update(self) -> Update:
        learner, strategy = self.learner, self.strategy
        stage = bisect_right(self.stages, learner.updates, key=lambda each: each.end)
        if learner.updates == self.stages[stage].start:
            self._enter_stage(stage)
            self._games.start()

        self._seed_torch(learner.updates)
        strategy.before_update()
        rollout = learner.play(self._games)
        loss, penalty = learner.update(rollout, strategy)
        measured = (
            plasticity.measure(learner, rollout) if learner.updates % PLASTICITY_EVERY == 0 else {}
        )
        strategy.after_update(rollout)
        if learner.updates == self.stages[stage].end:
            if stage + 1 < len(self.stages) and isinstance(strategy, Supervised):
                strategy.before_map_change()
            if not learner.weights.isfinite().all():
                raise DivergedError(f"the weights are not finite after update {learner.updates}")
        _detach_in_place(strategy.state)
        if self._job.training.test_every and learner.updates % self._job.training.test_every == 0:
            measured |= self._test()

        returns = self._games.take_returns()
        events, scalars, learner.events, learner.scalars = learner.events, learner.scalars, [], {}
        measured |= {_column(name): value for name, value in scalars.items()}
        return Update(
            update=learner.updates,
            map=None if self.joint else stage + 1,
            reward=round(rollout.mean_reward, 2),
            episode_return=round(fmean(returns), 1) if returns else None,
            loss=float(f"{loss:.3g}"),
            penalty=float(f"{penalty:.3g}"),
            event=" ".join(events),
            scalars={name: float(f"{value:.6g}") for name, value in measured.items()},
        )

    def _test(self) -> dict[str, float]:
        """Each map's mean return, by the test protocol. The training episodes wait meanwhile."""
        job, batch, maps = self._job, self._batch, self.stages[self._stage].maps
        with self._games.paused():
            policy_for = policies_by_map(
                Snapshot.of(self.strategy),
                job,
                self._seed,
                maps,
                batch,
                batch.scenario.episode_steps,
                self.learner.hardware,
            )
            episodes = job.training.test_episodes
            return {
                f"test_map{m}": fmean(
                    play_test_episodes(batch, policy_for(m), m, episodes, self._seed)
                )
                for m in range(1, len(batch.scenario.maps) + 1)
            }

    def take_estimate_seconds(self) -> float:
        """The time spent on importance estimates since the last call."""
        seconds, self._estimate_seconds = self._estimate_seconds, 0.0
        return seconds

    def state(self) -> dict[str, Any]:
        return {
            "learner": self.learner.checkpoint(),
            "strategy": self.strategy.state,
            "stage": self._stage,
            "games": self._games.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.learner.restore(state["learner"])
        self.strategy.state = state["strategy"]
        self._enter_stage(state["stage"])
        self._games.restore(state["games"])

    def _seed_torch(self, update: int) -> None:
        """Checkpoints do not keep torch's generator, so each update starts it anew."""
        torch.manual_seed(episode_seeds(1, self._seed, Purpose.STRATEGY, update)[0])

    def _enter_stage(self, stage: int) -> None:
        self._stage = stage
        maps = self.stages[stage].maps
        self._games = EpisodeStream(self._batch, maps, self._seed, Purpose.TRAINING, stage)

    def _fresh_games(self, batches: int) -> Iterator[EpisodeStream]:
        started, maps = time.perf_counter(), self.stages[self._stage].maps
        with self._games.paused():
            for index in range(batches):
                stream = (Purpose.IMPORTANCE, self.learner.updates, index)
                yield EpisodeStream(self._batch, maps, self._seed, *stream).start()
        self._estimate_seconds += time.perf_counter() - started


def _column(name: str) -> str:
    if (
        name in TAKEN_COLUMNS
        or name.startswith("test_map")
        or not re.fullmatch(r"\w[\w./-]{0,63}", name)
    ):
        raise InputError(
            f"learner.log: {name!r} cannot name a column; use up to 64 letters, digits and _./-, "
            f"and not test_map... or {', '.join(TAKEN_COLUMNS)}"
        )
    return name


def _detach_in_place(state: dict[Any, Any] | list[Any]) -> None:
    """As a checkpoint would. A copy of the weights that kept its graph would cancel their pull."""
    for key, value in state.items() if isinstance(state, dict) else enumerate(state):
        if isinstance(value, dict | list):
            _detach_in_place(value)
        elif isinstance(value, torch.Tensor) and value.grad_fn is not None:
            state[key] = value.detach()
