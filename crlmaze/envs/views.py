"""One full-size frame of each map, from the same spot, for figures and previews."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np

from crlmaze.envs.batch import Batch
from crlmaze.envs.frames import Pixels, palette
from crlmaze.envs.vizdoom.engine import Episode
from crlmaze.files import write_atomic
from crlmaze.wad.build import Game

# In the paper's maze, this start faces both kinds of object.
SEED = 3


def render_views(game: Game) -> Pixels:
    frames = []
    with Batch(game, 1) as batch:
        for map in range(1, len(game.scenario.maps) + 1):
            batch.play([Episode(map, SEED)])
            frames.append(palette()[batch.engines[0].screen()])
    return np.stack(frames)


def write_views(game: Game, path: Path) -> None:
    write_atomic(
        path, imageio.imwrite("<bytes>", np.vstack(list(render_views(game))), extension=".png")
    )
