"""The trunk's layers on our own microkernel: fp32 with AVX2 or AVX-512, and AVX-512 bf16.

Each frame goes through all the convolutions and their activations while it is in cache.
"""

import math
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.agent.fast.layers import Chunk, Layers
from crlmaze.agent.fast.microkernel import AVX2, AVX512, AVX512_BF16, B_WIDTH, InstructionSet, Words
from crlmaze.agent.fast.pointwise import RELU, SELU, activate, scale_pixels
from crlmaze.agent.fast.tilings import PAD, Convolution, linear, linear_rows, words, zeros
from crlmaze.agent.fast.winograd import WinogradConvolution
from crlmaze.agent.network import CHANNELS, FEATURES, FLAT_SIZE, STRIDES
from crlmaze.envs.compiled import jit
from crlmaze.envs.cores import Workers
from crlmaze.envs.frames import FRAME_SHAPE


@jit("void(uint16[::1], uint16[::1], uint32[::1])")
def _interleave(first: NDArray[np.uint16], second: NDArray[np.uint16], pairs: Words) -> None:
    for i in range(len(first)):
        pairs[i] = np.uint32(first[i]) | np.uint32(np.uint32(second[i]) << np.uint32(16))


def _interleaved(frames: Sequence[Words] | Words, buffer: Words) -> Words:
    """One fp32 frame as it is, or two bf16 frames with a number of each in every word."""
    if len(frames) == 1:
        return frames[0]
    _interleave(*(frame.view(np.uint16) for frame in frames), buffer)
    return buffer


@cache
def _convolutions(instructions: InstructionSet) -> list[Convolution]:
    layers = [Convolution(instructions, *FRAME_SHAPE, STRIDES[0])]
    for stride in STRIDES[1:]:
        height, width = layers[-1].out_height, layers[-1].out_width
        if stride == 1 and instructions.per_word == 1:
            layers.append(WinogradConvolution(instructions, height, width))
        else:
            layers.append(Convolution(instructions, height, width, CHANNELS, stride))
    return layers


