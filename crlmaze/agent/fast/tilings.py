"""How each of the trunk's products is cut into tiles, and how its weights are packed to match.

Feature maps are [height, width, channels]. Offsets and strides count words, as in `microkernel.py`.
"""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from crlmaze.agent.fast.microkernel import (
    B_WIDTH,
    Epilogue,
    InstructionSet,
    Layout,
    Microkernel,
    Tile,
    Words,
    microkernel,
    tile_columns,
)
from crlmaze.agent.network import CHANNELS, FEATURES, FLAT_SIZE

# Zero pixels at each end of a gradient's rows. Without them, windows at the edges would read on
# into the neighbouring rows.
PAD = 2
_UNUSED, _ZERO = np.zeros(1, np.uint32), np.float32(0)

# Called as a `Tiling` is.
Product = Callable[..., None]


class Tiling:
    """One product. Calling it runs all its tiles, which are given as if `B_WIDTH` columns wide."""

    def __init__(self, instructions: InstructionSet, layout: Layout, tiles: Iterable[Tile]) -> None:
        self._instructions, self._layout = instructions, layout
        narrowed = [
            tile._replace(b=tile.b + column, c=tile.c + column, extra=tile.extra + column)
            for tile in tiles
            for column in range(0, B_WIDTH, tile_columns(instructions, layout.rows))
        ]
        self._tiles = np.array(narrowed, np.int64)

    @cached_property
    def _microkernel(self) -> Microkernel:
        # On first use, or evaluation would wait for the backward pass to compile.
        return microkernel(self._instructions, self._layout)

    def __call__(
        self,
        a: Words,
        b: Words,
        c: Words,
        extra: Words = _UNUSED,
        gain: np.float32 = _ZERO,
        depth: np.float32 = _ZERO,
    ) -> None:
        self._microkernel(self._tiles, a, b, c, extra, gain, depth)


