"""Proximal policy optimisation (Schulman et al., 2017)."""

__lazy_modules__ = ["torch", "crlmaze.agent.losses", "crlmaze.agent.rollout"]

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from crlmaze.agent.learner import Learner
from crlmaze.agent.losses import (
    clipped_surrogate_loss,
    entropy,
    generalised_advantages,
    log_probability,
)
from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Count, Fraction, Model, NonNegative


class PPO(Learner):
    class Settings(Model):
        epochs: Annotated[Count, Field(le=100)] = 2
        minibatches: Count = 4
        clip: Fraction = 0.2
        trace_decay: Fraction = 0.9
        entropy: NonNegative = 0.01

    unused = ("exploration",)
    learns_from_acting_pass = False

    def act(self, logits: Tensor, random: np.random.Generator) -> NDArray[np.int64]:
        """Sample from the policy: the largest logit after adding Gumbel noise."""
        return (logits.numpy() + random.gumbel(size=logits.shape)).argmax(-1)

    def batches(self, rollout: Rollout) -> Iterator[Rollout]:
        settings, options = self.settings, self.options
        advantages = generalised_advantages(
            settings.reward_scale * rollout.rewards[:-1],
            settings.discount * ~rollout.ended[:-1],
            rollout.values,
            options.trace_decay,
        )
        returns = advantages + rollout.values[:-1]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        old_log_policy = log_probability(rollout.logits, rollout.actions)
        for _ in range(options.epochs):
            # Whole steps, so that batch norm sees the same instances together as it did in acting.
            order = torch.randperm(len(returns))
            for steps in order.tensor_split(min(options.minibatches, len(order))):
                self._targets = old_log_policy[steps], advantages[steps], returns[steps]
                yield self.replayed(rollout, steps)

    def loss(self, batch: Rollout) -> Tensor:
        old_log_policy, advantages, returns = self._targets
        ratios = (log_probability(batch.logits, batch.actions) - old_log_policy).exp()
        return (
            clipped_surrogate_loss(ratios, advantages, self.options.clip)
            + torch.nn.functional.huber_loss(batch.values, returns)
            - self.options.entropy * entropy(batch.logits)
        )
