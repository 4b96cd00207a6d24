"""The paper's network from frames to features, as a `torch.autograd.Function`.

The trunk is over 99% of the arithmetic. Unlike plain autograd, this takes the large linear layer's
gradient in one product for a whole rollout. The result does not depend on the number of threads.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from crlmaze.agent.fast.layers import Chunk, Layers
from crlmaze.agent.fast.tiled_layers import TiledLayers
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.network import CHANNELS, FEATURES, STRIDES, Network
from crlmaze.envs.cores import Workers

HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def can_stand_in(network: Network) -> bool:
    """The kernels call no module, so they would miss a hook, a parametrisation or a new layer."""
    # torch has no public way to ask for a module's hooks.
    hooked = any(getattr(nn.modules.module, f"_global_{kind}") for kind in HOOKS) or any(
        "forward" in vars(module) or any(getattr(module, f"_{kind}") for kind in HOOKS)
        for module in network.modules()
    )
    layers = [
        (type(m), getattr(m, "stride", None), getattr(m, "out_channels", None))
        for m in network.convolutions
    ]
    return (
        not hooked
        and layers == [(nn.Conv2d, (stride, stride), CHANNELS) for stride in STRIDES]
        and (type(network.linear), network.linear.out_features) == (nn.Linear, FEATURES)
        and type(network.activation) is network.built_activation
    )


class Pass(NamedTuple):
    """One step's frames through the trunk."""

    features: Tensor
    # The activations, which the backward pass needs.
    chunks: list[Chunk]


class Trunk:
    def __init__(self, network: Network, hardware: Hardware) -> None:
        self.network = network
        kind = TiledLayers if hardware.tiled_layers else Layers
        self._layers = kind(network.built_activation is nn.SELU, hardware.dtype)
        # OpenMP keeps its number of threads per thread.
        self._workers = Workers(hardware.threads, prepare=partial(torch.set_num_threads, 1))

    def reload(self) -> None:
        """Take up the network's present weights."""
        *convolutions, linear, _bias = (parameter.detach() for parameter in self._parameters())
        self._layers.load(convolutions[::2], convolutions[1::2], linear)

    def run(self, frames: Tensor) -> Pass:
        layers, bias, keep = self._layers, self.network.linear.bias, torch.is_grad_enabled()
        frames = frames.contiguous().to(bias.device, non_blocking=True)
        parts = layers.split(frames, keep, self._workers.threads)
        chunks = self._workers.map(partial(layers.convolve, keep=keep), parts)
        features = layers.project(_flat(chunks), self._workers) + bias.detach()
        return Pass(features, chunks if keep else [])

    def features(self, passes: Sequence[Pass]) -> Tensor:
        """Those of all the passes, stacked and joined to autograd's graph."""
        return _Differentiable.apply(self, passes, *self._parameters())

    def gradients(self, passes: Sequence[Pass], gradient: Tensor) -> list[Tensor]:
        """Those of the parameters, from the one at the passes' features."""
        # A2C does not learn from a rollout's last step, so its work is skipped.
        used = gradient.flatten(1).any(1).nonzero().flatten().tolist() or [0]
        layers, chunks = self._layers, [chunk for step in used for chunk in passes[step].chunks]
        if not gradient.is_cpu:
            # A GPU is held up by the number of calls, not by their size.
            chunks = [Chunk.joined(chunks)]
        at_features = gradient[used].flatten(end_dim=1).to(layers.dtype)
        products = [(at_features.T, _flat(chunks)), (at_features, layers.linear)]
        at_linear, at_flat = self._workers.map(lambda pair: torch.mm(*pair), products)
        work = list(zip(chunks, at_flat.split([len(c.frames) for c in chunks]), strict=True))
        by_chunk = self._workers.map(lambda item: layers.backpropagate(*item), work)
        sums = [
            torch.stack(each).sum(0, dtype=torch.float32) for each in zip(*by_chunk, strict=True)
        ]
        return [*sums, at_linear.float(), gradient.sum((0, 1))]

    def _parameters(self) -> list[Tensor]:
        layers: list[Any] = [*self.network.convolutions, self.network.linear]
        return [parameter for layer in layers for parameter in (layer.weight, layer.bias)]


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, trunk: Trunk, passes: Sequence[Pass], *parameters: Tensor) -> Tensor:
        ctx.trunk, ctx.passes = trunk, passes
        # So that torch refuses a backward pass after the weights have changed.
        ctx.save_for_backward(*parameters)
        return torch.stack([each.features for each in passes])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parameters, network = ctx.saved_tensors, ctx.trunk.network
        if not torch.is_grad_enabled():
            return None, None, *ctx.trunk.gradients(ctx.passes, gradient)
        # The caller wants to differentiate this gradient in turn, which only torch's layers allow.
        frames = torch.cat([chunk.frames for each in ctx.passes for chunk in each.chunks])
        features = network.linear(network.convolve(frames)).view_as(gradient)
        wanted = [parameter for parameter in parameters if parameter.requires_grad]
        found = iter(torch.autograd.grad(features, wanted, gradient, create_graph=True))
        return None, None, *(next(found) if p.requires_grad else None for p in parameters)


def _flat(chunks: list[Chunk]) -> Tensor:
    return chunks[0].flat if len(chunks) == 1 else torch.cat([chunk.flat for chunk in chunks])
