"""Engines that play side by side. Episodes are of one length, so they all end together."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from crlmaze.envs.cores import Workers, held_core
from crlmaze.envs.frames import FRAME_SHAPE, Pixels, reduce_screen
from crlmaze.envs.vizdoom.engine import BUTTONS, Engine, Episode
from crlmaze.envs.vizdoom.scratch import Scratch
from crlmaze.envs.vizdoom.watchdog import watch
from crlmaze.errors import EngineError, InputError
from crlmaze.wad.build import Game
from crlmaze.wad.rules import pickup_numbers

ACTIONS = frozenset(range(len(BUTTONS)))

Result = TypeVar("Result")


class Purpose(IntEnum):
    """What random numbers are drawn for. Each purpose gets its own, so none disturbs another."""

    TEST = 0
    TRAINING = 1
    EXPLORATION = 2
    IMPORTANCE = 3
    REFRESH = 4
    STRATEGY = 5


def episode_seeds(count: int, seed: int, purpose: Purpose, *position: int) -> list[int]:
    """Test episodes have even seeds and all others odd ones, so training never meets them."""
    words = np.random.SeedSequence(seed, spawn_key=(purpose, *position)).generate_state(count)
    return [word & ~1 if purpose is Purpose.TEST else word | 1 for word in words.tolist()]


class Batch:
    """`size` engines, which start when they first play. In a forked child, a batch is closed."""

    def __init__(self, game: Game, size: int, resolution: str = "320x240", threads: int = 1):
        self.scenario = game.scenario
        self.size = size
        self.workers = Workers(threads)
        self.frames: Pixels = np.zeros((0, *FRAME_SHAPE), np.uint8)
        self._scratch, stop = Scratch(game), threading.Event()
        self.engines = [Engine(self._scratch, self.scenario, resolution) for _ in range(size)]
        threading.Thread(target=watch, args=(self.engines, stop), daemon=True).start()
        self.close = weakref.finalize(self, _close, self.engines, self._scratch, stop)
        _batches.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def episodes(self) -> list[Episode]:
        return [engine.episode for engine in self.engines[: len(self.frames)]]

    @property
    def closed(self) -> bool:
        return not self.close.alive

    @property
    def starting(self) -> bool:
        """Whether the episodes are at their first step."""
        return not self.engines[0].episode.actions

    @property
    def finished(self) -> bool:
        return len(self.engines[0].episode.actions) >= self.scenario.episode_steps

    @property
    def returns(self) -> list[float]:
        return [episode.total_reward for episode in self.episodes]

    @property
    def pickups(self) -> list[dict[str, int]]:
        """For each episode, how many objects of each of its map's kinds have been picked up."""
        return [
            {
                name: engine.counter(number)
                for name, number in pickup_numbers(self.scenario.maps[episode.map - 1]).items()
            }
            for engine, episode in zip(self.engines, self.episodes, strict=False)
        ]

    def play(self, episodes: Sequence[Episode]) -> None:
        """Start or resume one episode per engine. Engines left over stay idle."""
        self.frames = np.zeros((len(episodes), *FRAME_SHAPE), np.uint8)
        self._advance(lambda index: self.engines[index].play(episodes[index]))

    def start(self, map: int, seeds: Iterable[int]) -> None:
        self.play([Episode(map, seed) for seed in seeds])

    def step(self, actions: Sequence[int]) -> NDArray[np.float32]:
        """Act, and return the rewards."""
        if self.finished:
            raise InputError("these episodes are over: start new ones before stepping")
        chosen = np.asarray(actions).ravel().tolist()
        if len(chosen) != len(self.frames) or not ACTIONS.issuperset(chosen):
            raise InputError(
                f"expected {len(self.frames)} of the actions 0 (left), 1 (right) and 2 (forward), "
                f"got {actions!r:.80}"
            )
        rewards = self._advance(lambda index: self.engines[index].step(int(chosen[index])))
        return np.array(rewards, np.float32)

    def _advance(self, call: Callable[[int], Result]) -> list[Result]:
        if self.closed:
            raise EngineError("these engines are closed, or belong to the parent of this process")
        # Writing into the old array would change the frames that callers have kept.
        frames = np.empty_like(self.frames)
        count, threads = len(frames), self.workers.threads

        def advance(share: int) -> list[Result]:
            results = []
            with held_core() as core:
                for index in range(count * share // threads, count * (share + 1) // threads):
                    engine = self.engines[index]
                    engine.move_to(core)
                    results.append(call(index))
                    reduce_screen(engine.screen(), frames[index])
            return results

        results = [
            result for share in self.workers.map(advance, range(threads)) for result in share
        ]
        self.frames = frames
        return results

    def _disown(self) -> None:
        if self.close.detach():
            self._scratch.disown()
            for engine in self.engines:
                engine.disown()


def _close(engines: list[Engine], scratch: Scratch, stop: threading.Event) -> None:
    stop.set()
    for engine in engines:
        engine.close()
    scratch.close()


def _disown_batches() -> None:
    """Or a forked child would close its parent's engines when it ends."""
    for batch in _batches:
        batch._disown()


_batches: weakref.WeakSet[Batch] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_batches)
