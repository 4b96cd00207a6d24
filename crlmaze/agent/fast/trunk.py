"""The network's trunk, frames to features, with a backward pass of its own.

The trunk is over 99% of the arithmetic. Unlike autograd, this reuses the acting pass's
activations and takes the large linear layer's gradient in one product per update. The result
does not depend on the number of threads.
"""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from crlmaze.agent.fast.layers import Chunk, Layers
from crlmaze.agent.fast.tiled_layers import TiledLayers
from crlmaze.agent.hardware import Hardware
from crlmaze.agent.network import Network
from crlmaze.envs.cores import Workers
from crlmaze.envs.frames import FRAME_SHAPE
from crlmaze.errors import InputError


@dataclass
class Tape:
    """What the forward passes since the last backward pass have left for it."""

    features: list[Tensor] = field(default_factory=list)
    chunks: list[list[Chunk]] = field(default_factory=list)


class Encoder:
    def __init__(self, network: Network, hardware: Hardware) -> None:
        self._parameters = [*network.convolutions.parameters(), network.linear.weight]
        self._bias = network.linear.bias
        kind = TiledLayers if hardware.tiled_layers else Layers
        self._layers = kind(isinstance(network.activation, nn.SELU), hardware.dtype)
        # OpenMP keeps its number of threads per thread.
        self._workers = Workers(hardware.threads, prepare=partial(torch.set_num_threads, 1))
        self.reload()

    def reload(self) -> None:
        """Take up the network's present weights."""
        *convolutions, linear = (parameter.detach() for parameter in self._parameters)
        self._layers.load(convolutions[::2], convolutions[1::2], linear)

    def forward(self, frames: Tensor, tape: Tape | None = None) -> Tensor:
        """fp32 features. With a tape, `backward` carries on the gradient that they receive."""
        # The kernels do not check their bounds.
        if frames.shape[1:] != FRAME_SHAPE or frames.dtype != torch.uint8:
            raise InputError(
                f"frames must be uint8 {FRAME_SHAPE}, got {frames.dtype} {frames.shape}"
            )
        frames = frames.contiguous().to(self._bias.device, non_blocking=True)
        keep = tape is not None
        parts = self._layers.split(frames, keep, self._workers.threads)
        chunks = self._workers.map(partial(self._layers.convolve, keep=keep), parts)
        features = self._layers.project(_flat(chunks), self._workers)
        if tape is not None:
            tape.features.append(features.requires_grad_())
            tape.chunks.append(chunks)
        return features + self._bias

    def backward(self, tape: Tape) -> None:
        """Add the trunk's gradients to the parameters' own, which must exist."""
        layers, passes = self._layers, zip(tape.features, tape.chunks, strict=True)
        used = [(leaf.grad, chunks) for leaf, chunks in passes if leaf.grad is not None]
        chunks = [chunk for _, group in used for chunk in group]
        if not self._bias.is_cpu:
            # A GPU is held up by the number of calls, not by their size.
            chunks = [Chunk.joined(chunks)]
        at_features = torch.cat([gradient for gradient, _ in used]).to(layers.dtype)
        products = [(at_features.T, _flat(chunks)), (at_features, layers.linear)]
        at_linear, at_flat = self._workers.map(lambda pair: torch.mm(*pair), products)
        work = list(zip(chunks, at_flat.split([len(c.frames) for c in chunks]), strict=True))
        by_chunk = self._workers.map(lambda item: layers.backpropagate(*item), work)
        sums = [
            torch.stack(each).sum(0, dtype=torch.float32) for each in zip(*by_chunk, strict=True)
        ]
        for parameter, gradient in zip(self._parameters, [*sums, at_linear], strict=True):
            assert parameter.grad is not None
            parameter.grad += gradient


def _flat(chunks: list[Chunk]) -> Tensor:
    return chunks[0].flat if len(chunks) == 1 else torch.cat([chunk.flat for chunk in chunks])
