"""A 3x3 convolution of stride 1 with 5/9 of the multiplications: Winograd's F(3, 3), vertically.

Five lines of input, d, give three lines of output as AT [(G g) * (BT d)], where g is the three
lines of weights, and * convolves each line with its own line of weights. That makes five such
convolutions in place of nine. The gradients go through the same matrices, transposed.

For fp32 only: the transforms magnify rounding errors a few times, which bf16 has no room for.
"""

import threading

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.agent.fast.microkernel import Epilogue, InstructionSet, Layout, Tile, Words
from crlmaze.agent.fast.tilings import PAD, Convolution, Tiling, words, zeros
from crlmaze.agent.network import CHANNELS

# G evaluates a polynomial at five points, and BT is the transpose of interpolating it from them.
_POWERS = np.vander([0, 1, -1, 2, -0.5], increasing=True)
G, AT, BT = _POWERS[:, :3], _POWERS[:, :3].T, np.linalg.inv(_POWERS).T


class _Scratch(threading.local):
    """Transformed lines or their gradients, and zeros for products that have no bias."""

    def __init__(self, size: int) -> None:
        self.inputs, self.outputs, self.zeros = zeros(3, size)


class WinogradConvolution(Convolution):
    """Takes the same arrays as `Convolution`, but weights and their sums have five lines."""

    def __init__(self, instructions: InstructionSet, height: int, width: int) -> None:
        super().__init__(instructions, height, width, CHANNELS, stride=1)
        groups = self.out_height // 3
        assert self.out_height == 3 * groups, "the output's height must be a multiple of 3"
        self._lines = Convolution(
            instructions, 5 * groups, width, CHANNELS, 1, window_height=1, weight_sets=5
        )
        self._scratch = _Scratch(5 * groups * (width + 2 * PAD) * CHANNELS)
        self.weight_lines = 5
        # BT and AT for the whole image. Neighbouring groups share two lines of input.
        spread, gather = np.zeros((5 * groups, height)), np.kron(np.eye(groups), AT)
        for group in range(groups):
            spread[5 * group : 5 * group + 5, 3 * group : 3 * group + 5] = BT
        self._spread = _LineMixer(instructions, spread, 5, width)
        self._gather = _LineMixer(instructions, gather, 3, self.out_width)
        self._gather_back = _LineMixer(instructions, gather.T, 5, self.padded_width)
        # One line at a time, since a tile cannot step through padded and unpadded lines at once.
        self._spread_back = _LineMixer(instructions, spread.T, 1, width, PAD, Epilogue.TIMES_SLOPE)

    def forward(
        self, inputs: Words, weights: Words, outputs: Words, bias: Words, *activation: np.float32
    ) -> None:
        scratch = self._scratch
        self._spread(inputs, scratch.inputs, scratch.zeros)
        self._lines.forward(scratch.inputs, weights, scratch.outputs, scratch.zeros)
        self._gather(scratch.outputs, outputs, bias, *activation)

    def weight_gradient(self, inputs: Words, gradient: Words, sums: Words) -> None:
        scratch = self._scratch
        self._spread(inputs, scratch.inputs, scratch.zeros)
        self._gather_back(gradient, scratch.outputs, scratch.zeros)
        self._lines.weight_gradient(scratch.inputs, scratch.outputs, sums)

    def input_gradient(
        self, gradient: Words, weights: Words, before: Words, inputs: Words, *activation: np.float32
    ) -> None:
        scratch, one = self._scratch, np.float32(1)
        self._gather_back(gradient, scratch.outputs, scratch.zeros)
        # The real slope comes in the next step. An output of 0 and a `depth` of 1 make this one 1.
        self._lines.input_gradient(
            scratch.outputs, weights, scratch.inputs, scratch.zeros, one, one
        )
        self._spread_back(scratch.inputs, before, inputs, *activation)

    def pack_forward(self, weight: Tensor) -> Words:
        return self._lines.pack_forward(weight.new_tensor(G) @ weight)

    def pack_backward(self, weight: Tensor) -> Words:
        return self._lines.pack_backward(weight.new_tensor(G) @ weight)

    def unpack_gradient(self, sums: Tensor) -> Tensor:
        return sums.new_tensor(G.T) @ super().unpack_gradient(sums)


class _LineMixer:
    """Multiplies a feature map's lines by a banded matrix, `rows` lines of the result at a time.

    In both maps a line is `width` pixels, with `pad` more at each end that are left alone.
    """

    def __init__(
        self,
        instructions: InstructionSet,
        matrix: NDArray[np.floating],
        rows: int,
        width: int,
        pad: int = 0,
        epilogue: Epilogue = Epilogue.FORWARD,
    ) -> None:
        self._matrix = words(torch.tensor(matrix, dtype=torch.float32).flatten())
        sources, line, tiles = matrix.shape[1], (width + 2 * pad) * CHANNELS, []
        for y in range(0, len(matrix), rows):
            first, last = np.flatnonzero(matrix[y : y + rows].any(0))[[0, -1]]
            for x in range(width):
                tile = Tile(
                    a=y * sources + first,
                    b=first * line + (pad + x) * CHANNELS,
                    c=y * line + (pad + x) * CHANNELS,
                    extra=(y * width + x) * CHANNELS if epilogue == Epilogue.TIMES_SLOPE else 0,
                    outer=last - first + 1,
                    inner=1,
                    b_outer_stride=line,
                )
                tiles.append(tile)
        layout = Layout(
            epilogue,
            rows,
            a_row_stride=sources,
            a_inner_stride=0,
            a_outer_stride=1,
            c_row_stride=line,
        )
        self._tiling = Tiling(instructions, layout, tiles)

    def __call__(self, source: Words, result: Words, extra: Words, *activation: np.float32) -> None:
        self._tiling(self._matrix, source, result, extra, *activation)
