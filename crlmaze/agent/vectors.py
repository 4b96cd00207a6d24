"""A network's parameters, and their gradients, each as one vector."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn


def split(vector: Tensor, parameters: dict[str, nn.Parameter]) -> dict[str, Tensor]:
    """Views of a vector with one entry per weight, shaped and named as the parameters."""
    ends = accumulate(parameter.numel() for parameter in parameters.values())
    return {
        name: vector[end - parameter.numel() : end].view(parameter.shape)
        for (name, parameter), end in zip(parameters.items(), ends, strict=True)
    }


class _Joined(torch.autograd.Function):
    """What `torch.cat` of the parameters would give, without its copy."""

    @staticmethod
    def forward(ctx: Any, vectors: "Vectors", *_parameters: Tensor) -> Tensor:
        ctx.vectors = vectors
        return vectors.weights().detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.vectors.split(gradient.contiguous()).values()


class Vectors:
    """Makes the parameters views of one vector, so that a change to either changes both."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = dict(network.named_parameters())
        self._weights = torch.cat([p.detach().flatten() for p in self.parameters.values()])
        self._views = self.split(self._weights)
        self._gradient: Tensor | None = None
        self.weights()

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        return split(vector, self.parameters)

    def weights(self) -> Tensor:
        for name, parameter in self.parameters.items():
            # `parameter.data = ...` parts a parameter from the vector.
            if parameter.data_ptr() != (view := self._views[name]).data_ptr():
                parameter.data = view.copy_(parameter.detach())
        return self._weights

    def differentiable_weights(self) -> Tensor:
        return _Joined.apply(self, *self.parameters.values())

    def gradient(self) -> Tensor:
        """Zero where a parameter has no gradient. Each `grad` becomes a view of it."""
        if self._gradient is None:
            self._gradient = torch.empty_like(self._weights)
        for name, view in self.split(self._gradient).items():
            parameter = self.parameters[name]
            if parameter.grad is None:
                view.zero_()
            elif parameter.grad.data_ptr() != view.data_ptr():
                parameter.grad = view.copy_(parameter.grad.detach())
        return self._gradient
