"""Signs that a network is losing its ability to learn. Measuring them changes nothing."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from crlmaze.agent.learner import Learner
from crlmaze.agent.rollout import Rollout

NAMES = ("weight_norm", "gradient_norm", "dormant_share", "effective_rank")
DORMANT_BELOW = 0.025
ACTIVATIONS = (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish, nn.Tanh)


def dormant_units(activations: Tensor, threshold: float) -> Tensor:
    """A mask of the units, along axis 1, whose mean size is at most that share of the layer's."""
    sizes = activations.abs().mean([0, *range(2, activations.dim())])
    return sizes <= threshold * sizes.mean()


def effective_rank(features: Tensor) -> float:
    """exp(entropy) of the shares of the singular values of features [rows, units]."""
    singular_values = torch.linalg.svdvals(features.float())
    return torch.special.entr(singular_values / singular_values.sum()).sum().exp().item()


@torch.no_grad()
def measure(learner: Learner, rollout: Rollout) -> dict[str, float]:
    """Call after an update. Units are those of the activation modules, on one step's frames."""
    network, seen = learner.network, []
    gradients = [p.grad for p in network.parameters() if p.grad is not None]
    found = {
        "weight_norm": learner.weights.norm().item(),
        "gradient_norm": nn.utils.get_total_norm(gradients).item(),
    }
    # The pass would move batch norm's statistics, and dropout would draw random numbers.
    buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        for module in network.modules():
            if isinstance(module, ACTIVATIONS):
                stack.enter_context(
                    module.register_forward_hook(lambda *call: seen.append(call[2]))
                )
        torch.func.functional_call(network, buffers, rollout.frames[-1].to(learner.hardware.device))
    if seen:
        units = torch.cat([dormant_units(each, DORMANT_BELOW) for each in seen])
        found["dormant_share"] = units.float().mean().item()
    # The paper's network leaves those of the whole rollout, which can show a higher rank.
    vectors = [each for each in seen if each.dim() == 2]
    features = vectors[:1] if rollout.features is None else [rollout.features.flatten(end_dim=1)]
    if features and features[0].isfinite().all():
        found["effective_rank"] = effective_rank(features[0] - features[0].mean(0))
    return found
