"""The private folder that a group of engines runs in."""

import subprocess
import sys
import tempfile
import uuid
import weakref
from pathlib import Path

from crlmaze.envs.vizdoom import janitor
from crlmaze.wad.build import Game
from crlmaze.wad.iwad import ENGINE_FOLDER


class Scratch:
    """Holds the game's files. A janitor process removes it and its engines when we close or die."""

    def __init__(self, game: Game) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="crlmaze-")).resolve()
        self._janitor = subprocess.Popen(
            [sys.executable, "-P", janitor.__file__, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.close = weakref.finalize(self, self._janitor.communicate, b".")
        self.cfg = game.write(self.path)
        (self.path / "vizdoom").symlink_to(ENGINE_FOLDER / "vizdoom")

    def disown(self) -> None:
        """In a forked child: leave the folder to the parent."""
        self.close.detach()
        # While any copy of this pipe is open, the janitor cannot tell that the parent has died.
        assert self._janitor.stdin
        self._janitor.stdin.close()
        # Python would otherwise warn at exit that a subprocess is still running.
        self._janitor.poll()

    def new_launcher(self) -> Path:
        """A launcher for one engine. It writes a .pid and a .log file beside itself."""
        launcher = self.path / uuid.uuid4().hex
        # A copy would not run where temporary folders are mounted noexec.
        launcher.symlink_to(Path(__file__).with_name("launch.sh"))
        return launcher
