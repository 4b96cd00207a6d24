"""ViZDoom waits for its process with no timeout. This thread sets one."""

import os
import sys
import threading
from collections.abc import Sequence

from crlmaze.envs.vizdoom.engine import Engine

PATIENCE_SECONDS = 30


def watch(engines: Sequence[Engine], stop: threading.Event) -> None:
    # Polls are counted. By the clock, a job that was suspended would wake and kill its engines.
    last_beat, stalled = [0] * len(engines), [0] * len(engines)
    while not stop.wait(1):
        for index, engine in enumerate(engines):
            beat = engine.heartbeat
            stalled[index] = stalled[index] + 1 if beat % 2 and beat == last_beat[index] else 0
            last_beat[index] = beat
            if stalled[index] == PATIENCE_SECONDS:
                # The waiting call then fails, and the engine restarts.
                engine.kill()
            elif stalled[index] > PATIENCE_SECONDS + 5:
                # The process died holding a lock that the call needs; nothing can interrupt that.
                message = "error: a ViZDoom engine hangs; run again to resume from the checkpoint"
                print(message, file=sys.stderr, flush=True)
                os._exit(1)
