"""From the engine's palette indices to the agent's 160x120 RGB frame."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from crlmaze.envs.compiled import jit
from crlmaze.wad.iwad import artwork

HEIGHT, WIDTH = 120, 160
FRAME_SHAPE = (HEIGHT, WIDTH, 3)

Pixels = NDArray[np.uint8]


@cache
def palette() -> Pixels:
    return np.frombuffer(artwork().palette, np.uint8).reshape(256, 3)


@cache
def _pair_maxima() -> NDArray[np.uint32]:
    """For every two palette indices, the maximum of their colours as RGB and a spare byte."""
    colours = np.pad(palette(), ((0, 0), (0, 1)))
    return np.maximum(colours[:, None], colours[None, :]).view(np.uint32).ravel()


@jit()
def _pool(pairs: NDArray[np.uint16], maxima: NDArray[np.uint32], frame: Pixels) -> None:
    """Each row of `pairs` holds two screen rows, with two neighbouring pixels in each number."""
    rows = np.empty(2 * WIDTH, np.uint32)
    channels = rows.view(np.uint8)
    for y in range(HEIGHT):
        source, target = pairs[y], frame[y]
        for x in range(2 * WIDTH):
            rows[x] = maxima[source[x]]
        for x in range(4 * WIDTH):
            channels[x] = max(channels[x], channels[x + 4 * WIDTH])
        for x in range(WIDTH):
            for channel in range(3):
                target[3 * x + channel] = channels[4 * x + channel]


def reduce_screen(screen: Pixels, frame: Pixels) -> None:
    """Fill `frame` with the screen's colours, by a 2x2 maximum if the screen is 320x240."""
    if screen.shape == (HEIGHT, WIDTH):
        palette().take(screen, axis=0, out=frame, mode="clip")
    else:
        pairs = screen.view(np.uint16).reshape(HEIGHT, 2 * WIDTH)
        _pool(pairs, _pair_maxima(), frame.reshape(HEIGHT, 3 * WIDTH))
