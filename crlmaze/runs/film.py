"""A GIF or MP4 of a trained agent, beside its path on the floor plan."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import imageio.v3 as imageio
import numpy as np
from PIL import Image, ImageDraw

from crlmaze.agent.hardware import choose_hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.config.layers import released_config
from crlmaze.config.settings import Evaluation, Training
from crlmaze.envs.batch import Batch, Purpose, episode_seeds
from crlmaze.envs.frames import Pixels, palette
from crlmaze.envs.protocol import BatchPolicy
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED, refuse_foreign, write_picture
from crlmaze.inputs import Layer, validate
from crlmaze.runs.checkpoints import Snapshot, load_weights
from crlmaze.runs.evaluate import read_trained
from crlmaze.runs.identity import protocol
from crlmaze.runs.policies import policies_by_map
from crlmaze.runs.schedule import stages
from crlmaze.strategies.bank.packing import unpack
from crlmaze.wad.build import Game, compile_scenario
from crlmaze.wad.description import load_scenario
from crlmaze.wad.maze import Maze, Point

DEMO_AGENT = Path(__file__).with_name("demo_agent.pt")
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


class Shot(NamedTuple):
    """What to film. `map` and `after` default to the last map that the agent trained on."""

    out: Path
    map: int | None
    after: int | None
    episode: int
    steps: int | None


def film_run(folder: Path, game: Game, settings: Evaluation, device: str, shot: Shot) -> float:
    """Play one test episode of a run into a file, and return its return."""
    run = read_trained(folder, game)
    saved = {maps[-1]: maps for maps in stages(run.trained_maps, run.joint)}
    after = shot.after or run.trained_maps
    if after not in saved:
        raise InputError(f"--after: this run saved networks after maps {list(saved)}, got {after}")
    job, map = run.job(), _checked_map(shot, game, after)
    hardware = choose_hardware(device, job.training.precision)
    refresh_steps = protocol(job, game, settings).refresh_steps
    with Batch(game, job.training.instances, job.training.resolution) as batch:
        snapshot = Snapshot.load(folder, run, after)
        policy_for = policies_by_map(
            snapshot, job, run.seed, saved[after], batch, refresh_steps, hardware
        )
        return _film(batch, policy_for(map), map, run.seed, shot)


def film_demo_agent(shot: Shot) -> float:
    """The same for the agent that comes with the package, on the maps that it came with."""
    if shot.after is not None:
        raise InputError("--after: needs a run's folder")
    saved = load_weights(DEMO_AGENT)
    game = compile_scenario(load_scenario(saved["scenario"], SHIPPED / "maps"))
    map = _checked_map(shot, game, saved["map"])
    settings = validate(Training, [Layer("the default settings", released_config()["training"])])
    policy = GreedyPolicy(unpack(saved["network"]), settings, choose_hardware("cpu"))
    with Batch(game, 1) as batch:
        return _film(batch, policy, map, 0, shot)


def _checked_map(shot: Shot, game: Game, default: int) -> int:
    suffix, scenario = shot.out.suffix.lower(), game.scenario
    if suffix not in (".gif", ".mp4"):
        raise InputError(f"--out: allowed: a .gif or .mp4 file; got {shot.out}")
    if suffix == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise InputError("--out: MP4 needs imageio-ffmpeg, from the package's `video` extra")
    refuse_foreign(shot.out)
    if (map := shot.map or default) > len(scenario.maps):
        raise InputError(f"--map: {scenario.name} has maps 1 to {len(scenario.maps)}, got {map}")
    return map


def _film(batch: Batch, policy: BatchPolicy, map: int, seed: int, shot: Shot) -> float:
    scenario, engine, suffix = batch.scenario, batch.engines[0], shot.out.suffix.lower()
    plan, reward = PathOnPlan(scenario.maps[map - 1].maze), 0.0
    frames: list[Pixels] = []
    batch.start(map, episode_seeds(shot.episode, seed, Purpose.TEST)[-1:])
    while not batch.finished and len(frames) != shot.steps:
        screen = Image.fromarray(palette()[engine.screen()])
        view = screen.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)
        caption = f"{scenario.name} M{map}, return {batch.returns[0]:.0f}"
        frames.append(
            np.hstack([np.asarray(view), plan.extend(engine.position(), reward, caption)])
        )
        reward = batch.step(policy(batch.frames))[0]

    rate = TICS_PER_SECOND / scenario.tics_per_action
    options: dict[str, Any] = (
        {"duration": 1000 / rate, "loop": 0} if suffix == ".gif" else {"fps": rate}
    )
    write_picture(shot.out, imageio.imwrite("<bytes>", frames, extension=suffix, **options))
    return batch.returns[0]
