"""Sharing GPUs among jobs. A job that finds no room on one trains on its core instead.

Each card has a ledger: a file in which a locked byte stands for some of its memory. The locks end
with their job, however that ends.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from crlmaze.agent.cards import Card
from crlmaze.errors import InputError

UNIT_MB = 100
WAIT_SECONDS = 2


def find_cards() -> list[Card]:
    """The cards that torch can use. One line on each of the others says why not."""
    if not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()):
        return []
    # CUDA itself reads CUDA_VISIBLE_DEVICES. In a process of its own, since asking holds memory on
    # each card for as long as the process lives.
    command = [sys.executable, "-P", "-m", "crlmaze", "job", "cards"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return parse_cards(done.stdout.splitlines()[-1]) if done.returncode == 0 else []


def parse_cards(text: str) -> list[Card]:
    return [Card(*fields) for fields in json.loads(text)]


@contextmanager
def claimed_device(
    cards: Sequence[Card], need_mb: Callable[[Card], int], wait: bool
) -> Iterator[str]:
    """The card with the most room; else the CPU, or with `wait` the first card to have room."""
    if wait and all(need_mb(card) > card.free_mb for card in cards):
        raise InputError("device: no usable GPU has the memory for this run; try device=auto")
    while True:
        with ExitStack() as stack:
            ledgers = {card: stack.enter_context(_ledger(card)) for card in cards}
            # One job at a time, or two could each take half of the last room. Sorted, or two could
            # wait for each other.
            for card in sorted(cards, key=lambda card: card.uuid):
                fcntl.lockf(ledgers[card], fcntl.LOCK_EX, 1, 0)
            free = {card: _take_free_units(ledgers[card], card) for card in cards}
            needs = {card: -(-need_mb(card) // UNIT_MB) for card in cards}
            fitting = [card for card in cards if len(free[card]) >= needs[card]]
            chosen = max(fitting, key=lambda card: len(free[card]), default=None)
            for card, ledger in ledgers.items():
                for unit in [*free[card][needs[card] if card == chosen else 0 :], 0]:
                    fcntl.lockf(ledger, fcntl.LOCK_UN, 1, unit)
            if chosen or not wait:
                yield f"cuda:{chosen.number}" if chosen else "cpu"
                return
        time.sleep(WAIT_SECONDS)


def _ledger(card: Card) -> BinaryIO:
    return Path(tempfile.gettempdir(), f"crlmaze-{os.getuid()}-gpu-{card.uuid}").open("ab")


def _take_free_units(ledger: BinaryIO, card: Card) -> list[int]:
    taken = []
    for unit in range(1, card.free_mb // UNIT_MB + 1):
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, unit)
            taken.append(unit)
    return taken
