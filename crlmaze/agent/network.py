"""The paper's network, in plain torch. `fast/` computes the same trunk faster."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlmaze.agent.vectors import split

ACTIONS = 3
CHANNELS, FEATURES = 32, 128
STRIDES = (2, 2, 1)
FLAT_SIZE = 27 * 37 * CHANNELS
ACTIVATIONS: dict[str, type[nn.Module]] = {"selu": nn.SELU, "relu": nn.ReLU}


def scale_frames(frames: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """uint8 [N, H, W, 3] -> [N, 3, H, W] in [-1, 1], still channels-last in memory."""
    return frames.to(dtype).sub_(127.5).div_(127.5).permute(0, 3, 1, 2)


def flatten(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1)


class BatchNorm(nn.Module):
    """Batch norm whose batch, in training, is the instances at one step.

    Given one step, it keeps running statistics as torch's does. Given a whole rollout, [steps,
    instances, features], it stores their averages over the steps. `eval()` freezes them.
    """

    mean: Tensor
    variance: Tensor
    eps = 1e-5
    # None gives all steps since `reset_running_stats` the same weight.
    momentum: float | None = 0.1
    _steps = 0

    def __init__(self) -> None:
        super().__init__()
        # Uniform as in torch until 1.1, and so as the paper's agents started.
        self.weight = nn.Parameter(torch.rand(FEATURES))
        self.bias = nn.Parameter(torch.zeros(FEATURES))
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("variance", torch.ones(FEATURES))

    def reset_running_stats(self) -> None:
        self._steps = 0

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            self._steps += self.training
            momentum = self.momentum or 1 / max(1, self._steps)
            return functional.batch_norm(
                x,
                self.mean,
                self.variance,
                self.weight,
                self.bias,
                self.training,
                momentum,
                self.eps,
            )
        if not self.training:
            return self._normalise(x, self.mean, self.variance)
        variance, mean = torch.var_mean(x, dim=1, correction=0, keepdim=True)
        instances = x.shape[1]
        self.mean = mean.detach().mean((0, 1))
        self.variance = variance.detach().mean((0, 1)) * instances / (instances - 1)
        return self._normalise(x, mean, variance)

    def _normalise(self, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return (x - mean) * (variance + self.eps).rsqrt() * self.weight + self.bias


class Network(nn.Module):
    def __init__(self, activation: str = "selu") -> None:
        super().__init__()
        # The paper's text says ReLU and no batch norm; its results came from SELU and batch norm.
        self.built_activation = ACTIVATIONS[activation]
        self.activation = self.built_activation()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, CHANNELS, 3, stride)
            for inputs, stride in zip((3, CHANNELS, CHANNELS), STRIDES, strict=True)
        )
        self.linear = nn.Linear(FLAT_SIZE, FEATURES)
        self.norm = BatchNorm()
        self.policy = self._head(ACTIONS)
        self.value = self._head(1)

    def _head(self, outputs: int) -> nn.Module:
        hidden = nn.Linear(FEATURES, FEATURES)
        return nn.Sequential(hidden, self.activation, BatchNorm(), nn.Linear(FEATURES, outputs))

    def convolve(self, frames: Tensor) -> Tensor:
        maps = scale_frames(frames)
        for convolution in self.convolutions:
            maps = self.activation(convolution(maps))
        return flatten(maps)

    def heads(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.activation(self.norm(features))
        return self.policy(hidden), self.value(hidden).squeeze(-1)

    def logits(self, features: Tensor) -> Tensor:
        return self.policy(self.activation(self.norm(features)))

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [N, 3] and values [N] for uint8 frames [N, 120, 160, 3]."""
        return self.heads(self.linear(self.convolve(frames)))

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a vector with one entry per weight, shaped and named as the parameters."""
        return split(vector, dict(self.named_parameters()))
