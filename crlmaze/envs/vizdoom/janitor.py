"""Removes what a scratch folder's engines leave behind, however their owner ends.

Engines outlive their parent, and nothing in a process can react to SIGKILL. So this file runs as
a process of its own, and sweeps once its standard input is written to or closed.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def unlink_shared_memory(instance_id: str) -> None:
    for prefix in ("ViZDoomMQCtr", "ViZDoomMQDoom", "ViZDoomSM"):
        Path("/dev/shm", prefix + instance_id).unlink(missing_ok=True)


def read_note(note: Path) -> tuple[int, str]:
    """The process id and instance id that launch.sh wrote down."""
    pid, instance_id = note.read_text().split()
    return int(pid), instance_id


def remove_engine(note: Path) -> None:
    with suppress(OSError, ValueError):
        pid, instance_id = read_note(note)
        with suppress(psutil.Error):
            # If the engine has ended, its process id may now belong to some other program.
            if instance_id in (process := psutil.Process(pid)).cmdline():
                process.kill()
        unlink_shared_memory(instance_id)


def sweep(scratch: Path) -> None:
    for note in scratch.glob("*.pid"):
        remove_engine(note)


if __name__ == "__main__":
    # Schedulers send SIGTERM to all of a job's processes, which would end us before the sweep.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    folder = Path(sys.argv[1])
    orderly = os.read(0, 1)
    sweep(folder)
    if not orderly:
        # The owner died, perhaps while starting an engine that has not yet written its note.
        time.sleep(0.2)
        sweep(folder)
    shutil.rmtree(folder, ignore_errors=True)
