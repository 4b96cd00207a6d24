"""Spreading work over threads, and keeping each engine on the core of the thread that drives it."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# PyDLL keeps the GIL during a call. Handing it over would cost more than these calls do.
_libc = ctypes.PyDLL(None)
# The cores that this process's threads are holding.
_held: list[int] = []


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def held_core() -> Iterator[int | None]:
    """Keep this thread on its present core, and give that core's number.

    An engine and its caller wake each other eight times a step, which takes twice as long if they
    are on different cores. The core is let go afterwards, or runs could pile up on one core.
    """
    if sys.platform != "linux":
        yield None
        return
    allowed = os.sched_getaffinity(0)
    if _libc.sched_getcpu() in _held and (free := allowed.difference(_held)):
        os.sched_setaffinity(0, free)
    core = _libc.sched_getcpu()
    _held.append(core)
    try:
        os.sched_setaffinity(0, {core})
        yield core
    finally:
        _held.remove(core)
        os.sched_setaffinity(0, allowed)


def keep_freed_memory() -> None:
    """Make glibc keep freed memory, or each update would pay page faults to get it back."""
    if hasattr(_libc, "gnu_get_libc_version"):
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            _libc.mallopt(option, value)


class Workers:
    """A map over a fixed number of threads, the calling one among them."""

    def __init__(self, threads: int = 1, prepare: Callable[[], object] | None = None) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(max(1, threads - 1), initializer=prepare)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in order. Each thread takes one unbroken stretch of the items."""
        ends = [len(items) * share // self.threads for share in range(self.threads + 1)]

        def work(share: int) -> list[Result]:
            return [function(item) for item in items[ends[share] : ends[share + 1]]]

        others = [self._pool.submit(work, share) for share in range(1, self.threads)]
        try:
            own = work(0)
        finally:
            wait(others)
        return own + [result for other in others for result in other.result()]
