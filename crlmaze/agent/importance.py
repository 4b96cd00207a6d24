"""Sums over frames of a power of each frame's own gradient."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.func import functional_call, jacrev, vmap

from crlmaze.agent.network import Network

# One frame's logits [3] and value [] -> a vector of terms.
Objective = Callable[[Tensor, Tensor], Tensor]

LARGE_WEIGHT, ITS_BIAS = "linear.weight", "linear.bias"


def fisher_terms(logits: Tensor, _value: Tensor) -> Tensor:
    """Terms whose squared gradients sum to E_a[(d log pi(a))^2]."""
    return logits.detach().softmax(-1).sqrt() * logits.log_softmax(-1)


def add_gradient_powers(
    network: Network, frames: Tensor, objective: Objective, power: int, totals: Tensor
) -> None:
    """Add |gradient|^power of every frame and term to `totals`. Needs `network.eval()`."""
    small = {name: parameter.detach() for name, parameter in network.named_parameters()}
    large = {LARGE_WEIGHT: small.pop(LARGE_WEIGHT)}

    def terms(parameters: dict[str, Tensor], frame: Tensor) -> Tensor:
        logits, values = functional_call(network, parameters | large, frame.unsqueeze(0))
        return objective(logits[0], values[0])

    gradients = vmap(jacrev(terms), in_dims=(None, 0))(small, frames)
    by_frame = {name: gradient.abs().pow(power).sum(1) for name, gradient in gradients.items()}
    by_name = network.split(totals)
    for name, values in by_frame.items():
        by_name[name] += values.sum(0)
    # A linear layer's gradient is its bias's times its input, so these need never be formed.
    with torch.no_grad():
        inputs = network.convolve(frames).abs().pow(power)
    by_name[LARGE_WEIGHT].addmm_(by_frame[ITS_BIAS].T, inputs)
