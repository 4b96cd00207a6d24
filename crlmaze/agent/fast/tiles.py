"""One AVX-512 bf16 matrix kernel, from which `direct.py` builds every layer.

A tile is `rows` rows of 32 sums, held in registers. It adds a[row, k] x b[k, :] over two nested
loops, where a word of `a` or `b` is a pair of bf16 numbers. Offsets and strides count words.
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

LANES, COLUMNS = 16, 32

I16, I32, I64, F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, WORDS, HALVES = (
    ir.VectorType(F32, LANES),
    ir.VectorType(I32, LANES),
    ir.VectorType(I16, LANES),
)


class Finish(IntEnum):
    # c = activation(extra + sums) in bf16, where `extra` is 32 fp32 biases.
    ACTIVATE = 0
    # c = sums x the activation's slope in bf16, where `extra` is its output, laid out as c is.
    BACKPROPAGATE = 1
    # c += sums in fp32.
    ACCUMULATE = 2


class Shape(NamedTuple):
    finish: int
    rows: int
    a_row: int
    a_inner: int
    a_outer: int
    c_row: int


class Tile(NamedTuple):
    a: int
    b: int
    c: int
    extra: int
    outer: int
    inner: int
    b_outer: int


Words = NDArray[np.uint32]
# Runs a table of tiles on a, b, c and extra, with the activation's two coefficients.
Kernel = Callable[[NDArray[np.int64], Words, Words, Words, Words, np.float32, np.float32], None]


@intrinsic(prefer_literal=True)
def _run_tile(_context: Any, shape: Any, arrays: Any, up: Any, down: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        members = zip(arrays, cgutils.unpack_tuple(builder, values[1]), strict=True)
        pointers = [context.make_array(kind)(context, builder, v).data for kind, v in members]
        constants = Shape(*map(int, shape.literal_value.split("_")))
        _Emitter(builder, *values[2:]).tile(constants, *pointers)

    return numba.void(shape, arrays, up, down), generate


@cache
def kernel(shape: Shape) -> Kernel:
    constants = "_".join(f"{value:d}" for value in shape)

    def run(tiles: Any, a: Any, b: Any, c: Any, extra: Any, up: Any, down: Any) -> None:
        for index in range(len(tiles)):
            _run_tile(constants, (tiles[index], a, b, c, extra), up, down)

    # A cache file of its own, so that processes which compile at once cannot mix up shapes.
    run.__qualname__ = f"tiles_{constants}"
    signature = numba.void(numba.int64[:, ::1], *[numba.uint32[::1]] * 4, *[numba.float32] * 2)
    return numba.njit(signature, nogil=True, cache=True)(run)


class _Emitter:
    """Writes a tile as LLVM vector instructions, which numba has no syntax for."""

    def __init__(self, builder: Any, up: Any, down: Any) -> None:
        self.ir = builder
        # The activation is up * x above zero, and down * (exp(x) - 1) below.
        self.up, self.down = self.spread(up), self.spread(down)

    def tile(self, shape: Shape, table: Any, *arrays: Any) -> None:
        emit = self.ir
        tile = Tile(*(emit.load(self.at(table, field)) for field in range(len(Tile._fields))))
        a, b, c, extra = (
            self.at(array, offset) for array, offset in zip(arrays, tile, strict=False)
        )
        cells = [(row, half) for row in range(shape.rows) for half in range(2)]
        sums = {cell: cgutils.alloca_once(emit, FLOATS) for cell in cells}
        for row, half in cells:
            start = self.floats(0)
            if shape.finish == Finish.ACTIVATE:
                start = self.load(extra, half * LANES)
            elif shape.finish == Finish.ACCUMULATE:
                start = self.load(c, row * shape.c_row + half * LANES)
            emit.store(start, sums[row, half])

        with (
            cgutils.for_range(emit, tile.outer) as outer,
            cgutils.for_range(emit, tile.inner) as inner,
        ):
            a_here = self.at(self.at(a, outer.index, shape.a_outer), inner.index, shape.a_inner)
            b_here = self.at(self.at(b, outer.index, tile.b_outer), inner.index, COLUMNS)
            halves = [self.load(b_here, half * LANES) for half in range(2)]
            for row in range(shape.rows):
                pair = self.spread(emit.load(self.at(a_here, row * shape.a_row)))
                for half in range(2):
                    total = self.dot(emit.load(sums[row, half]), pair, halves[half])
                    emit.store(total, sums[row, half])

        for row, half in cells:
            total, offset = emit.load(sums[row, half]), row * shape.c_row
            if shape.finish == Finish.ACCUMULATE:
                self.store(total, c, offset + half * LANES)
                continue
            offset += half * LANES // 2
            if shape.finish == Finish.ACTIVATE:
                total = self.activate(total)
            else:
                total = emit.fmul(total, self.slope(self.widen(self.load(extra, offset, HALVES))))
            self.store(self.call("x86.avx512bf16.cvtneps2bf16.512", HALVES, total), c, offset)

    def activate(self, x: Any) -> Any:
        # exp(x) = 2^t = 2^floor(t) x 2^fraction, the latter by a cubic that is exact at both ends.
        emit, unmasked = self.ir, (self.floats(0), I16(-1), I32(4))
        t = emit.fmul(x, self.floats(1.44269504))
        fraction = self.call("x86.avx512.mask.reduce.ps.512", FLOATS, t, I32(9), *unmasked)
        cubic, *rest = (
            emit.fmul(self.down, self.floats(c)) for c in (0.07827, 0.22631, 0.69542, 1)
        )
        for coefficient in rest:
            cubic = self.fma(cubic, fraction, coefficient)
        power = self.call("x86.avx512.mask.scalef.ps.512", FLOATS, cubic, t, *unmasked)
        return emit.select(self.positive(x), emit.fmul(x, self.up), emit.fsub(power, self.down))

    def slope(self, output: Any) -> Any:
        return self.ir.select(self.positive(output), self.up, self.ir.fadd(output, self.down))

    def positive(self, x: Any) -> Any:
        return self.ir.fcmp_ordered(">", x, self.floats(0))

    def dot(self, total: Any, left: Any, right: Any) -> Any:
        pairs = (self.ir.bitcast(side, WORDS) for side in (left, right))
        return self.call("x86.avx512bf16.dpbf16ps.512", FLOATS, total, *pairs)

    def fma(self, x: Any, y: Any, z: Any) -> Any:
        return self.call("fma.v16f32", FLOATS, x, y, z)

    def widen(self, halves: Any) -> Any:
        return self.ir.bitcast(
            self.ir.shl(self.ir.zext(halves, WORDS), WORDS([16] * LANES)), FLOATS
        )

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.ir.call(
            cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}"), arguments
        )

    def floats(self, value: float) -> Any:
        return FLOATS([value] * LANES)

    def spread(self, value: Any) -> Any:
        empty = ir.VectorType(value.type, LANES)(ir.Undefined)
        return self.ir.shuffle_vector(
            self.ir.insert_element(empty, value, I32(0)), empty, WORDS(None)
        )

    def at(self, pointer: Any, index: Any, stride: Any = 1) -> Any:
        index, stride = (I64(x) if isinstance(x, int) else x for x in (index, stride))
        return self.ir.gep(pointer, [self.ir.mul(index, stride)])

    def load(self, pointer: Any, offset: int, kind: Any = FLOATS) -> Any:
        return self.ir.load(self.ir.bitcast(self.at(pointer, offset), kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any, offset: int) -> None:
        self.ir.store(
            value, self.ir.bitcast(self.at(pointer, offset), value.type.as_pointer()), align=4
        )
