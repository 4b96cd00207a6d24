"""Telling contexts apart by which colours appear at which height in the frame.

A cell is a colour in a horizontal band. A signature counts the frames in which each cell appears,
however few its pixels, so that small objects weigh as much as walls.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlmaze.envs.frames import HEIGHT, Pixels
from crlmaze.strategies.bank import shapes

BANDS, CHANNEL_BITS, PIXEL_STRIDE = 6, 5, 2
# Few of the possible cells ever appear, so they share a prime number of counters.
CELLS = 65_521
# The count that stands in for a cell never seen.
PRIOR = 0.1
# Behaviour alone, such as staring at a wall, makes a cell this many times as frequent at the most.
LEEWAY = 100

Signature = dict[str, Any]


def cells(frame: Pixels) -> NDArray[np.intp]:
    """The cells that appear in a frame, each once."""
    pixels = frame[::PIXEL_STRIDE, ::PIXEL_STRIDE]
    rows = np.arange(0, HEIGHT, PIXEL_STRIDE, dtype=np.int32)
    codes = rows[:, None] * BANDS // HEIGHT
    for channel in range(3):
        codes = codes << CHANNEL_BITS | pixels[..., channel] >> 8 - CHANNEL_BITS
    present = np.zeros(CELLS, bool)
    present[codes % CELLS] = True
    return np.flatnonzero(present)


def signature(frames: Tensor) -> Signature:
    """Of one rollout's frames, [N, 120, 160, 3]."""
    counts = np.bincount(np.concatenate([cells(f) for f in frames.numpy()]), minlength=CELLS)
    return {"counts": torch.from_numpy(counts).float(), "frames": len(frames), "rollouts": 1}


def pooled(first: Signature, second: Signature) -> Signature:
    return first | {key: first[key] + second[key] for key in ("counts", "frames", "rollouts")}


def novelty(seen: Signature, known: Signature) -> float:
    """The share of what was seen that the known context cannot account for."""
    rates = seen["counts"] / seen["frames"]
    allowed = LEEWAY * (known["counts"] + PRIOR) / known["frames"]
    return ((rates - allowed).clamp(min=0).sum() / rates.sum()).item()


class Recogniser:
    """Naive Bayes over one episode: the context most likely to have shown its frames so far."""

    def __init__(self, signatures: list[Signature]) -> None:
        self._colours = _log_shares([each["counts"] + PRIOR for each in signatures])
        known = [each["shapes"].flatten() + shapes.PRIOR for each in signatures if "shapes" in each]
        self._shapes = _log_shares(known) if known else None
        self._evidence = np.zeros(len(signatures))

    def __call__(self, frame: Pixels) -> int:
        self._evidence += self._colours[cells(frame)].sum(0)
        if self._shapes is not None:
            self._evidence += self._shapes[shapes.cells(frame[None]).ravel()].sum(0)
        return int(self._evidence.argmax())


def _log_shares(counts: list[Tensor]) -> NDArray[np.float32]:
    """[cells, contexts]"""
    stacked = torch.stack(counts, dim=1)
    return (stacked / stacked.sum(0)).log().numpy()
