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
    """Holds the game's files and the launcher. It goes, with its engines, when its owner does."""

    def __init__(self, game: Game) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="crlmaze-")).resolve()
        process = subprocess.Popen(
            [sys.executable, "-P", janitor.__file__, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.close = weakref.finalize(self, process.communicate, b".")
        self.cfg = game.write(self.path)
        (self.path / "vizdoom").symlink_to(ENGINE_FOLDER / "vizdoom")

    def new_launcher(self) -> tuple[Path, Path]:
        """A launcher for one engine, and the note that it will write."""
        launcher = self.path / uuid.uuid4().hex
        # A link, because temporary folders are often mounted without the right to execute.
        launcher.symlink_to(Path(__file__).with_name("launch.sh"))
        return launcher, launcher.with_suffix(".pid")
