"""The advantage actor-critic loss (Mnih et al., 2016). Tensors are [steps, instances, ...]."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Rollout:
    frames: Tensor
    # The large linear layer's output, before batch norm.
    features: Tensor
    actions: Tensor
    # Unscaled.
    rewards: Tensor
    # Whether the step was its episode's last.
    ended: Tensor
    logits: Tensor
    values: Tensor

    @property
    def mean_reward(self) -> float:
        """Summed over the steps and averaged over the instances: what Figure 3 averages."""
        return self.rewards.sum(0).mean().item()


def n_step_returns(rewards: Tensor, discounts: Tensor, bootstrap: Tensor) -> Tensor:
    """R[t] = rewards[t] + discounts[t] R[t + 1], ending in `bootstrap`."""
    returns = torch.empty_like(rewards)
    for t in reversed(range(len(rewards))):
        bootstrap = returns[t] = rewards[t] + discounts[t] * bootstrap
    return returns


def log_probability(logits: Tensor, actions: Tensor) -> Tensor:
    return logits.log_softmax(-1).gather(-1, actions.unsqueeze(-1)).squeeze(-1)


def actor_critic_loss(
    log_policy: Tensor, advantages: Tensor, values: Tensor, targets: Tensor
) -> Tensor:
    return -(log_policy * advantages).mean() + functional.huber_loss(values, targets)


def rollout_loss(rollout: Rollout, discount: float, reward_scale: float) -> Tensor:
    """As in the authors' code, the last step gives only its bootstrap value."""
    values, estimates = rollout.values[:-1], rollout.values.detach()
    returns = n_step_returns(
        reward_scale * rollout.rewards[:-1], discount * ~rollout.ended[:-1], estimates[-1]
    )
    log_policy = log_probability(rollout.logits[:-1], rollout.actions[:-1])
    return actor_critic_loss(log_policy, returns - estimates[:-1], values, returns)


def add_norm_gradient(weights: Tensor, gradient: Tensor, coefficient: float) -> Tensor:
    """Add the gradient of coefficient x the L2 norm of `weights`, and return that term."""
    norm = weights.view(-1).dot(weights.view(-1)).sqrt()
    gradient.addcmul_(weights, torch.where(norm > 0, coefficient / norm, 0))
    return coefficient * norm