class _Workspace(threading.local):
    """Each thread's scratch memory, for as many frames as there are numbers in a word."""

    def __init__(self, instructions: InstructionSet) -> None:
        layers, frames = _convolutions(instructions), instructions.per_word
        self.pixels = zeros(frames, math.prod(FRAME_SHAPE) // frames)
        self.gradients = [
            zeros(frames, layer.out_height * layer.padded_width * layer.pixel_words)
            for layer in layers
        ]
        self.interleaved_inputs = zeros(layers[0].output_size)
        self.interleaved_gradients = zeros(self.gradients[0].size)


def _host_instructions(dtype: torch.dtype) -> InstructionSet:
    features = get_host_cpu_features()
    if dtype == torch.float32:
        return AVX512 if features.get("avx512f") else AVX2
    if not features.get("avx512bf16"):
        # LLVM would abort the process on meeting an instruction that it cannot emit.
        raise ValueError("the tiled layers need a processor with AVX-512 bf16 to work in bf16")
    return AVX512_BF16


class TiledLayers(Layers):
    """`instructions` defaults to the widest that this processor has for `dtype`."""

    frames_at_once = 10

    def __init__(
        self, selu: bool, dtype: torch.dtype, instructions: InstructionSet | None = None
    ) -> None:
        super().__init__(selu, dtype)
        self._instructions = instructions = instructions or _host_instructions(dtype)
        self._layers, self._space = _convolutions(instructions), _Workspace(instructions)
        self._activation = SELU if selu else RELU
        self._ones = words(torch.ones(instructions.per_word, dtype=dtype))
        self._numbers = np.uint16 if dtype == torch.bfloat16 else np.float32
        # Every step reads all of these weights, which is quicker from huge pages. numpy asks for
        # those, unlike torch, but leaves it to us to start on a cache line.
        size = FEATURES * FLAT_SIZE // instructions.per_word
        memory = np.empty(size + 16, np.uint32)
        aligned = memory[-memory.ctypes.data % 64 // 4 :][:size]
        self._linear_blocks = aligned.reshape(FEATURES // B_WIDTH, -1)

    def split(self, frames: Tensor, keep: bool, threads: int) -> Sequence[Tensor]:
        # Gradients are summed by group, so groups that followed `threads` would change their
        # rounding. The forward pass alone does not care, and larger groups save calls.
        return super().split(frames, keep, threads) if keep else frames.chunk(threads)

    def load(self, kernels: list[Tensor], biases: list[Tensor], linear: Tensor) -> None:
        pairs = list(zip(self._layers, (kernel.to(self.dtype) for kernel in kernels), strict=True))
        self._forward_weights = [layer.pack_forward(kernel) for layer, kernel in pairs]
        self._backward_weights = [layer.pack_backward(kernel) for layer, kernel in pairs[1:]]
        self._bias_words = [words(bias.clone()) for bias in biases]
        self.linear = linear.to(self.dtype)
        blocks = self.linear.view(torch.int32).view(FEATURES // B_WIDTH, B_WIDTH, -1)
        for packed, block in zip(self._linear_blocks, blocks, strict=True):
            torch.from_numpy(packed.view(np.int32)).view(-1, B_WIDTH).copy_(block.T)

    def convolve(self, frames: Tensor, keep: bool) -> Chunk:
        # An output that is not kept has room for just one frame, so that it stays in cache.
        outputs = [
            torch.empty(
                len(frames) if keep or layer is self._layers[-1] else 1,
                layer.output_size,
                dtype=self.dtype,
            )
            for layer in self._layers
        ]
        per_layer = self._layers, self._forward_weights, self._bias_words, map(words, outputs)
        steps = list(zip(*per_layer, strict=True))
        for index, frame in enumerate(frames.flatten(1).numpy()):
            maps = self._scaled(frame)
            for layer, weights, bias, output in steps:
                result = output[index % len(output)]
                layer.forward(maps, weights, result, bias, *self._activation)
                if self.dtype == torch.float32:  # in bf16 the microkernel has done it
                    activate(result.view(np.float32), *self._activation)
                maps = result
        return Chunk(frames, outputs, outputs[-1])

    def project(self, flat: Tensor, workers: Workers) -> Tensor:
        count = len(flat)
        if missing := -count % linear_rows(self._instructions):
            flat = torch.cat([flat, flat.new_zeros(missing, FLAT_SIZE)])
        sums = torch.zeros(len(flat), FEATURES)
        tiling = linear(self._instructions, len(flat))
        inputs, outputs = words(flat).ravel(), words(sums).ravel()
        workers.map(
            lambda block: tiling(inputs, self._linear_blocks[block], outputs[block * B_WIDTH :]),
            range(len(self._linear_blocks)),
        )
        return sums[:count]

    def backpropagate(self, chunk: Chunk, gradient: Tensor) -> list[Tensor]:
        layers, space, last = self._layers, self._space, self._layers[-1]
        frames, outputs = chunk.frames.flatten(1).numpy(), [words(o) for o in chunk.outputs]
        together = self._instructions.per_word
        shape = (last.out_height, -1, last.pixel_words)
        at_last = words(self.through_activation(gradient, chunk.flat)).reshape(len(frames), *shape)
        inside_padding = space.gradients[-1].reshape(together, *shape)[:, :, PAD:-PAD]
        kernels = [torch.zeros(layer.weight_lines, 3, layer.channels, CHANNELS) for layer in layers]
        biases = [torch.zeros(CHANNELS) for _ in layers]
        kernel_sums, bias_sums = ([words(t.view(-1)) for t in each] for each in (kernels, biases))

        for first in range(0, len(frames), together):
            # In bf16, an odd last frame is its own partner, with a gradient of zero as such.
            group = [min(first + slot, len(frames) - 1) for slot in range(together)]
            for slot, index in enumerate(group):
                inside_padding[slot] = at_last[index] if index == first + slot else 0
                self._scaled(frames[index], slot)
            for number, layer in reversed(list(enumerate(layers))):
                inputs = [outputs[number - 1][index] for index in group] if number else space.pixels
                gradients = space.gradients[number]
                all_inputs = _interleaved(inputs, space.interleaved_inputs)
                all_gradients = _interleaved(gradients, space.interleaved_gradients)
                layer.weight_gradient(all_inputs, all_gradients, kernel_sums[number])
                layer.bias_gradient(self._ones, all_gradients, bias_sums[number])
                if number == 0:
                    break
                weights, before = self._backward_weights[number - 1], space.gradients[number - 1]
                for slot in range(together):
                    layer.input_gradient(
                        gradients[slot], weights, before[slot], inputs[slot], *self._activation
                    )
        return [
            total
            for layer, kernel, bias in zip(layers, kernels, biases, strict=True)
            for total in (layer.unpack_gradient(kernel), bias)
        ]

    def _scaled(self, frame: NDArray[np.uint8], slot: int = 0) -> Words:
        pixels = self._space.pixels[slot]
        scale_pixels(frame, pixels.view(self._numbers))
        return pixels
