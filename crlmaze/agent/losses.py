"""The maths of the learners, as pure functions. T counts steps, and N instances."""

import torch
from torch import Tensor
from torch.nn import functional

from crlmaze.agent.rollout import Rollout


def n_step_returns(rewards: Tensor, discounts: Tensor, bootstrap: Tensor) -> Tensor:
    """R[t] = rewards[t] + discounts[t] R[t + 1], where R[T] = bootstrap.

    Args:
        rewards: [T, N].
        discounts: [T, N]; gamma, or 0 where the step ended its episode.
        bootstrap: [N]; the value of the state after the last step.
    """
    returns = torch.empty_like(rewards)
    for t in reversed(range(len(rewards))):
        bootstrap = returns[t] = rewards[t] + discounts[t] * bootstrap
    return returns


def generalised_advantages(
    rewards: Tensor, discounts: Tensor, values: Tensor, trace_decay: float
) -> Tensor:
    """A[t] = delta[t] + lambda discounts[t] A[t + 1] (Schulman et al., 2016).

    Here delta[t] = rewards[t] + discounts[t] values[t + 1] - values[t].

    Args:
        rewards, discounts: [T, N], as for `n_step_returns`.
        values: [T + 1, N].
        trace_decay: lambda.
    """
    deltas = rewards + discounts * values[1:] - values[:-1]
    return n_step_returns(deltas, trace_decay * discounts, torch.zeros_like(values[0]))


def log_probability(logits: Tensor, actions: Tensor) -> Tensor:
    """log pi(action), [...], from logits [..., actions] and actions [...]."""
    return logits.log_softmax(-1).gather(-1, actions.unsqueeze(-1)).squeeze(-1)


def entropy(logits: Tensor) -> Tensor:
    """The mean of -sum_a pi(a) log pi(a), from logits [..., actions]."""
    return -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1).mean()


def actor_critic_loss(
    log_policy: Tensor, advantages: Tensor, values: Tensor, targets: Tensor
) -> Tensor:
    """mean(-log_policy x advantages) + mean(Huber(values - targets)). All are [T, N]."""
    return -(log_policy * advantages).mean() + functional.huber_loss(values, targets)


def clipped_surrogate_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """-mean(min(r A, clamp(r, 1 - clip, 1 + clip) A)) (Schulman et al., 2017, equation 7).

    Args:
        ratios: [T, N]; each action's probability now, over that when it was taken.
        advantages: [T, N].
    """
    clipped = ratios.clamp(1 - clip, 1 + clip)
    return -torch.minimum(ratios * advantages, clipped * advantages).mean()


def a2c_loss(rollout: Rollout, discount: float, reward_scale: float) -> Tensor:
    """The paper's loss. As in the authors' code, the last step gives only its bootstrap value."""
    values, estimates = rollout.values[:-1], rollout.values.detach()
    returns = n_step_returns(
        reward_scale * rollout.rewards[:-1], discount * ~rollout.ended[:-1], estimates[-1]
    )
    log_policy = log_probability(rollout.logits[:-1], rollout.actions[:-1])
    return actor_critic_loss(log_policy, returns - estimates[:-1], values, returns)


def write_norm_gradient(weights: Tensor, gradient: Tensor, coefficient: float) -> Tensor:
    """Return coefficient x the L2 norm of `weights`, and fill `gradient` with its gradient."""
    norm = weights.view(-1).dot(weights.view(-1)).sqrt()
    torch.mul(weights, torch.where(norm > 0, coefficient / norm, 0), out=gradient)
    return coefficient * norm
