"""The A2C learner, and all that a strategy can reach."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from crlmaze.agent import a2c
from crlmaze.agent.a2c import Rollout
from crlmaze.agent.fast.trunk import Encoder, Tape
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.importance import Objective, add_gradient_powers, fisher_terms
from crlmaze.agent.network import ACTIONS, seeded_network
from crlmaze.agent.penalty import Penalty
from crlmaze.config.settings import LearnerSettings
from crlmaze.envs.batch import Purpose
from crlmaze.envs.stream import EpisodeStream
from crlmaze.errors import DivergedError

# Gives that many batches of new episodes, one after another, from wherever the agent is now.
FreshGames = Callable[[int], Iterator[EpisodeStream]]


class Learner:
    def __init__(
        self, settings: LearnerSettings, seed: int, hardware: Hardware, fresh_games: FreshGames
    ) -> None:
        self.settings = settings
        self.network = seeded_network(settings.activation, seed).to(hardware.device)
        # All parameters are views of one vector, and so are their gradients.
        self.weights = torch.cat([p.detach().flatten() for p in self.network.parameters()])
        self._gradient = torch.zeros_like(self.weights)
        weights, gradients = self.network.split(self.weights), self.network.split(self._gradient)
        for name, parameter in self.network.named_parameters():
            parameter.data, parameter.grad = weights[name], gradients[name]
        self._tensors = [(weights[name], gradients[name]) for name in weights]
        self.penalty = Penalty()
        self.updates = 0
        self.events: list[str] = []
        self._seed, self._fresh_games = seed, fresh_games
        self._moments = [torch.zeros_like(self.weights) for _ in range(2)]
        self._encoder = Encoder(self.network, hardware)
        self._tape = Tape()
        self._reseed()

    def forward(self, frames: Tensor, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Logits and values of uint8 frames [..., 120, 160, 3], for use in this update's loss.

        Batch norm takes its statistics from this update's `rollout`.
        """
        features = self._encoder.forward(frames.flatten(end_dim=-4), self._tape)
        logits, values = self.network.heads_beside(features, rollout.features.flatten(end_dim=1))
        return logits.view(*frames.shape[:-3], ACTIONS), values.view(frames.shape[:-3])

    def consolidate(self, anchor: Tensor, stiffness: Tensor | float) -> None:
        """Add stiffness/2 (weights - anchor)^2 to all later losses."""
        self.penalty.add(anchor, stiffness)
        self.note("consolidation")

    def note(self, event: str) -> None:
        """Put a word in this update's line of the log."""
        self.events.append(event)

    def squared_gradient(self, episodes: int) -> Tensor:
        """The square of the A2C loss's gradient over one rollout of new episodes."""
        batches = 0
        for rollout in self._fresh_rollouts(episodes):
            self._backward(self._loss(rollout))
            batches += 1
        importance = (self._gradient / batches).square_()
        self._gradient.zero_()
        return importance

    def fisher_diagonal(self, episodes: int) -> Tensor:
        """The policy's Fisher information, per frame, over one rollout of new episodes."""
        return self.gradient_moment(fisher_terms, 2, episodes)

    def gradient_moment(self, objective: Objective, power: int, episodes: int) -> Tensor:
        """The mean over new episodes' frames of |gradient|^power, summed over the terms."""
        totals, count = torch.zeros_like(self.weights), 0
        for rollout in self._fresh_rollouts(episodes):
            self._tape = Tape()
            self.network.eval()
            for frames in rollout.frames.to(totals.device):
                add_gradient_powers(self.network, frames, objective, power, totals)
                count += len(frames)
            self.network.train()
        return totals / count

    def play(self, games: EpisodeStream) -> Rollout:
        """Act greedily, except that at some steps all instances act at random."""
        self._encoder.reload()
        self._tape = Tape()
        steps, count = self.settings.rollout_steps, self.settings.instances
        device = self.weights.device
        frames = torch.empty(
            steps, *games.frames.shape, dtype=torch.uint8, pin_memory=device.type == "cuda"
        )
        actions = np.empty((steps, count), np.int64)
        rewards, ended = np.empty((steps, count), np.float32), np.empty((steps, count), bool)
        features = []
        for step in range(steps):
            frames[step] = torch.from_numpy(games.frames)
            # The last step is not learned from.
            tape = self._tape if step < steps - 1 else None
            features.append(self._encoder.forward(frames[step], tape))
            if self._exploration.random() < self.settings.exploration:
                actions[step] = self._exploration.integers(ACTIONS, size=count)
            else:
                actions[step] = self.network.best_actions(features[-1])
            rewards[step], ended[step] = games.step(actions[step].tolist())
        played = {"actions": actions, "rewards": rewards, "ended": ended}
        on_device = {name: torch.from_numpy(array).to(device) for name, array in played.items()}
        stacked = torch.stack(features)
        logits, values = self.network.heads(stacked)
        return Rollout(frames, stacked, logits=logits, values=values, **on_device)

    def update(self, rollout: Rollout, extra_loss: Tensor | None = None) -> tuple[float, float]:
        """Take one step of Adam. Returns the A2C loss, and what the strategy added to it."""
        loss = self._loss(rollout)
        norms = self._backward(loss if extra_loss is None else loss + extra_loss)
        added = self.penalty.add_gradient(self.weights, self._gradient)
        added += 0 if extra_loss is None else extra_loss.item()
        total = (loss + norms).item()
        if not math.isfinite(total + added):
            raise DivergedError(
                f"the loss is {total + added} at update {self.updates + 1}; "
                "try a lower learning_rate or strength"
            )
        self._adam_step()
        self._gradient.zero_()
        self.updates += 1
        self._reseed()
        return total, added

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "moments": self._moments,
            "penalty": vars(self.penalty),
            "updates": self.updates,
            "generators": [g.bit_generator.state for g in (self._exploration, self.random)],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._moments = state["moments"]
        self.penalty = Penalty(**state["penalty"])
        self.updates = state["updates"]
        self._exploration.bit_generator.state, self.random.bit_generator.state = state["generators"]

    def _adam_step(self) -> None:
        # torch.optim.Adam with its defaults. The class would cost 2 s and 100 MB to import.
        adam(
            params=[self.weights],
            grads=[self._gradient],
            exp_avgs=self._moments[:1],
            exp_avg_sqs=self._moments[1:],
            max_exp_avg_sqs=[],
            state_steps=[self.weights.new_tensor(self.updates)],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.settings.learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )

    def _reseed(self) -> None:
        # Anew at each update, so that a seed explores alike under every strategy.
        self._exploration, self.random = (
            np.random.default_rng([self._seed, purpose, self.updates])
            for purpose in (Purpose.EXPLORATION, Purpose.STRATEGY)
        )

    def _fresh_rollouts(self, episodes: int) -> Iterator[Rollout]:
        exploration, tape = self._exploration, self._tape
        self._exploration = self.random
        for games in self._fresh_games(math.ceil(episodes / self.settings.instances)):
            yield self.play(games)
        self._exploration, self._tape = exploration, tape
        self.note("estimate")

    def _loss(self, rollout: Rollout) -> Tensor:
        return a2c.rollout_loss(rollout, self.settings.discount, self.settings.reward_scale)

    def _backward(self, loss: Tensor) -> Tensor:
        """Add the gradient of `loss` and of the parameters' norms, and return the latter term."""
        loss.backward()
        self._encoder.backward(self._tape)
        self._tape = Tape()
        coefficient = self.settings.norm_penalty
        return torch.stack(
            [a2c.add_norm_gradient(w, g, coefficient) for w, g in self._tensors]
        ).sum()
