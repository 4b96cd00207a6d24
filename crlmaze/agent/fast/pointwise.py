"""Input scaling, SELU and its gradient. On a CPU, torch's own cost as much as a convolution."""

from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic, overload
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.agent.network import scale_frames
from crlmaze.envs.compiled import jit

ALPHA, SCALE = 1.6732632423543772, 1.0507009873554805

f32, u32 = np.float32, np.uint32

# The `gain` and `depth` with which `activate` is each of the two.
SELU, RELU = (f32(SCALE), f32(SCALE * ALPHA)), (f32(1), f32(0))


def _for_both_formats(signature: str) -> Any:
    """Compile with {0} in `signature` as an array of bf16, and as one of fp32."""
    signatures = dict.fromkeys(signature.format(f"{kind}[::1]") for kind in ("uint16", "float32"))
    # With full fastmath, LLVM would cancel the constant that _expm1 adds and takes away to round.
    return jit(list(signatures), fastmath={"contract"})


def _bit_cast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda _context, _value: (target(source), generate))


_from_bits = _bit_cast(numba.uint32, numba.float32)
_to_bits = _bit_cast(numba.float32, numba.uint32)


def _widen(stored: Any) -> Any:
    """float32 of a stored number. numpy has no bf16, so that is stored as its bits."""


def _narrow(value: Any, array: Any) -> Any:
    """A float32, as `array` stores it."""


@overload(_widen, strict=False)
def _widen_for(stored: Any) -> Any:
    if stored == numba.float32:
        return lambda stored: stored
    return lambda stored: _from_bits(u32(u32(stored) << u32(16)))


@overload(_narrow, strict=False)
def _narrow_for(value: Any, array: Any) -> Any:
    if array.dtype == numba.float32:
        return lambda value, array: value
    return lambda value, array: np.uint16(u32(_to_bits(value) + u32(0x8000)) >> u32(16))


@_for_both_formats("float32(float32)")
def _expm1(x: np.float32) -> np.float32:
    """exp(x) - 1 for x in [-20, 0], as 2^n exp(r) - 1, with no branch to stop vectorisation."""
    # Near 1.5 x 2^23 fp32 has no fractions, so the low bits of this sum are n = round(x / ln 2).
    shifted = x * f32(1.44269504) + f32(12582912)
    r = x - (shifted - f32(12582912)) * f32(0.69314718)
    power = _from_bits(u32((_to_bits(shifted) << u32(23)) + u32(0x3F800000)))
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    return power * (r + r * r * (f32(0.5) + r * series)) + (power - f32(1))


@_for_both_formats("void({0}, float32, float32)")
def activate(values: NDArray[Any], gain: np.float32, depth: np.float32) -> None:
    """In place: gain x above zero, and depth (exp(x) - 1) below."""
    for i in range(len(values)):
        x = _widen(values[i])
        below = depth * _expm1(f32(-20) if x < f32(-20) else x)
        values[i] = _narrow(below if x <= f32(0) else gain * x, values)


@_for_both_formats("void({0}, {0})")
def _times_selu_slope(gradients: NDArray[Any], outputs: NDArray[Any]) -> None:
    for i in range(len(gradients)):
        y = _widen(outputs[i])
        slope = f32(SCALE) if y > f32(0) else y + f32(SCALE * ALPHA)
        gradients[i] = _narrow(_widen(gradients[i]) * slope, gradients)


@_for_both_formats("void(uint8[::1], {0})")
def scale_pixels(pixels: NDArray[np.uint8], scaled: NDArray[Any]) -> None:
    for i in range(len(pixels)):
        scaled[i] = _narrow((f32(pixels[i]) - f32(127.5)) * f32(1 / 127.5), scaled)


def _memory(maps: Tensor) -> NDArray[Any]:
    """The tensor's own memory as a flat array. Raises unless that is dense and channels-last."""
    flat = (maps.permute(0, 2, 3, 1) if maps.dim() == 4 else maps).view(-1)
    return (flat.view(torch.uint16) if maps.dtype == torch.bfloat16 else flat).numpy()


def scaled(frames: Tensor, dtype: torch.dtype) -> Tensor:
    """`scale_frames`, in one pass."""
    if not frames.is_cpu:
        return scale_frames(frames, dtype)
    maps = torch.empty_like(frames, dtype=dtype).permute(0, 3, 1, 2)
    scale_pixels(frames.view(-1).numpy(), _memory(maps))
    return maps


def selu_(maps: Tensor) -> Tensor:
    """`maps` must be channels-last."""
    if not maps.is_cpu:
        return torch.selu_(maps)
    activate(_memory(maps), *SELU)
    return maps


def selu_backward(gradients: Tensor, outputs: Tensor) -> Tensor:
    """The gradient at SELU's input. May overwrite `gradients`."""
    if not gradients.is_cpu:
        return torch.ops.aten.elu_backward(gradients, ALPHA, SCALE, 1, True, outputs)
    _times_selu_slope(_memory(gradients), _memory(outputs))
    return gradients
