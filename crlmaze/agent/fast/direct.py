"""The trunk's layers on our own kernels, for processors with AVX-512 bf16 and no matrix unit.

A frame goes through all layers while it is in cache, with the activation fused in. Weight
gradients sum over pixels, and the instruction sums pairs, so for them two frames are
woven together.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.agent.fast.layers import Chunk, Layers
from crlmaze.agent.fast.pointwise import ALPHA, SCALE, scale_pixels
from crlmaze.agent.fast.programs import LINEAR_ROWS, ONES, PAD, PIXEL, convolutions, linear, words
from crlmaze.agent.fast.tiles import COLUMNS, Words
from crlmaze.agent.network import CHANNELS, FEATURES, FLAT_SIZE
from crlmaze.envs.cores import Workers
from crlmaze.envs.frames import FRAME_SHAPE


@numba.njit(nogil=True, cache=True)
def _weave(first: NDArray[np.uint16], second: NDArray[np.uint16], woven: Words) -> None:
    for i in range(len(first)):
        woven[i] = np.uint32(first[i]) | np.uint32(np.uint32(second[i]) << np.uint32(16))


class _Workspace(threading.local):
    def __init__(self) -> None:
        def zeros(*shape: int) -> Any:
            # torch aligns to cache lines.
            return words(torch.zeros(shape))

        layers = convolutions()
        self.pixels = zeros(2, int(np.prod(FRAME_SHAPE)) // 2)
        self.gradients = [zeros(2, layer.out_height * layer.pitch * PIXEL) for layer in layers]
        self.woven_inputs = zeros(layers[0].output_size)
        self.woven_gradients = zeros(self.gradients[0].size)


class DirectLayers(Layers):
    frames_at_once = 10

    def __init__(self, selu: bool, dtype: torch.dtype) -> None:
        super().__init__(selu, dtype)
        self._coefficients = tuple(np.array([SCALE, SCALE * ALPHA] if selu else [1, 0], np.float32))
        self._layers, self._space = convolutions(), _Workspace()
        # Read whole at every step. numpy puts an array this large on huge pages.
        memory = np.empty(FEATURES * FLAT_SIZE // 2 + 16, np.uint32)
        aligned = memory[-memory.ctypes.data % 64 // 4 :][: len(memory) - 16]
        self._linear_blocks = aligned.reshape(FEATURES // COLUMNS, -1)

    def split(self, frames: Tensor, keep: bool, threads: int) -> Sequence[Tensor]:
        # Grouping matters only to the backward pass, and fewer groups mean fewer calls.
        return super().split(frames, keep, threads) if keep else frames.chunk(threads)

    def load(self, kernels: list[Tensor], biases: list[Tensor], linear: Tensor) -> None:
        pairs = list(zip(self._layers, (kernel.to(self.dtype) for kernel in kernels), strict=True))
        self._forward = [layer.pack_forward(kernel) for layer, kernel in pairs]
        self._backward = [layer.pack_backward(kernel) for layer, kernel in pairs[1:]]
        self._bias_words = [words(bias.clone()) for bias in biases]
        self.linear = linear.to(self.dtype)
        blocks = self.linear.view(torch.int32).view(FEATURES // COLUMNS, COLUMNS, -1)
        for packed, block in zip(self._linear_blocks, blocks, strict=True):
            torch.from_numpy(packed.view(np.int32)).view(-1, COLUMNS).copy_(block.T)

    def convolve(self, frames: Tensor, keep: bool) -> Chunk:
        # What is not kept shares one frame's worth of memory, which stays in cache.
        outputs = [
            torch.empty(
                len(frames) if keep or layer is self._layers[-1] else 1,
                layer.output_size,
                dtype=self.dtype,
            )
            for layer in self._layers
        ]
        steps = list(
            zip(self._layers, self._forward, map(words, outputs), self._bias_words, strict=True)
        )
        for index, frame in enumerate(frames.flatten(1).numpy()):
            maps = self._space.pixels[0]
            scale_pixels(frame, maps.view(np.uint16))
            for layer, weights, output, bias in steps:
                layer.forward(
                    maps, weights, maps := output[index % len(output)], bias, *self._coefficients
                )
        return Chunk(frames, outputs, outputs[-1])

    def project(self, flat: Tensor, workers: Workers) -> Tensor:
        count = len(flat)
        if spare := -count % LINEAR_ROWS:
            flat = torch.cat([flat, flat.new_zeros(spare, FLAT_SIZE)])
        sums = torch.zeros(len(flat), FEATURES)
        program, inputs, outputs = linear(len(flat)), words(flat).ravel(), words(sums).ravel()
        blocks = list(enumerate(self._linear_blocks))
        workers.map(lambda block: program(inputs, block[1], outputs[block[0] * COLUMNS :]), blocks)
        return sums[:count]

    def backpropagate(self, chunk: Chunk, gradient: Tensor) -> list[Tensor]:
        layers, space, last = self._layers, self._space, self._layers[-1]
        at_last = words(self.through_activation(gradient, chunk.flat))
        frames, outputs = chunk.frames.flatten(1).numpy(), [words(o) for o in chunk.outputs]
        kernels = [torch.zeros(3, 3, layer.channels, CHANNELS) for layer in layers]
        biases = [torch.zeros(CHANNELS) for _ in layers]
        totals = [
            [words(total.view(-1)) for total in pair] for pair in zip(kernels, biases, strict=True)
        ]
        padded = space.gradients[-1].reshape(2, last.out_height, last.pitch, PIXEL)[:, :, PAD:-PAD]

        for first in range(0, len(frames), 2):
            pair = (first, min(first + 1, len(frames) - 1))
            for side, index in enumerate(pair):
                # An odd frame is paired with itself, with no gradient the second time.
                padded[side] = (
                    at_last[index].reshape(padded.shape[1:]) if index == first + side else 0
                )
                scale_pixels(frames[index], space.pixels[side].view(np.uint16))
            for number, layer in reversed(list(enumerate(layers))):
                inputs = [outputs[number - 1][index] for index in pair] if number else space.pixels
                gradients = space.gradients[number]
                _weave(*(maps.view(np.uint16) for maps in inputs), space.woven_inputs)
                _weave(*gradients.view(np.uint16), space.woven_gradients)
                layer.to_kernel(space.woven_inputs, space.woven_gradients, totals[number][0])
                layer.to_bias(ONES, space.woven_gradients, totals[number][1])
                for side in range(2 if number else 0):
                    weights, below = self._backward[number - 1], space.gradients[number - 1]
                    layer.to_input(
                        gradients[side], weights, below[side], inputs[side], *self._coefficients
                    )
        return [
            g
            for kernel, bias in zip(kernels, biases, strict=True)
            for g in (kernel.permute(3, 2, 0, 1), bias)
        ]
