"""Replay in the manner of CLEAR (Rolnick et al., 2019): V-trace and cloning on stored rollouts."""

__lazy_modules__ = ["torch", "crlmaze.agent.losses", "crlmaze.agent.rollout"]

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from crlmaze.agent.losses import actor_critic_loss, log_probability
from crlmaze.agent.rollout import Rollout
from crlmaze.inputs import Count, Model, NonNegative
from crlmaze.strategies.base import Strategy

STORED = ("frames", "actions", "rewards", "ended", "logits", "values")


def vtrace(
    rewards: Tensor, discounts: Tensor, values: Tensor, ratios: Tensor
) -> tuple[Tensor, Tensor]:
    """Value targets and advantages (Espeholt et al., 2018, equation 1), ratios clipped at 1.

    Time runs along the first axis, and the last step gives only its value.
    """
    ratios, targets = ratios.clamp(max=1), values.clone()
    advantages = values[:-1].clone()
    for t in reversed(range(len(advantages))):
        advantages[t] = ratios[t] * (rewards[t] + discounts[t] * targets[t + 1] - values[t])
        targets[t] += advantages[t]
    return targets[:-1], advantages


def cloning_losses(
    logits: Tensor, values: Tensor, old_logits: Tensor, old_values: Tensor
) -> tuple[Tensor, Tensor]:
    """KL(old policy, new policy), and the squared change in value."""
    old, new = old_logits.log_softmax(-1), logits.log_softmax(-1)
    return (old.exp() * (old - new)).sum(-1).mean(), (values - old_values).square().mean()


class Replay(Strategy):
    """Keeps a reservoir of single instances' rollouts, and replays some at every update."""

    class Settings(Model):
        capacity: Annotated[Count, Field(le=100_000)]
        replayed: Annotated[Count, Field(le=256)]
        policy_cloning: NonNegative
        value_cloning: NonNegative

    def extra_loss(self, rollout: Rollout) -> Tensor | None:
        if not (stored := self.state.get("stored")):
            return None
        learner, settings = self.learner, self.settings
        chosen = learner.random.integers(len(stored), size=settings.replayed)
        old = {key: torch.stack([stored[index][key] for index in chosen], dim=1) for key in STORED}
        if (features := rollout.features) is not None:
            # The learner takes no gradient through a rollout's last step, and neither does this.
            rollout = replace(rollout, features=torch.cat([features[:-1], features[-1:].detach()]))
        # Earlier maps will be tested under the present map's statistics, so replay under them.
        logits, values = learner.forward(old.pop("frames"), rollout)
        old = {key: tensor.to(logits.device) for key, tensor in old.items()}

        log_policy = log_probability(logits, old["actions"])
        ratios = (log_policy.detach() - log_probability(old["logits"], old["actions"])).exp()
        targets, advantages = vtrace(
            learner.settings.reward_scale * old["rewards"],
            learner.settings.discount * ~old["ended"],
            values.detach(),
            ratios,
        )
        policy_drift, value_drift = cloning_losses(logits, values, old["logits"], old["values"])
        return (
            actor_critic_loss(log_policy[:-1], advantages, values[:-1], targets)
            + settings.policy_cloning * policy_drift
            + settings.value_cloning * value_drift
        )

    def after_update(self, rollout: Rollout) -> None:
        stored = self.state.setdefault("stored", [])
        for instance in range(rollout.actions.shape[1]):
            seen = self.state["seen"] = self.state.get("seen", 0) + 1
            full = len(stored) == self.settings.capacity
            slot = self.learner.random.integers(seen) if full else len(stored)
            if slot < self.settings.capacity:
                stored[slot : slot + 1] = [
                    {
                        key: getattr(rollout, key)[:, instance].detach().cpu().clone()
                        for key in STORED
                    }
                ]
