"""The one place where kernels are handed to numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(signatures: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit`. The result releases the GIL, and is cached on disk.

    numba renews its cache only when the decorated function's own file changes. A kernel that
    used code from another file would go on running the old version of it.
    """
    return numba.njit(signatures, nogil=True, cache=True, **options)
