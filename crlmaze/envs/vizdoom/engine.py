"""One ViZDoom process.

An episode is decided by its map, its seed and the actions taken. So it can be replayed: after a
checkpoint, after other episodes have borrowed the engine, or in a new process if this one dies.
"""

import ctypes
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
from crlmaze.envs.vizdoom import janitor, shared_memory
from crlmaze.envs.vizdoom.scratch import Scratch
from crlmaze.errors import EngineError, InputError
from crlmaze.wad.build import map_lump
from crlmaze.wad.description import Scenario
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


def _renew_lock() -> None:
    """A child that was forked while another thread held the lock would wait on it for ever."""
    global _starting
    _starting = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


@dataclass
class Episode:
    map: int
    seed: int
    actions: list[int] = field(default_factory=list)
    total_reward: float = 0.0


class Engine:
    # Palette indices, as the engine draws them. Its own conversion to RGB is slower than ours.
    screen_format = "DOOM_256_COLORS8"

    def __init__(self, scratch: Scratch, scenario: Scenario, resolution: str) -> None:
        if Path("_vizdoom.cfg").exists():
            raise InputError("ViZDoom would let ./_vizdoom.cfg change the game: move that file")
        self.episode = Episode(map=1, seed=0)
        # Odd while a call waits for the process. If it stays at one odd value, the watchdog acts.
        self.heartbeat = 0
        self._cfg = scratch.cfg
        self._launcher = scratch.new_launcher()
        self._note = self._launcher.with_suffix(".pid")
        self._scenario = scenario
        self._resolution = getattr(vizdoom.ScreenResolution, f"RES_{resolution.upper()}")
        self._game = vizdoom.DoomGame()
        self.pid: int | None = None
        self._core: int | None = None

    def play(self, episode: Episode) -> None:
        """Go to where `episode` stands."""
        self.episode = replace(episode, actions=list(episode.actions))
        self._with_restarts(self._replay)

    def step(self, action: int) -> float:
        tics = self._tics(len(self.episode.actions))
        reward = self._with_restarts(lambda: self._game.make_action(BUTTONS[action], tics))
        self.episode.actions.append(action)
        # ViZDoom subtracts two running totals, and is out by 65,536 when the total overflows.
        reward = (reward + REWARD_RANGE / 2) % REWARD_RANGE - REWARD_RANGE / 2
        self.episode.total_reward += reward
        return reward

    def screen(self) -> Pixels:
        """Palette indices."""
        state = self._game.get_state()
        assert state is not None
        return state.screen_buffer

    def counter(self, number: int) -> int:
        """The value of one of the scripts' global variables."""
        return int(self._game.get_game_variable(getattr(vizdoom.GameVariable, f"USER{number}")))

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
        # Killed first: ViZDoom's close() would wait for ever on a hung process, holding the GIL.
        self.kill()
        self._game.close()

    def disown(self) -> None:
        """In a forked child: leave the process to the parent."""
        # ViZDoom's destructor would tell the process to quit, and then wait for a thread that the
        # child lacks. A reference that is never released keeps it from running, even at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._game))

    def _tics(self, step: int) -> int:
        """The length of a step, counted from 0. The last may be short."""
        per_action = self._scenario.tics_per_action
        return min(per_action, self._scenario.episode_tics - step * per_action)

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
                cause = self._last_words() or str(error)
                if attempt + 1 < ATTEMPTS:
                    print(f"An engine failed ({error}); restarting it.", file=sys.stderr)
                self.kill()
                self.pid = self._core = None
            finally:
                self.heartbeat += 1
        raise EngineError(f"a ViZDoom engine failed {ATTEMPTS} times in a row: {cause}")

    def _last_words(self) -> str:
        """The end of what the process wrote to its standard error."""
        log = self._launcher.with_suffix(".log")
        return log.read_text(errors="replace").strip()[-1000:] if log.exists() else ""

    def _start(self) -> None:
        shared_memory.require_room()
        game = self._game = vizdoom.DoomGame()
        game.load_config(str(self._cfg))
        # ViZDoom gives no frame once its timeout is reached, so we end episodes ourselves.
        game.set_episode_timeout(0)
        # Left unset, these would be looked for in the working directory.
        game.set_doom_game_path(str(IWAD))
        game.set_doom_config_path(os.devnull)
        game.set_vizdoom_path(str(self._launcher))
        game.set_screen_resolution(self._resolution)
        game.set_screen_format(getattr(vizdoom.ScreenFormat, self.screen_format))
        with _starting:
            game.init()
        self.pid, instance_id = janitor.read_note(self._note)
        shared_memory.reserve_queues(instance_id)
        # Both sides have the files open by now. Unlinked, they vanish however the two end.
        janitor.unlink_shared_memory(instance_id)

    def _replay(self) -> None:
        game, actions = self._game, self.episode.actions
        # Setting the map that is already set would load it twice for one episode.
        if game.get_doom_map().upper() != (lump := map_lump(self.episode.map)):
            game.set_doom_map(lump)
        game.set_seed(self.episode.seed)
        game.new_episode()
        for step, action in enumerate(actions):
            game.set_action(BUTTONS[action])
            game.advance_action(self._tics(step), update_state=step == len(actions) - 1)
            # Or the watchdog would take a long replay for a hang.
            self.heartbeat += 2
