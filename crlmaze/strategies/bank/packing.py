"""A network in a seventh of its size: the large layer, 98.7% of it, at four bits a weight."""

import torch
from torch import Tensor

LARGE, ITS_STEPS = "linear.weight", "linear.steps"
LEVELS = 16
MIDDLE = (LEVELS - 1) / 2


def pack(network: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each row gets evenly spaced levels, from minus to plus its largest weight."""
    large = network[LARGE]
    steps = large.abs().amax(1, keepdim=True) / MIDDLE
    high, low = (large / steps).add_(MIDDLE).round_().to(torch.uint8).chunk(2, dim=1)
    packed = network | {LARGE: high * LEVELS + low, ITS_STEPS: steps}
    return {name: tensor.to("cpu", copy=True) for name, tensor in packed.items()}


def unpack(packed: dict[str, Tensor]) -> dict[str, Tensor]:
    network, pairs = dict(packed), packed[LARGE]
    levels = torch.cat([pairs // LEVELS, pairs % LEVELS], dim=1).float()
    network[LARGE] = levels.sub_(MIDDLE).mul_(network.pop(ITS_STEPS))
    return network