def _tile_rows(instructions: InstructionSet, length: int) -> int:
    """The number of rows that covers `length` with the least waste.

    More rows would not fit in registers. With fewer, each sum would wait for its last addition.
    """
    choices = (13, 12, 11, 10) if instructions.registers == 32 else (6, 5)
    return min(choices, key=lambda rows: -(-length // rows) * rows)


def _tile_starts(length: int, rows: int) -> list[int]:
    """The last tile overlaps the one before, or it would write past the end."""
    return [min(start, length - rows) for start in range(0, length, rows)]


class Convolution:
    """The products of one layer, for one frame at a time. Its window is three pixels wide.

    Line y of the output uses the set of weights numbered y modulo `weight_sets`.
    """

    def __init__(
        self,
        instructions: InstructionSet,
        height: int,
        width: int,
        channels: int,
        stride: int,
        window_height: int = 3,
        weight_sets: int = 1,
    ) -> None:
        self.instructions = instructions
        self.height, self.width, self.channels, self.stride = height, width, channels, stride
        self.window_height, self.weight_lines = window_height, window_height * weight_sets
        self.out_height = (height - window_height) // stride + 1
        self.out_width = (width - 3) // stride + 1
        self.padded_width = self.out_width + 2 * PAD
        self.output_size = self.out_height * self.out_width * CHANNELS
        self.pixel_words = CHANNELS // instructions.per_word

    @cached_property
    def forward(self) -> Product:
        """a: the input; b: `pack_forward`; c: the output; extra: the bias. A row is a pixel."""
        per_word = self.instructions.per_word
        rows = _tile_rows(self.instructions, self.out_width)
        step, line = self.stride * self.channels // per_word, self.width * self.channels // per_word
        window_words = -(-3 * self.channels // per_word)
        layout = Layout(
            Epilogue.FORWARD,
            rows,
            a_row_stride=step,
            a_inner_stride=1,
            a_outer_stride=line,
            c_row_stride=self.pixel_words,
        )
        tiles = (
            Tile(
                a=y * self.stride * line + x * step,
                b=self._first_weight_line(y) * window_words * B_WIDTH,
                c=(y * self.out_width + x) * self.pixel_words,
                extra=0,
                outer=self.window_height,
                inner=window_words,
                b_outer_stride=window_words * B_WIDTH,
            )
            for y, x in product(range(self.out_height), _tile_starts(self.out_width, rows))
        )
        return Tiling(self.instructions, layout, tiles)

    @cached_property
    def input_gradient(self) -> Product:
        """a: this layer's padded gradient; b: `pack_backward`; c: that of the layer before it.

        extra: the input. Which of the 3x3 taps reach an input pixel depends on its phase, that is
        its position modulo the stride. So a tile's rows are pixels of one phase.
        """
        stride, pixel, tiles = self.stride, self.pixel_words, []
        rows = _tile_rows(self.instructions, -(-self.width // stride))
        for y, phase in product(range(self.height), range(stride)):
            # Taps are packed last first, so that they meet the gradient's pixels in memory order.
            tap_rows = [
                ky
                for ky in reversed(range(self.window_height))
                if (y - ky) % stride == 0 and 0 <= y - ky < stride * self.out_height
            ]
            taps_across = len(range(phase, 3, stride))
            first_line = (y - tap_rows[0]) // stride
            weight_line = self._first_weight_line(first_line) + tap_rows[0]
            first_tap = 3 * (self.weight_lines - 1 - weight_line) + phase * len(range(0, 3, stride))
            for x in _tile_starts(len(range(phase, self.width, stride)), rows):
                input_x = x * stride + phase
                tile = Tile(
                    a=(first_line * self.padded_width + PAD + x - taps_across + 1) * pixel,
                    b=first_tap * pixel * B_WIDTH,
                    c=(y * (self.width + 2 * PAD) + PAD + input_x) * pixel,
                    extra=(y * self.width + input_x) * pixel,
                    outer=len(tap_rows),
                    inner=taps_across * pixel,
                    b_outer_stride=3 * stride * pixel * B_WIDTH,
                )
                tiles.append(tile)
        layout = Layout(
            Epilogue.TIMES_SLOPE,
            rows,
            a_row_stride=pixel,
            a_inner_stride=1,
            a_outer_stride=self.padded_width * pixel,
            c_row_stride=stride * pixel,
        )
        return Tiling(self.instructions, layout, tiles)

    @cached_property
    def weight_gradient(self) -> Product:
        """a: the input; b: the padded gradient; c: the sums, [weight_lines, 3, in, out].

        The sum is over pixels, so the numbers in a word cannot be neighbouring channels. They are
        the same channel of `per_word` interleaved frames.
        """
        window, line = 3 * self.channels, self.width * self.channels
        # Tiles that add to c must not overlap, so `rows` has to divide the window.
        rows = window if window < 12 else _tile_rows(self.instructions, window)
        # Lines of the gradient that a tile sums over. More would not stay in cache for the next.
        lines = 4 if self.instructions.per_word == 2 else 1
        layout = Layout(
            Epilogue.ACCUMULATE,
            rows,
            a_row_stride=1,
            a_inner_stride=self.stride * self.channels,
            a_outer_stride=self.stride * line,
            c_row_stride=CHANNELS,
        )
        tiles = (
            Tile(
                a=(y * self.stride + ky) * line + k,
                b=(y * self.padded_width + PAD) * B_WIDTH,
                c=((self._first_weight_line(y) + ky) * window + k) * CHANNELS,
                extra=0,
                outer=min(lines, self.out_height - y),
                inner=self.out_width,
                b_outer_stride=self.padded_width * B_WIDTH,
            )
            for y, ky, k in product(
                range(0, self.out_height, lines), range(self.window_height), range(0, window, rows)
            )
        )
        return Tiling(self.instructions, layout, tiles)

    @cached_property
    def bias_gradient(self) -> Product:
        """a: one word of ones; b: as for `weight_gradient`; c: the sums."""
        pixels = self.out_height * self.padded_width
        whole = Tile(a=0, b=0, c=0, extra=0, outer=1, inner=pixels, b_outer_stride=0)
        return Tiling(self.instructions, Layout(Epilogue.ACCUMULATE, 1, 0, 0, 0, 0), [whole])

    def pack_forward(self, weight: Tensor) -> Words:
        by_line = weight.permute(2, 3, 1, 0).flatten(1, 2)
        # The first layer's window is 9 numbers wide. A zero weight fills its last bf16 word.
        missing = -by_line.shape[1] % self.instructions.per_word
        return self._pack(torch.nn.functional.pad(by_line, (0, 0, 0, missing)))

    def pack_backward(self, weight: Tensor) -> Words:
        by_phase = [
            kx for phase in range(self.stride) for kx in reversed(range(phase, 3, self.stride))
        ]
        return self._pack(weight.permute(2, 3, 0, 1).flip(0)[:, by_phase])

    def unpack_gradient(self, sums: Tensor) -> Tensor:
        """What `weight_gradient` has summed, shaped as torch's weights are."""
        return sums.permute(3, 2, 0, 1)

    def _first_weight_line(self, y: int) -> int:
        return y * self.window_height % self.weight_lines

    def _pack(self, matrices: Tensor) -> Words:
        """[..., k, columns] as `b`: consecutive values of k share a word."""
        grouped = matrices.reshape(-1, self.instructions.per_word, B_WIDTH)
        return words(grouped.transpose(1, 2).flatten())


def linear_rows(instructions: InstructionSet) -> int:
    """Frames in a tile of the linear layer, chosen for the paper's 20 instances."""
    return _tile_rows(instructions, 20)


@cache
def linear(instructions: InstructionSet, frames: int) -> Tiling:
    """`B_WIDTH` of the large linear layer's features, for a multiple of `linear_rows` frames.

    a: the frames' flat maps; b: the weights, transposed; c: the sums, [frames, FEATURES].
    A stretch of weights serves all frames before the next, or it would be read from memory again.
    """
    rows, length = linear_rows(instructions), FLAT_SIZE // instructions.per_word
    stretch = 16 if instructions.per_word == 2 else 288  # must divide `length`
    layout = Layout(
        Epilogue.ACCUMULATE,
        rows,
        a_row_stride=length,
        a_inner_stride=1,
        a_outer_stride=0,
        c_row_stride=FEATURES,
    )
    tiles = (
        Tile(
            a=row * length + k,
            b=k * B_WIDTH,
            c=row * FEATURES,
            extra=0,
            outer=1,
            inner=stretch,
            b_outer_stride=0,
        )
        for k, row in product(range(0, length, stretch), range(0, frames, rows))
    )
    return Tiling(instructions, layout, tiles)


def words(tensor: Tensor) -> Words:
    """The tensor's own memory, as the microkernel takes it."""
    return tensor.view(torch.uint32).numpy()


def zeros(*shape: int) -> Words:
    # From torch, which aligns to cache lines. With numpy's, a vector could straddle two.
    return words(torch.zeros(shape))
