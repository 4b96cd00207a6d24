"""The network's trunk, frames to features, with a backward pass of its own.

The trunk is over 99% of the arithmetic. Unlike autograd, this reuses the acting pass's
activations, works on a few frames at a time so that they stay in cache, and takes the large linear
layer's gradient in one product per update. How frames are grouped never depends on the number of
threads, so neither does the result.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlmaze.agent.network import STRIDES, Network, flatten, scale_frames
from crlmaze.agent.selu import selu_, selu_backward
from crlmaze.envs.cores import Workers

CPU_FRAMES = 5
CHANNELS_LAST = torch.channels_last


@dataclass
class Chunk:
    frames: Tensor
    outputs: list[Tensor]


@dataclass
class Tape:
    """What the forward passes since the last backward pass have left for it."""

    features: list[Tensor] = field(default_factory=list)
    chunks: list[list[Chunk]] = field(default_factory=list)


class Encoder:
    def __init__(self, network: Network, dtype: torch.dtype, workers: Workers) -> None:
        self._parameters = [*network.convolutions.parameters(), network.linear.weight]
        self._bias = network.linear.bias
        self._selu = isinstance(network.activation, nn.SELU)
        self._dtype, self._workers = dtype, workers
        self.device = self._bias.device
        self.reload()

    def reload(self) -> None:
        """Take up the network's present weights."""
        *convolutions, self._linear = (p.detach().to(self._dtype) for p in self._parameters)
        self._kernels = [k.contiguous(memory_format=CHANNELS_LAST) for k in convolutions[::2]]
        self._biases = convolutions[1::2]

    def forward(self, frames: Tensor, tape: Tape | None = None) -> Tensor:
        """fp32 features. With a tape they are a leaf, whose gradient `backward` carries on."""
        frames = frames.to(self.device)
        parts = frames.split(CPU_FRAMES) if frames.is_cpu else [frames]
        chunks = self._workers.map(self._convolve, parts)
        features = functional.linear(_flat(chunks), self._linear).float()
        if tape is not None:
            tape.features.append(features.requires_grad_())
            tape.chunks.append(chunks)
        return features + self._bias

    def _convolve(self, frames: Tensor) -> Chunk:
        maps, outputs = scale_frames(frames, self._dtype), []
        for kernel, bias, stride in zip(self._kernels, self._biases, STRIDES, strict=True):
            maps = functional.conv2d(maps, kernel, bias, stride)
            outputs.append(selu_(maps) if self._selu else maps.relu_())
        return Chunk(frames, outputs)

    def backward(self, tape: Tape) -> None:
        """Add the trunk's gradients to the parameters' own, which must exist."""
        passes = zip(tape.features, tape.chunks, strict=True)
        used = [(leaf.grad, chunks) for leaf, chunks in passes if leaf.grad is not None]
        chunks = [chunk for _, group in used for chunk in group]
        at_features = torch.cat([gradient for gradient, _ in used]).to(self._dtype)
        at_linear = at_features.T @ _flat(chunks)
        at_maps = (at_features @ self._linear).split([len(chunk.frames) for chunk in chunks])
        by_chunk = self._workers.map(self._deconvolve, list(zip(chunks, at_maps, strict=True)))
        sums = [torch.stack(each).sum(0, dtype=torch.float32) for each in zip(*by_chunk, strict=True)]
        for parameter, gradient in zip(self._parameters, [*sums, at_linear], strict=True):
            assert parameter.grad is not None
            parameter.grad += gradient

    def _deconvolve(self, work: tuple[Chunk, Tensor]) -> list[Tensor]:
        chunk, gradient = work
        count, channels, height, width = chunk.outputs[-1].shape
        gradient = gradient.view(count, height, width, channels).permute(0, 3, 1, 2)
        results: list[Tensor] = []
        for layer in reversed(range(len(STRIDES))):
            output = chunk.outputs[layer]
            if self._selu:
                gradient = selu_backward(gradient, output)
            else:
                gradient = torch.ops.aten.threshold_backward(gradient, output, 0)
            inputs = chunk.outputs[layer - 1] if layer else scale_frames(chunk.frames, self._dtype)
            gradient, *at_layer = torch.ops.aten.convolution_backward(
                gradient,
                inputs,
                self._kernels[layer],
                bias_sizes=[channels],
                stride=[STRIDES[layer]] * 2,
                padding=[0, 0],
                dilation=[1, 1],
                transposed=False,
                output_padding=[0, 0],
                groups=1,
                output_mask=[layer > 0, True, True],
            )
            results = at_layer + results
        return results


def _flat(chunks: list[Chunk]) -> Tensor:
    return torch.cat([flatten(chunk.outputs[-1]) for chunk in chunks])
