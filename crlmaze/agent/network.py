"""The agent's network, in plain torch. `encoder.py` computes the same trunk faster."""

from itertools import accumulate

import torch
from torch import Tensor, nn

ACTIONS = 3
MAPS, FEATURES = 32, 128
STRIDES = (2, 2, 1)
FLAT_SIZE = 27 * 37 * MAPS


def scale_frames(frames: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """uint8 [N, H, W, 3] -> [N, 3, H, W] in [-1, 1], still channels-last in memory."""
    return frames.to(dtype).sub_(127.5).div_(127.5).permute(0, 3, 1, 2)


def flatten(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1)


class Network(nn.Module):
    def __init__(self, activation: str = "selu") -> None:
        super().__init__()
        # The paper's text says ReLU and no batch norm; its results came from SELU and batch norm.
        self.activation = {"selu": nn.SELU, "relu": nn.ReLU}[activation]()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, MAPS, 3, stride)
            for inputs, stride in zip((3, MAPS, MAPS), STRIDES, strict=True)
        )
        self.linear = nn.Linear(FLAT_SIZE, FEATURES)
        self.norm = _batch_norm()
        self.policy = self._head(ACTIONS)
        self.value = self._head(1)

    def _head(self, outputs: int) -> nn.Module:
        hidden = nn.Linear(FEATURES, FEATURES)
        return nn.Sequential(hidden, self.activation, _batch_norm(), nn.Linear(FEATURES, outputs))

    def convolve(self, frames: Tensor) -> Tensor:
        maps = scale_frames(frames)
        for convolution in self.convolutions:
            maps = self.activation(convolution(maps))
        return flatten(maps)

    def heads(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.activation(self.norm(features))
        return self.policy(hidden), self.value(hidden).squeeze(-1)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [N, 3] and values [N] for uint8 frames [N, 120, 160, 3]."""
        return self.heads(self.linear(self.convolve(frames)))

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a vector with one entry per weight, shaped and named as the parameters."""
        parameters = dict(self.named_parameters())
        ends = accumulate(parameter.numel() for parameter in parameters.values())
        return {
            name: vector[end - parameter.numel() : end].view_as(parameter)
            for (name, parameter), end in zip(parameters.items(), ends, strict=True)
        }


def _batch_norm() -> nn.Module:
    norm = nn.BatchNorm1d(FEATURES)
    # As torch did until 1.1, and so as the paper's agents started.
    nn.init.uniform_(norm.weight)
    return norm


def seeded_network(activation: str, seed: int) -> Network:
    """The same weights for a seed, whatever the strategy or the device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Network(activation)
