"""The inner loop of a matrix product in vector instructions, from which every layer is built.

A tile is a few rows and columns of the product, whose sums stay in registers:

    c[row, column] = epilogue(sum over i and j of a[row, i, j] b[i, j, column])

Two loops let a convolution read its image in place: i, the outer, goes down the window, j along it.
Memory is counted in 32-bit words. A word is one fp32 number, or two bf16 numbers that one
instruction multiplies and adds together. Nothing here checks bounds.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crlmaze.envs.compiled import jit

B_WIDTH = 32  # columns in each row of `b`

I16, I32, I64, F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


class InstructionSet(NamedTuple):
    lanes: int  # words in a vector register
    registers: int
    per_word: int  # numbers in a word


AVX2 = InstructionSet(lanes=8, registers=16, per_word=1)
AVX512 = InstructionSet(lanes=16, registers=32, per_word=1)
AVX512_BF16 = InstructionSet(lanes=16, registers=32, per_word=2)


class Epilogue(IntEnum):
    """What becomes of a tile's sums."""

    # c = sums + extra, where `extra` holds a bias in fp32 for each column. In bf16 the activation
    # follows here too, since applying it later would round each number twice.
    FORWARD = 0
    # c = sums x the activation's slope, where `extra` is the activation's output, laid out as c.
    TIMES_SLOPE = 1
    # c += sums, where c is in fp32 whatever a and b are in.
    ACCUMULATE = 2


class Layout(NamedTuple):
    """What all tiles of a product share. It is compiled in, so strides cost no registers."""

    epilogue: int
    rows: int
    a_row_stride: int
    a_inner_stride: int
    a_outer_stride: int
    c_row_stride: int


class Tile(NamedTuple):
    """Where one tile starts in each of the four arrays, and how long its two loops are."""

    a: int
    b: int
    c: int
    extra: int
    outer: int
    inner: int
    b_outer_stride: int


Words = NDArray[np.uint32]
# Takes a table of tiles; a, b, c and extra; and `gain` and `depth` as `pointwise.activate` does.
Microkernel = Callable[
    [NDArray[np.int64], Words, Words, Words, Words, np.float32, np.float32], None
]


def tile_columns(instructions: InstructionSet, rows: int) -> int:
    """As many as fit in registers beside a row of b and a number of a. More would spill."""
    columns = B_WIDTH
    while (rows + 1) * columns // instructions.lanes + 1 > instructions.registers:
        columns //= 2
    return columns


@cache
def microkernel(instructions: InstructionSet, layout: Layout) -> Microkernel:
    # As a string, because numba hands only simple literals on to an intrinsic.
    constants = "_".join(f"{value:d}" for value in (*instructions, *layout))

    def run(tiles: Any, a: Any, b: Any, c: Any, extra: Any, gain: Any, depth: Any) -> None:
        for index in range(len(tiles)):
            _run_tile(constants, (tiles[index], a, b, c, extra), gain, depth)

    # numba names cache files after the function and numbers its variants without a lock. Under
    # one name, processes that compile at the same time could load each other's variants.
    run.__qualname__ = f"tiles_{constants}"
    signature = numba.void(numba.int64[:, ::1], *[numba.uint32[::1]] * 4, *[numba.float32] * 2)
    return jit(signature)(run)


