"""One ViZDoom process.

An episode is decided by its map, its seed and the actions taken. So it can be replayed: after a
checkpoint, after other episodes have borrowed the engine, or in a new process if this one dies.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import vizdoom

from crlmaze.envs.frames import Pixels
from crlmaze.envs.vizdoom import janitor
from crlmaze.envs.vizdoom.scratch import Scratch
from crlmaze.errors import EngineError, InputError
from crlmaze.wad.build import map_lump
from crlmaze.wad.iwad import IWAD

BUTTONS = ([1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0])
ATTEMPTS = 3
REWARD_RANGE = 2**16
FAILURES = (
    vizdoom.ViZDoomUnexpectedExitException,
    vizdoom.ViZDoomErrorException,
    vizdoom.ViZDoomIsNotRunningException,
    vizdoom.MessageQueueException,
    vizdoom.SharedMemoryException,
)

Result = TypeVar("Result")

# ViZDoom forks to start an engine, and two threads that fork at once can deadlock.
_starting = threading.Lock()


@dataclass
class Episode:
    map: int
    seed: int
    actions: list[int] = field(default_factory=list)
    total_reward: float = 0.0


class Engine:
    # The engine draws in palette indices, and is slow at turning them into RGB.
    screen_format = "DOOM_256_COLORS8"

    def __init__(self, scratch: Scratch, tics_per_action: int, resolution: str) -> None:
        if Path("_vizdoom.cfg").exists():
            raise InputError("ViZDoom would let ./_vizdoom.cfg change the game: move that file")
        self.episode = Episode(map=1, seed=0)
        # Odd while a call is waiting for the process; the watchdog reads it.
        self.heartbeat = 0
        self._cfg = scratch.cfg
        self._launcher, self._note = scratch.new_launcher()
        self._tics = tics_per_action
        self._resolution = getattr(vizdoom.ScreenResolution, f"RES_{resolution.upper()}")
        self._game = vizdoom.DoomGame()
        self.pid: int | None = None
        self._core: int | None = None

    def play(self, episode: Episode) -> None:
        """Go to where `episode` stands."""
        self.episode = replace(episode, actions=list(episode.actions))
        self._with_restarts(self._replay)

    def step(self, action: int) -> float:
        reward = self._with_restarts(lambda: self._game.make_action(BUTTONS[action], self._tics))
        self.episode.actions.append(action)
        # The WAD's running total wraps round, as it may when a scenario's rewards are large.
        reward = (reward + REWARD_RANGE / 2) % REWARD_RANGE - REWARD_RANGE / 2
        self.episode.total_reward += reward
        return reward

    def screen(self) -> Pixels | None:
        """Palette indices, or None once the episode is over."""
        state = self._game.get_state()
        return None if state is None else state.screen_buffer

    def position(self) -> tuple[float, float]:
        variable, read = vizdoom.GameVariable, self._game.get_game_variable
        return read(variable.POSITION_X), read(variable.POSITION_Y)

    def move_to(self, core: int | None) -> None:
        if core is not None and core != self._core and self.pid:
            with suppress(ProcessLookupError):
                os.sched_setaffinity(self.pid, {core})
            self._core = core

    def kill(self) -> None:
        janitor.remove_engine(self._note)

    def close(self) -> None:
        # ViZDoom would wait for a hung process without releasing the GIL to the watchdog.
        self.kill()
        self._game.close()

    def _with_restarts(self, call: Callable[[], Result]) -> Result:
        for attempt in range(ATTEMPTS):
            self.heartbeat += 1
            try:
                if self.pid is None:
                    self._start()
                    if attempt:
                        self._replay()
                return call()
            except FAILURES as error:
                print(f"An engine failed ({error}); restarting it.", file=sys.stderr)
                self.kill()
                self.pid = self._core = None
            finally:
                self.heartbeat += 1
        raise EngineError(f"a ViZDoom engine failed {ATTEMPTS} times in a row")

    def _start(self) -> None:
        game = self._game = vizdoom.DoomGame()
        game.load_config(str(self._cfg))
        # Left unset, these would be looked for in the working directory.
        game.set_doom_game_path(str(IWAD))
        game.set_doom_config_path(os.devnull)
        game.set_vizdoom_path(str(self._launcher))
        game.set_screen_resolution(self._resolution)
        game.set_screen_format(getattr(vizdoom.ScreenFormat, self.screen_format))
        with _starting:
            game.init()
        self.pid, instance_id = janitor.read_note(self._note)
        # Both sides have these mapped by now. With no name, they cannot be left behind.
        janitor.unlink_shared_memory(instance_id)

    def _replay(self) -> None:
        game, actions = self._game, self.episode.actions
        # Setting the map loads it, even if it is the present one.
        if game.get_doom_map().upper() != (lump := map_lump(self.episode.map)):
            game.set_doom_map(lump)
        game.set_seed(self.episode.seed)
        game.new_episode()
        for number, action in enumerate(actions, 1):
            game.set_action(BUTTONS[action])
            game.advance_action(self._tics, update_state=number == len(actions))
            self.heartbeat += 2
