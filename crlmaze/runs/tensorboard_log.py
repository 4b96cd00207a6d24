"""The training log, written for TensorBoard as it grows."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from crlmaze.runs.loop import Update
from crlmaze.runs.records import EVENTS

SCALARS = ("map", "reward", "episode_return", "loss", "penalty")


class TensorBoardLog:
    """Starts over with the updates so far, so that a resumed run shows each update once."""

    def __init__(self, folder: Path, so_far: list[Update]) -> None:
        for earlier in folder.glob(EVENTS.format("*")):
            earlier.unlink()
        self._file = (folder / EVENTS.format(int(time.time()))).open("wb", buffering=0)
        self._writer = RecordWriter(self._file)
        self._add(Event(file_version="brain.Event:2"))
        for update in so_far:
            self.write(update)

    def write(self, update: Update) -> None:
        scalars = {name: getattr(update, name) for name in SCALARS} | update.scalars
        values = [Summary.Value(tag=k, simple_value=v) for k, v in scalars.items() if v is not None]
        self._add(Event(step=update.update, summary=Summary(value=values)))

    def close(self) -> None:
        self._file.close()

    def _add(self, event: Event) -> None:
        event.wall_time = time.time()
        self._writer.write(event.SerializeToString())
