"""The agent's network, in plain torch. `encoder.py` computes the same trunk faster."""

from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

ACTIONS = 3
CHANNELS, FEATURES = 32, 128
STRIDES = (2, 2, 1)
FLAT_SIZE = 27 * 37 * CHANNELS
EPSILON = 1e-5


def scale_frames(frames: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """uint8 [N, H, W, 3] -> [N, 3, H, W] in [-1, 1], still channels-last in memory."""
    return frames.to(dtype).sub_(127.5).div_(127.5).permute(0, 3, 1, 2)


def flatten(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1)


class BatchNorm(nn.Module):
    """Batch norm whose batch, in training, is the instances at one step.

    Given a whole rollout, [steps, instances, features], it also stores the statistics' averages
    over the steps. Those are the ones that it uses once frozen by `eval()`.
    """

    mean: Tensor
    variance: Tensor
    # While set, only this many leading rows decide the statistics.
    counted_rows = 0

    def __init__(self) -> None:
        super().__init__()
        # Uniform as in torch until 1.1, and so as the paper's agents started.
        self.weight = nn.Parameter(torch.rand(FEATURES))
        self.bias = nn.Parameter(torch.zeros(FEATURES))
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("variance", torch.ones(FEATURES))

    def forward(self, x: Tensor) -> Tensor:
        if self.counted_rows:
            variance, mean = torch.var_mean(x[: self.counted_rows], dim=0)
            return self._normalise(x, mean, variance)
        if x.dim() == 2:
            stored_mean, stored_variance = (
                (None, None) if self.training else (self.mean, self.variance)
            )
            return functional.batch_norm(
                x, stored_mean, stored_variance, self.weight, self.bias, self.training, eps=EPSILON
            )
        if not self.training:
            return self._normalise(x, self.mean, self.variance)
        variance, mean = torch.var_mean(x, dim=1, correction=0, keepdim=True)
        instances = x.shape[1]
        self.mean = mean.detach().mean((0, 1))
        self.variance = variance.detach().mean((0, 1)) * instances / (instances - 1)
        return self._normalise(x, mean, variance)

    def _normalise(self, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return (x - mean) * (variance + EPSILON).rsqrt() * self.weight + self.bias


class Network(nn.Module):
    def __init__(self, activation: str = "selu") -> None:
        super().__init__()
        # The paper's text says ReLU and no batch norm; its results came from SELU and batch norm.
        self.activation = {"selu": nn.SELU, "relu": nn.ReLU}[activation]()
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

    def heads_beside(self, features: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """The heads under the statistics of `reference`. Both are [rows, features].

        Gradients flow through those statistics. Held constant, they would let a loss chase
        shifts of all features that batch norm then undoes, and learning would stall.
        """
        norms = [module for module in self.modules() if isinstance(module, BatchNorm)]
        for norm in norms:
            norm.counted_rows = len(reference)
        logits, values = self.heads(torch.cat([reference, features]))
        for norm in norms:
            norm.counted_rows = 0
        return logits[len(reference) :], values[len(reference) :]

    @torch.no_grad()
    def best_actions(self, features: Tensor) -> list[int]:
        return self.policy(self.activation(self.norm(features))).cpu().argmax(1).tolist()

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


def seeded_network(activation: str, seed: int) -> Network:
    """The same weights for a seed, whatever the strategy or the device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Network(activation)
