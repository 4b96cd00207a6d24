"""Each of the trunk's products as a table of `tiles`, and its weights packed to match.

Maps are [height, width, channels] in bf16.
"""

from collections.abc import Iterable
from functools import cache, cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from crlmaze.agent.fast.tiles import COLUMNS, Finish, Kernel, Shape, Tile, Words, kernel
from crlmaze.agent.network import CHANNELS, FEATURES, FLAT_SIZE, STRIDES
from crlmaze.envs.frames import FRAME_SHAPE

PIXEL = CHANNELS // 2  # words
PAD = 2  # zero pixels at each end of a gradient's rows
BLOCK = 4  # rows of a gradient that a weight tile sums over
LINEAR_ROWS = 10
ZERO = np.float32(0)
ONES = np.array([0x3F80_3F80], np.uint32)


class Program:
    def __init__(self, shape: Shape, tiles: Iterable[Tile]) -> None:
        self._shape, self._tiles = shape, np.array(list(tiles), np.int64)

    @cached_property
    def _kernel(self) -> Kernel:
        return kernel(self._shape)

    def __call__(
        self,
        a: Words,
        b: Words,
        c: Words,
        extra: Words = ONES,
        up: np.float32 = ZERO,
        down: np.float32 = ZERO,
    ) -> None:
        self._kernel(self._tiles, a, b, c, extra, up, down)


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
        self.output_size = self.out_height * self.out_width * CHANNELS
        self.forward, self.to_kernel, self.to_bias = (
            self._forward(),
            self._to_kernel(),
            self._to_bias(),
        )
        if channels == CHANNELS:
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
        by_row = kernel.permute(2, 3, 1, 0).reshape(3, -1, CHANNELS)
        return _paired(torch.nn.functional.pad(by_row, (0, 0, 0, by_row.shape[1] % 2)))

    def pack_backward(self, kernel: Tensor) -> Words:
        order = [
            kx for phase in range(self.stride) for kx in reversed(range(phase, 3, self.stride))
        ]
        return _paired(kernel.permute(2, 3, 0, 1).flip(0)[:, order])


@cache
def convolutions() -> list[Convolution]:
    layers = [Convolution(*FRAME_SHAPE, STRIDES[0])]
    for stride in STRIDES[1:]:
        layers.append(Convolution(layers[-1].out_height, layers[-1].out_width, CHANNELS, stride))
    return layers


@cache
def linear(frames: int) -> Program:
    """For 32 of the features. Each stretch of weights serves all frames while it is in cache."""
    length, stretch = FLAT_SIZE // 2, 16
    tiles = (
        Tile(row * length + k, k * COLUMNS, row * FEATURES, 0, 1, stretch, 0)
        for k, row in product(range(0, length, stretch), range(0, frames, LINEAR_ROWS))
    )
    return Program(Shape(Finish.ACCUMULATE, LINEAR_ROWS, length, 1, 0, FEATURES), tiles)


def words(tensor: Tensor) -> Words:
    return tensor.view(torch.uint32).numpy()


def _paired(matrices: Tensor) -> Words:
    """[..., k, 32] with each two values of k in one word."""
    return words(matrices.reshape(-1, 2, COLUMNS).transpose(1, 2).contiguous().view(-1))
