"""A network in a seventh of its size or less, by shrinking the large layer, 98.7% of it."""

import torch
from torch import Tensor

LARGE, ITS_STEPS, ITS_BASIS = "linear.weight", "linear.steps", "linear.basis"
LEVELS = 16
MIDDLE = (LEVELS - 1) / 2


def pack(network: dict[str, Tensor], rank: int | None = None) -> dict[str, Tensor]:
    """Keeps the `rank` strongest directions, each at 16 levels that span its largest weight."""
    large = network[LARGE]
    if rank is not None and rank < len(large):
        basis = torch.linalg.eigh(large @ large.T).eigenvectors[:, -rank:].contiguous()
        network, large = network | {ITS_BASIS: basis}, basis.T @ large
    steps = large.abs().amax(1, keepdim=True) / MIDDLE
    high, low = (large / steps).add_(MIDDLE).round_().to(torch.uint8).chunk(2, dim=1)
    packed = network | {LARGE: high * LEVELS + low, ITS_STEPS: steps}
    return {name: tensor.to("cpu", copy=True) for name, tensor in packed.items()}


def unpack(packed: dict[str, Tensor]) -> dict[str, Tensor]:
    network, pairs = dict(packed), packed[LARGE]
    levels = torch.cat([pairs // LEVELS, pairs % LEVELS], dim=1).float()
    network[LARGE] = levels.sub_(MIDDLE).mul_(network.pop(ITS_STEPS))
    if ITS_BASIS in network:
        network[LARGE] = network.pop(ITS_BASIS) @ network[LARGE]
    return network
