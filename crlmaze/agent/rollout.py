"""What a batch of games and the network made of a few steps."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Rollout:
    """Each tensor is [steps, instances, ...]."""

    frames: Tensor
    # The large linear layer's output, before batch norm. None in networks other than the paper's.
    features: Tensor | None
    actions: Tensor
    # Unscaled.
    rewards: Tensor
    # Whether the step was its episode's last.
    ended: Tensor
    logits: Tensor
    values: Tensor
    # The optimiser's steps when the outputs were computed. After another they are out of date.
    version: int = 0

    @property
    def mean_reward(self) -> float:
        """Summed over the steps and averaged over the instances: what Figure 3 averages."""
        return self.rewards.sum(0).mean().item()
