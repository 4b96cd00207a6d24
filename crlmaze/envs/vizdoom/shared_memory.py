"""Room in /dev/shm, through which ViZDoom talks to its engines. Does not load the engine.

A process that writes to a full /dev/shm is killed with "Bus error", so room is checked first.
"""

import os
import shutil
import sys
from pathlib import Path

from crlmaze.errors import EngineError

FOLDER = Path("/dev/shm")
# A 320x240 screen of palette indices, the game's state and two message queues.
ENGINE_BYTES = 240_000
# Left free for the engines that other processes are starting at the same moment.
SPARE_BYTES = 4_000_000


def room_for_engines() -> int:
    """How many more engines can start. Those that already run have taken their full share."""
    # macOS has no such folder, and one that is mounted with no limit reports a size of 0.
    if not FOLDER.is_dir() or not (usage := shutil.disk_usage(FOLDER)).total:
        return sys.maxsize
    return max(0, usage.free - SPARE_BYTES) // ENGINE_BYTES


def require_room() -> None:
    if not room_for_engines():
        usage = shutil.disk_usage(FOLDER)
        raise EngineError(
            f"{FOLDER} has no room for another ViZDoom engine: {usage.free / 1e6:.1f} of its "
            f"{usage.total / 1e6:.0f} MB are free, each engine takes {ENGINE_BYTES / 1e6} MB, and "
            f"{SPARE_BYTES / 1e6:.0f} MB are kept spare. Run fewer jobs at once, or enlarge it, "
            "as with `docker run --shm-size=1g`"
        )


def reserve_queues(instance_id: str) -> None:
    """Take a new engine's full share now.

    Its queues would otherwise grow during its first steps, when the room may have been given away.
    """
    for queue in FOLDER.glob(f"ViZDoomMQ*{instance_id}"):
        with queue.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, queue.stat().st_size)
