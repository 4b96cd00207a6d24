"""A GIF or MP4 of a trained agent, beside its path on the floor plan."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np
from PIL import Image, ImageDraw

from crlmaze.agent.hardware import choose_hardware
from crlmaze.config.settings import Evaluation
from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.frames import Pixels, palette
from crlmaze.errors import InputError
from crlmaze.files import write_atomic
from crlmaze.runs.checkpoints import Snapshot
from crlmaze.runs.evaluate import read_trained
from crlmaze.runs.identity import protocol
from crlmaze.runs.policies import policies_by_map
from crlmaze.runs.schedule import stages
from crlmaze.wad.build import Game
from crlmaze.wad.maze import Maze, Point

WIDTH, HEIGHT, MARGIN = 320, 240, 14
TICS_PER_SECOND = 35
# A step's reward is further from zero than this only when something was picked up.
PICKUP = 20


class PathOnPlan:
    def __init__(self, maze: Maze) -> None:
        self._left, self._bottom, right, top = maze.floor.bounds
        self._scale = (HEIGHT - 2 * MARGIN) / max(right - self._left, top - self._bottom)
        self._image = Image.new("RGB", (HEIGHT, HEIGHT), "white")
        self._pen = ImageDraw.Draw(self._image)
        self._last: Point | None = None
        for edge in maze.edges:
            self._pen.line([self._pixel(corner) for corner in edge], "black")

    def extend(self, position: Point, reward: float, caption: str) -> Pixels:
        here = self._pixel(position)
        self._pen.line([self._last or here, here], "royalblue")
        self._last = here
        if abs(reward) > PICKUP:
            self._pen.circle(here, 2, "green" if reward > 0 else "red")
        frame = self._image.copy()
        pen = ImageDraw.Draw(frame)
        pen.circle(here, 3, "black")
        pen.text((MARGIN, 1), caption, "black")
        return np.asarray(frame)

    def _pixel(self, point: Point) -> Point:
        x, y = point[0] - self._left, point[1] - self._bottom
        return MARGIN + self._scale * x, HEIGHT - MARGIN - self._scale * y


def film(
    folder: Path,
    game: Game,
    settings: Evaluation,
    device: str,
    out: Path,
    map: int | None,
    after: int | None,
    episode: int,
    steps: int | None,
) -> float:
    """Play one test episode into `out`, and return its return."""
    suffix, scenario, run = out.suffix.lower(), game.scenario, read_trained(folder, game)
    if suffix not in (".gif", ".mp4"):
        raise InputError(f"--out: allowed: a .gif or .mp4 file; got {out}")
    if suffix == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise InputError("--out: MP4 needs imageio-ffmpeg, from the package's `video` extra")
    saved = {maps[-1]: maps for maps in stages(run.trained_maps, run.joint)}
    after = after or run.trained_maps
    map = map or after
    if after not in saved:
        raise InputError(f"--after: this run saved networks after maps {list(saved)}, got {after}")
    if map > len(scenario.maps):
        raise InputError(f"--map: {scenario.name} has maps 1 to {len(scenario.maps)}, got {map}")

    job = run.job()
    hardware = choose_hardware(device, job.training.precision)
    refresh_steps = protocol(job, game, settings).refresh_steps
    plan, reward = PathOnPlan(scenario.maps[map - 1].maze), 0.0
    frames: list[Pixels] = []
    with Batch(game, job.training.instances, job.training.resolution) as batch:
        snapshot = Snapshot.load(folder, run, after)
        policy = policies_by_map(
            snapshot, job, run.seed, saved[after], batch, refresh_steps, hardware
        )(map)
        batch.start(map, episode_seeds(episode, run.seed, Purpose.TEST)[-1:])
        engine = batch.engines[0]
        while not batch.finished and len(frames) != steps:
            view = Image.fromarray(palette()[engine.screen()]).resize(
                (WIDTH, HEIGHT), Image.Resampling.NEAREST
            )
            caption = f"{run.scenario} M{map}, return {batch.returns[0]:.0f}"
            frames.append(
                np.hstack([np.asarray(view), plan.extend(engine.position(), reward, caption)])
            )
            reward = batch.step(policy(batch.frames))[0]

    rate = TICS_PER_SECOND / scenario.tics_per_action
    options: dict[str, Any] = (
        {"duration": 1000 / rate, "loop": 0} if suffix == ".gif" else {"fps": rate}
    )
    write_atomic(out, imageio.imwrite("<bytes>", frames, extension=suffix, **options))
    return batch.returns[0]
