"""Telling contexts apart by the shapes in which each vivid hue appears.

Only objects are vivid on most maps. A cell describes a pixel of one hue: how wide and how tall the
patch of that hue is there, how bright the pixel is, and how far below the horizon.
"""

import colorsys
from functools import cache
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.envs.compiled import jit
from crlmaze.envs.frames import HEIGHT, WIDTH, Pixels

HUES, LENGTHS, SHADES, BANDS = 6, 12, 8, 4
CELLS = (HUES, LENGTHS * LENGTHS * SHADES * BANDS)
DULL = HUES
MIN_SATURATION, MIN_CHROMA = 0.7, 0.15
# The count that stands in for a cell never seen.
PRIOR = 0.5
# Behaviour makes a cell this many times as frequent among its hue's, and a hue among all, at most.
LEEWAY, HUE_LEEWAY = 4, 10
# Added to a hue's count, so that a few stray pixels cannot be novel.
MIN_EVIDENCE = 500
# A reward this many times the usual size is a pickup.
PICKUP = 10


@cache
def _hues() -> NDArray[np.uint8]:
    """Of each colour at 5 bits a channel."""
    levels = (8 * np.arange(32) + 4) / 255
    hue, saturation, value = np.array([colorsys.rgb_to_hsv(*c) for c in product(*[levels] * 3)]).T
    is_vivid = (saturation >= MIN_SATURATION) & (saturation * value >= MIN_CHROMA)
    return (
        np.where(is_vivid, np.floor(hue * HUES + 0.5) % HUES, DULL)
        .astype(np.uint8)
        .reshape(32, 32, 32)
    )


@jit()
def _run_lengths(hues: NDArray[np.uint8], lengths: NDArray[np.uint8]) -> None:
    """For each vivid pixel, the length of its run of one hue along the row, in half octaves."""
    for y in range(len(hues)):
        start, end = 0, hues.shape[1]
        for x in range(1, end + 1):
            if x == end or hues[y, x] != hues[y, start]:
                if hues[y, start] != DULL:
                    lengths[y, start:x] = min(LENGTHS - 1, int(2 * np.log2(x - start) + 0.01))
                start = x


@jit()
def _mark(frame: Pixels, hue_of: NDArray[np.uint8], present: NDArray[np.bool_]) -> None:
    hues = np.empty((HEIGHT, WIDTH), np.uint8)
    widths, heights = np.empty_like(hues), np.empty_like(hues)
    for y in range(HEIGHT):
        for x in range(WIDTH):
            hues[y, x] = hue_of[frame[y, x, 0] >> 3, frame[y, x, 1] >> 3, frame[y, x, 2] >> 3]
    _run_lengths(hues, widths)
    _run_lengths(hues.T, heights.T)
    for y in range(HEIGHT):
        band = min(BANDS - 1, max(0, (y - HEIGHT // 2) // 10 + 1))
        for x in range(WIDTH):
            if hues[y, x] != DULL:
                shade = max(frame[y, x, 0], frame[y, x, 1], frame[y, x, 2]) * SHADES // 256
                size = widths[y, x] * LENGTHS + heights[y, x]
                present[hues[y, x], (size * SHADES + shade) * BANDS + band] = True


def cells(frames: Pixels) -> NDArray[np.bool_]:
    """Whether each cell appears in any of frames [N, 120, 160, 3]."""
    present = np.zeros(CELLS, bool)
    for frame in frames:
        _mark(frame, _hues(), present)
    return present


def signature(frames: Tensor, rewards: Tensor) -> Tensor:
    """For each cell, how many instances saw it. Both arguments are [steps, instances, ...].

    Only instances with a pickup count. The others may be stuck, and see odd things close up.
    """
    counts, sizes = np.zeros(CELLS, np.float32), rewards.abs()
    for instance in (sizes.amax(0) > PICKUP * sizes.median()).nonzero().flatten().tolist():
        counts += cells(frames[:, instance].numpy())
    return torch.from_numpy(counts)


def novelty(seen: Tensor, known: Tensor) -> float:
    """The share of a hue's cells that the known context cannot account for, at the worst hue."""
    totals = seen.sum(1, keepdim=True)
    scale = totals / (known.sum(1, keepdim=True) + 1)
    scale = scale.clamp(max=HUE_LEEWAY * seen.sum() / (known.sum() + 1))
    # What a single instance saw may be chance.
    excess = (seen - 1 - LEEWAY * scale * (known + PRIOR)).clamp(min=0)
    return (excess.sum(1, keepdim=True) / (totals + MIN_EVIDENCE)).max().item()
