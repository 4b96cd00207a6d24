"""The trunk's layers as tables of `tiles`, for processors with AVX-512 bf16 and no matrix unit.

A frame goes through all layers while it is in cache, with the activation fused in. Maps are
[height, width, channels] in bf16. Weight gradients sum over pixels, and the instruction sums
pairs, so for them two frames are woven together.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.agent.layers import Chunk, Layers
from crlmaze.agent.network import FEATURES, FLAT_SIZE, MAPS, STRIDES
from crlmaze.agent.selu import ALPHA, SCALE, scale_pixels
from crlmaze.agent.tiles import COLUMNS, Finish, Shape, Tile, Words, kernel
from crlmaze.envs.cores import Workers
from crlmaze.envs.frames import FRAME_SHAPE

PIXEL = MAPS // 2  # words
PAD = 2  # zero pixels at each end of a gradient's rows
BLOCK = 4  # rows of a gradient that a weight tile sums over
LINEAR_ROWS = 10
ONES = np.array([0x3F80_3F80], np.uint32)


class Program:
    def __init__(self, shape: Shape, tiles: Iterable[Tile]) -> None:
        self._shape, self._tiles = shape, np.array(list(tiles), np.int64)

    def __call__(
        self, a: Words, b: Words, c: Words, extra: Words = ONES, up: float = 0, down: float = 0
    ) -> None:
        kernel(self._shape)(self._tiles, a, b, c, extra, up, down)


def _starts(width: int, rows: int) -> list[int]:
    """Where tiles begin. The last overlaps the one before, so as not to overrun."""
    return [min(x, width - rows) for x in range(0, width, rows)]


def _tile_rows(width: int) -> int:
    return min(range(13, 9, -1), key=lambda rows: -(-width // rows) * rows)


class Convolution:
    """The programs of one 3x3 layer. Gradients at its output are held with padded rows."""

    def __init__(self, height: int, width: int, channels: int, stride: int) -> None:
        self.height, self.width, self.channels, self.stride = height, width, channels, stride
        self.out_height, self.out_width = ((size - 3) // stride + 1 for size in (height, width))
        self.pitch = self.out_width + 2 * PAD
        self.output_size = self.out_height * self.out_width * MAPS
        self.forward, self.to_kernel, self.to_bias = (
            self._forward(),
            self._to_kernel(),
            self._to_bias(),
        )
        if channels == MAPS:
            self.to_input = self._to_input()

    def _forward(self) -> Program:
        rows, inner = _tile_rows(self.out_width), -(-3 * self.channels // 2)
        step, line = self.stride * self.channels // 2, self.width * self.channels // 2
        tiles = (
            Tile(
                y * self.stride * line + x * step,
                0,
                (y * self.out_width + x) * PIXEL,
                0,
                3,
                inner,
                inner * COLUMNS,
            )
            for y, x in product(range(self.out_height), _starts(self.out_width, rows))
        )
        return Program(Shape(Finish.ACTIVATE, rows, step, 1, line, PIXEL), tiles)

    def _to_input(self) -> Program:
        """Each input pixel gathers from the taps that its position modulo the stride allows."""
        stride, tiles = self.stride, []
        rows = _tile_rows(-(-self.width // stride))
        for y, phase in product(range(self.height), range(stride)):
            # Taps are packed last first, so that they meet the gradient's pixels in order.
            down = [
                ky
                for ky in (2, 1, 0)
                if (y - ky) % stride == 0 and 0 <= y - ky < stride * self.out_height
            ]
            across = len(range(phase, 3, stride))
            first_tap = 3 * (2 - down[0]) + phase * len(range(0, 3, stride))
            for x in _starts(len(range(phase, self.width, stride)), rows):
                column = x * stride + phase
                tile = Tile(
                    a=((y - down[0]) // stride * self.pitch + PAD + x - across + 1) * PIXEL,
                    b=first_tap * PIXEL * COLUMNS,
                    c=(y * (self.width + 2 * PAD) + PAD + column) * PIXEL,
                    extra=(y * self.width + column) * PIXEL,
                    outer=len(down),
                    inner=across * PIXEL,
                    b_outer=3 * stride * PIXEL * COLUMNS,
                )
                tiles.append(tile)
        return Program(
            Shape(Finish.BACKPROPAGATE, rows, PIXEL, 1, self.pitch * PIXEL, stride * PIXEL), tiles
        )

    def _to_kernel(self) -> Program:
        span, line = 3 * self.channels, self.width * self.channels
        rows = min(span, 12)
        tiles = (
            Tile(
                a=(y * self.stride + ky) * line + k,
                b=(y * self.pitch + PAD) * COLUMNS,
                c=(ky * span + k) * COLUMNS,
                extra=0,
                outer=min(BLOCK, self.out_height - y),
                inner=self.out_width,
                b_outer=self.pitch * COLUMNS,
            )
            for y, ky, k in product(
                range(0, self.out_height, BLOCK), range(3), range(0, span, rows)
            )
        )
        return Program(
            Shape(
                Finish.ACCUMULATE, rows, 1, self.stride * self.channels, self.stride * line, COLUMNS
            ),
            tiles,
        )

    def _to_bias(self) -> Program:
        whole = Tile(0, 0, 0, 0, 1, self.out_height * self.pitch, 0)
        return Program(Shape(Finish.ACCUMULATE, 1, 0, 0, 0, 0), [whole])

    def pack_forward(self, kernel: Tensor) -> Words:
        by_row = kernel.permute(2, 3, 1, 0).reshape(3, -1, MAPS)
        return _paired(torch.nn.functional.pad(by_row, (0, 0, 0, by_row.shape[1] % 2)))

    def pack_backward(self, kernel: Tensor) -> Words:
        order = [
            kx for phase in range(self.stride) for kx in reversed(range(phase, 3, self.stride))
        ]
        return _paired(kernel.permute(2, 3, 0, 1).flip(0)[:, order])


@cache
def _convolutions() -> list[Convolution]:
    layers = [Convolution(*FRAME_SHAPE, STRIDES[0])]
    for stride in STRIDES[1:]:
        layers.append(Convolution(layers[-1].out_height, layers[-1].out_width, MAPS, stride))
    return layers


@cache
def _linear(frames: int) -> Program:
    """For 32 of the features. Each stretch of weights serves all frames while it is in cache."""
    words, stretch = FLAT_SIZE // 2, 16
    tiles = (
        Tile(row * words + k, k * COLUMNS, row * FEATURES, 0, 1, stretch, 0)
        for k, row in product(range(0, words, stretch), range(0, frames, LINEAR_ROWS))
    )
    return Program(Shape(Finish.ACCUMULATE, LINEAR_ROWS, words, 1, 0, FEATURES), tiles)


def _words(tensor: Tensor) -> Words:
    return tensor.view(torch.uint32).numpy()


def _paired(matrices: Tensor) -> Words:
    """[..., k, 32] with each two values of k in one word."""
    return _words(matrices.reshape(-1, 2, COLUMNS).transpose(1, 2).contiguous().view(-1))


@numba.njit(nogil=True, cache=True)
def _weave(first: NDArray[np.uint16], second: NDArray[np.uint16], woven: Words) -> None:
    for i in range(len(first)):
        woven[i] = np.uint32(first[i]) | np.uint32(np.uint32(second[i]) << np.uint32(16))


class _Workspace(threading.local):
    def __init__(self) -> None:
        def zeros(*shape: int) -> Any:
            # torch aligns to cache lines.
            return _words(torch.zeros(shape))

        layers = _convolutions()
        self.pixels = zeros(2, int(np.prod(FRAME_SHAPE)) // 2)
        self.gradients = [zeros(2, layer.out_height * layer.pitch * PIXEL) for layer in layers]
        self.woven_inputs = zeros(layers[0].output_size)
        self.woven_gradients = zeros(self.gradients[0].size)


class DirectLayers(Layers):
    frames_at_once = 10

    def __init__(self, selu: bool, dtype: torch.dtype) -> None:
        super().__init__(selu, dtype)
        self._coefficients = (SCALE, SCALE * ALPHA) if selu else (1.0, 0.0)
        self._layers, self._space = _convolutions(), _Workspace()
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
        self._bias_words = [_words(bias.clone()) for bias in biases]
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
            zip(self._layers, self._forward, map(_words, outputs), self._bias_words, strict=True)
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
        program, inputs, outputs = _linear(len(flat)), _words(flat).ravel(), _words(sums).ravel()
        blocks = list(enumerate(self._linear_blocks))
        workers.map(lambda block: program(inputs, block[1], outputs[block[0] * COLUMNS :]), blocks)
        return sums[:count]

    def deconvolve(self, chunk: Chunk, gradient: Tensor) -> list[Tensor]:
        layers, space, last = self._layers, self._space, self._layers[-1]
        at_last = _words(self.through_activation(gradient, chunk.flat))
        frames, outputs = chunk.frames.flatten(1).numpy(), [_words(o) for o in chunk.outputs]
        kernels = [torch.zeros(3, 3, layer.channels, MAPS) for layer in layers]
        biases = [torch.zeros(MAPS) for _ in layers]
        totals = [
            [_words(total.view(-1)) for total in pair] for pair in zip(kernels, biases, strict=True)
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
