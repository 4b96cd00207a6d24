"""The work that is timed. Each load is an endless generator of the steps that it has just taken."""

from collections.abc import Callable, Generator
from functools import partial
from importlib.util import find_spec
from itertools import count

import gymnasium
import numpy as np
import torch

from crlmaze.agent.building import build_network
from crlmaze.agent.hardware import Hardware, choose_hardware
from crlmaze.agent.policy import GreedyPolicy
from crlmaze.config.settings import Job
from crlmaze.envs.batch import Batch, Purpose
from crlmaze.envs.stream import EpisodeStream
from crlmaze.envs.vizdoom.engine import Episode
from crlmaze.runs.loop import Trainer
from crlmaze.wad.build import Game

Load = Generator[int]

CONSOLIDATIONS = 15


def _actions(*shape: int) -> list:
    """Mostly forward, as agents play."""
    return np.random.default_rng(0).choice(3, shape, p=[0.2, 0.2, 0.6]).tolist()


def bare_engine(job: Job, game: Game, _hardware: Hardware) -> Load:
    """ViZDoom as the cfg sets it up: RGB frames, fetched and not looked at."""
    size = job.training.instances
    actions = _actions(game.scenario.episode_steps, size)
    with Batch(game, size, job.training.resolution) as batch:
        for engine in batch.engines:
            engine.screen_format = "RGB24"
        for episode in count():
            for index, engine in enumerate(batch.engines):
                engine.play(Episode(1, episode * size + index))
            for row in actions:
                for engine, action in zip(batch.engines, row, strict=True):
                    engine.step(action)
                    engine.screen()
                yield size


def training(job: Job, game: Game, hardware: Hardware, consolidations: int = 0) -> Load:
    settings = job.training.model_copy(update={"updates": 10**9})
    endless = job.model_copy(update={"training": settings, "overrides_updates": True})
    with Batch(game, settings.instances, settings.resolution) as batch:
        trainer = Trainer(endless, 0, batch, hardware)
        weights = trainer.learner.weights
        for _ in range(consolidations):
            trainer.learner.consolidate(weights, 1e-3 * torch.rand_like(weights))
        for _ in trainer.run():
            yield settings.instances * settings.rollout_steps


def evaluation(job: Job, game: Game, hardware: Hardware) -> Load:
    settings = job.training
    policy = GreedyPolicy(build_network(settings, 0).state_dict(), settings, hardware)
    actions = _actions(game.scenario.episode_steps, settings.instances)
    with Batch(game, settings.instances, settings.resolution) as batch:
        games = EpisodeStream(batch, [1], 0, Purpose.REFRESH).start()
        while True:
            for row in actions:
                # An untrained network would stare at a wall, so its choice is not taken.
                policy(games.frames)
                games.step(row)
                yield batch.size


def single_environment(job: Job, game: Game, _hardware: Hardware, source: str) -> Load:
    actions = _actions(game.scenario.episode_steps)
    with gymnasium.make("CRLMaze-v0", scenario=source, resolution=job.training.resolution) as env:
        while True:
            env.reset()
            for action in actions:
                env.step(action)
                yield 1


def vector_environment(job: Job, game: Game, _hardware: Hardware, source: str) -> Load:
    size = job.training.instances
    actions = _actions(game.scenario.episode_steps, size)
    envs = gymnasium.make_vec(
        "CRLMaze-v0", size, scenario=source, resolution=job.training.resolution
    )
    try:
        while True:
            envs.reset()
            for row in actions:
                envs.step(np.array(row))
                yield size
    finally:
        envs.close()


def peer(job: Job, _game: Game, hardware: Hardware, source: str, precision: str) -> Load:
    from crlmaze.bench.peer import peer_updates

    return peer_updates(job, source, choose_hardware(str(hardware.device), precision))


def loads(source: str, hardware: Hardware) -> dict[str, Callable[[Job, Game, Hardware], Load]]:
    """`source` is the scenario's file."""
    found: dict[str, Callable[[Job, Game, Hardware], Load]] = {
        "engine": bare_engine,
        "training": training,
        "training_consolidated": partial(training, consolidations=CONSOLIDATIONS),
        "evaluation": evaluation,
        "gymnasium": partial(single_environment, source=source),
        "gymnasium_vector": partial(vector_environment, source=source),
    }
    if find_spec("stable_baselines3"):
        found["peer"] = partial(peer, source=source, precision="fp32")
        if hardware.precision == "bf16":
            found["peer_bf16"] = partial(peer, source=source, precision="bf16")
    return found
