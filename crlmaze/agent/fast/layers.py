"""The trunk's layers in torch's own operations, for any device and precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from crlmaze.agent.fast.pointwise import scaled, selu_, selu_backward
from crlmaze.agent.network import STRIDES, flatten
from crlmaze.envs.cores import Workers


@dataclass
class Chunk:
    """A few frames, each convolution's activated output, and the last of those flattened."""

    frames: Tensor
    outputs: list[Tensor]
    flat: Tensor

    @classmethod
    def joined(cls, chunks: list[Self]) -> Self:
        outputs = [torch.cat(each) for each in zip(*(c.outputs for c in chunks), strict=True)]
        return cls(torch.cat([chunk.frames for chunk in chunks]), outputs, flatten(outputs[-1]))


class Layers:
    # On a CPU. With more, a layer's output would leave the cache before the next layer reads it.
    frames_at_once = 5

    def __init__(self, selu: bool, dtype: torch.dtype) -> None:
        self.selu, self.dtype = selu, dtype

    def split(self, frames: Tensor, keep: bool, threads: int) -> Sequence[Tensor]:
        """Groups of frames for `convolve`. Results must not depend on `threads`."""
        return frames.split(self.frames_at_once) if frames.is_cpu else [frames]

    def load(self, kernels: list[Tensor], biases: list[Tensor], linear: Tensor) -> None:
        """Take up the convolutions' weights and biases, and the large linear layer's weight."""
        self._kernels = [k.to(self.dtype, memory_format=torch.channels_last) for k in kernels]
        self._biases = [bias.to(self.dtype) for bias in biases]
        self.linear = linear.to(self.dtype)

    def convolve(self, frames: Tensor, keep: bool) -> Chunk:
        """Only with `keep` is the chunk fit for `backpropagate`. Without, use only its `flat`."""
        maps, outputs = scaled(frames, self.dtype), []
        for kernel, bias, stride in zip(self._kernels, self._biases, STRIDES, strict=True):
            maps = functional.conv2d(maps, kernel, bias, stride)
            outputs.append(selu_(maps) if self.selu else maps.relu_())
        return Chunk(frames, outputs, flatten(maps))

    def project(self, flat: Tensor, workers: Workers) -> Tensor:
        """The large linear layer, without its bias."""
        return functional.linear(flat, self.linear).float()

    def through_activation(self, gradient: Tensor, output: Tensor) -> Tensor:
        if self.selu:
            return selu_backward(gradient, output)
        return torch.ops.aten.threshold_backward(gradient, output, 0)

    def backpropagate(self, chunk: Chunk, gradient: Tensor) -> list[Tensor]:
        """From the gradient at `chunk.flat`, those of each convolution's kernel and bias.

        May overwrite `gradient`, but leaves the chunk as it is.
        """
        count, channels, height, width = chunk.outputs[-1].shape
        gradient = gradient.view(count, height, width, channels).permute(0, 3, 1, 2)
        inputs = [scaled(chunk.frames, self.dtype), *chunk.outputs]
        results: list[Tensor] = []
        for layer in reversed(range(len(STRIDES))):
            gradient, *at_layer = torch.ops.aten.convolution_backward(
                self.through_activation(gradient, chunk.outputs[layer]),
                inputs[layer],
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
