"""Compiling with numba, also where nothing can be written."""

from collections.abc import Callable
from typing import Any

import numba


def jit(*signature: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` that releases the GIL, and keeps the machine code on disk where it can.

    numba renews its cache only when the decorated function's own file changes. A kernel that
    used code from another file would go on running the old version of it.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        return numba.njit(*signature, nogil=True, cache=_can_cache(function), **options)(function)

    return decorate


def _can_cache(function: Callable[..., Any]) -> bool:
    # With a read-only install and home, as in Apptainer, numba refuses `cache=True` outright.
    # Given no signature, this call looks for a writable folder and compiles nothing.
    try:
        numba.njit(cache=True)(function)
    except RuntimeError:
        return False
    return True
