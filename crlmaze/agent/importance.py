"""Sums over frames of a power of each frame's own gradient."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.func import functional_call, jacrev, vmap

from crlmaze.agent.fast.trunk import can_stand_in
from crlmaze.agent.network import Network

# One frame's logits [3] and value [] -> a vector of terms.
Objective = Callable[[Tensor, Tensor], Tensor]

LARGE_WEIGHT, ITS_BIAS = "linear.weight", "linear.bias"
# Frames go through together until their gradients hold about this many numbers for each term.
NUMBERS_AT_ONCE = 2**24


def fisher_terms(logits: Tensor, _value: Tensor) -> Tensor:
    """Terms whose squared gradients sum to E_a[(d log pi(a))^2]."""
    return logits.detach().softmax(-1).sqrt() * logits.log_softmax(-1)


def add_gradient_powers(
    network: nn.Module, frames: Tensor, objective: Objective, power: int, totals: dict[str, Tensor]
) -> None:
    """Add |gradient|^power of every frame and term to `totals`. Needs `network.eval()`."""
    varied = {name: parameter.detach() for name, parameter in network.named_parameters()}
    papers = network if type(network) is Network and can_stand_in(network) else None
    fixed = {LARGE_WEIGHT: varied.pop(LARGE_WEIGHT)} if papers else {}

    def terms(parameters: dict[str, Tensor], frame: Tensor) -> Tensor:
        logits, values = functional_call(network, parameters | fixed, frame.unsqueeze(0))
        return objective(logits[0], values.flatten()[0])

    size = sum(parameter.numel() for parameter in varied.values())
    for group in frames.split(max(1, NUMBERS_AT_ONCE // size)):
        gradients = vmap(jacrev(terms), in_dims=(None, 0))(varied, group)
        by_frame = {name: gradient.abs().pow(power).sum(1) for name, gradient in gradients.items()}
        for name, values in by_frame.items():
            totals[name] += values.sum(0)
        if papers:
            # A linear layer's gradient is its bias's times its input, so it need never be formed.
            with torch.no_grad():
                inputs = papers.convolve(group).abs().pow(power)
            totals[LARGE_WEIGHT].addmm_(by_frame[ITS_BIAS].T, inputs)