@intrinsic(prefer_literal=True)
def _run_tile(_context: Any, constants: Any, arrays: Any, gain: Any, depth: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        members = zip(arrays, cgutils.unpack_tuple(builder, values[1]), strict=True)
        pointers = [context.make_array(kind)(context, builder, v).data for kind, v in members]
        lanes, registers, per_word, *layout = map(int, constants.literal_value.split("_"))
        emitter = _Bf16Emitter if per_word == 2 else _Emitter
        instructions = InstructionSet(lanes, registers, per_word)
        emitter(builder, instructions, *values[2:]).tile(Layout(*layout), *pointers)

    return numba.void(constants, arrays, gain, depth), generate


class _Emitter:
    """Writes an fp32 tile as LLVM vector instructions, which numba has no syntax for."""

    def __init__(self, builder: Any, instructions: InstructionSet, gain: Any, depth: Any) -> None:
        self.ir, self.instructions, self.lanes = builder, instructions, instructions.lanes
        self.floats, self.words = ir.VectorType(F32, self.lanes), ir.VectorType(I32, self.lanes)
        self.gain, self.depth = self.broadcast(gain), self.broadcast(depth)

    def tile(self, layout: Layout, table: Any, *arrays: Any) -> None:
        emit = self.ir
        tile = Tile(*(emit.load(self.at(table, field)) for field in range(len(Tile._fields))))
        a, b, c, extra = (
            self.at(array, offset) for array, offset in zip(arrays, tile, strict=False)
        )
        columns = range(0, tile_columns(self.instructions, layout.rows), self.lanes)
        cells = [(row, column) for row in range(layout.rows) for column in columns]
        # LLVM turns these variables into registers.
        sums = {cell: cgutils.alloca_once(emit, self.floats) for cell in cells}
        for row, column in cells:
            start = self.constant(0)
            if layout.epilogue == Epilogue.FORWARD:
                start = self.load(extra, column, self.floats)
            elif layout.epilogue == Epilogue.ACCUMULATE:
                start = self.load(c, row * layout.c_row_stride + column, self.floats)
            emit.store(start, sums[row, column])

        with (
            cgutils.for_range(emit, tile.outer) as outer,
            cgutils.for_range(emit, tile.inner) as inner,
        ):
            a_here = self.at(a, outer.index, layout.a_outer_stride)
            a_here = self.at(a_here, inner.index, layout.a_inner_stride)
            b_here = self.at(self.at(b, outer.index, tile.b_outer_stride), inner.index, B_WIDTH)
            from_b = {column: self.load(b_here, column, self.floats) for column in columns}
            for row in range(layout.rows):
                from_a = self.broadcast(emit.load(self.at(a_here, row * layout.a_row_stride)))
                for column in columns:
                    total = self.add_product(emit.load(sums[row, column]), from_a, from_b[column])
                    emit.store(total, sums[row, column])

        for row, column in cells:
            total, offset = emit.load(sums[row, column]), row * layout.c_row_stride
            if layout.epilogue == Epilogue.ACCUMULATE:
                self.store(total, c, offset + column)
                continue
            offset += column // self.instructions.per_word
            if layout.epilogue == Epilogue.FORWARD:
                total = self.activate(total)
            else:
                total = emit.fmul(total, self.slope(self.load_numbers(extra, offset)))
            self.store(self.rounded(total), c, offset)

    def activate(self, x: Any) -> Any:
        """Left to `pointwise.activate`, which is as quick in fp32."""
        return x

    def slope(self, output: Any) -> Any:
        return self.ir.select(self.positive(output), self.gain, self.ir.fadd(output, self.depth))

    def add_product(self, total: Any, left: Any, right: Any) -> Any:
        return self.fma(self.ir.bitcast(left, self.floats), right, total)

    def load_numbers(self, pointer: Any, offset: int) -> Any:
        """A vector in fp32, from numbers in the format of a and b."""
        return self.load(pointer, offset, self.floats)

    def rounded(self, x: Any) -> Any:
        """A vector in the format of a and b, from fp32."""
        return x

    def positive(self, x: Any) -> Any:
        return self.ir.fcmp_ordered(">", x, self.constant(0))

    def fma(self, x: Any, y: Any, z: Any) -> Any:
        return self.call(f"fma.v{self.lanes}f32", self.floats, x, y, z)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(
            cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}"), arguments
        )

    def constant(self, value: float) -> Any:
        return self.floats([value] * self.lanes)

    def broadcast(self, value: Any) -> Any:
        empty = ir.VectorType(value.type, self.lanes)(ir.Undefined)
        return self.ir.shuffle_vector(
            self.ir.insert_element(empty, value, I32(0)), empty, self.words(None)
        )

    def at(self, pointer: Any, index: Any, stride: Any = 1) -> Any:
        index, stride = (I64(x) if isinstance(x, int) else x for x in (index, stride))
        return self.ir.gep(pointer, [self.ir.mul(index, stride)])

    def load(self, pointer: Any, offset: int, kind: Any) -> Any:
        return self.ir.load(self.ir.bitcast(self.at(pointer, offset), kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any, offset: int) -> None:
        self.ir.store(
            value, self.ir.bitcast(self.at(pointer, offset), value.type.as_pointer()), align=4
        )


class _Bf16Emitter(_Emitter):
    """What differs with AVX-512 bf16. On a processor without it, LLVM aborts the process."""

    halves = ir.VectorType(I16, AVX512_BF16.lanes)

    def activate(self, x: Any) -> Any:
        # exp(x) = 2^t = 2^floor(t) 2^fraction. For the latter a cubic is as precise as bf16.
        emit, all_lanes = self.ir, (self.constant(0), I16(-1), I32(4))
        t = emit.fmul(x, self.constant(1.44269504))
        round_down = I32(9)  # `reduce` then gives t - floor(t)
        fraction = self.call(
            "x86.avx512.mask.reduce.ps.512", self.floats, t, round_down, *all_lanes
        )
        cubic, *rest = (
            emit.fmul(self.depth, self.constant(c)) for c in (0.07827, 0.22631, 0.69542, 1)
        )
        for coefficient in rest:
            cubic = self.fma(cubic, fraction, coefficient)
        power = self.call("x86.avx512.mask.scalef.ps.512", self.floats, cubic, t, *all_lanes)
        return emit.select(self.positive(x), emit.fmul(x, self.gain), emit.fsub(power, self.depth))

    def add_product(self, total: Any, left: Any, right: Any) -> Any:
        pairs = (self.ir.bitcast(side, self.words) for side in (left, right))
        return self.call("x86.avx512bf16.dpbf16ps.512", self.floats, total, *pairs)

    def load_numbers(self, pointer: Any, offset: int) -> Any:
        # A bf16 number is the upper half of an fp32 one.
        bits = self.ir.zext(self.load(pointer, offset, self.halves), self.words)
        return self.ir.bitcast(self.ir.shl(bits, self.words([16] * self.lanes)), self.floats)

    def rounded(self, x: Any) -> Any:
        return self.call("x86.avx512bf16.cvtneps2bf16.512", self.halves, x)
