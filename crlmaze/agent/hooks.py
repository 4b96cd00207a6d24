"""Catching a method that its author expects to be called, and that nothing calls."""

import difflib
import inspect
from collections.abc import Collection
from pathlib import Path

from crlmaze.errors import InputError

# Names that read as a hook, whether or not they are near one of ours.
HOOK_PREFIXES = ("before_", "after_", "on_")


def refuse_uncalled(kind: type, hooks: Collection[str], elsewhere: dict[str, str]) -> None:
    """`hooks` are the methods that are called. `elsewhere` gives others' names a base class."""
    sources = {
        method.__code__.co_filename
        for base in kind.__mro__
        for method in vars(base).values()
        if inspect.isfunction(method)
    }
    for name, _ in inspect.getmembers(kind, inspect.isfunction):
        if name in hooks or name.startswith("_"):
            continue
        near = difflib.get_close_matches(name, hooks, n=1, cutoff=0.8)
        if not (name in elsewhere or near or name.startswith(HOOK_PREFIXES)):
            continue
        if any(
            f"self.{name}".encode() in Path(file).read_bytes()
            for file in sources
            if Path(file).is_file()
        ):
            continue
        if name in elsewhere:
            remedy = f"derive from {elsewhere[name]}"
        else:
            remedy = f"did you mean {near[0]}?" if near else f"the hooks are {', '.join(hooks)}"
        raise InputError(f"{kind.__name__}.{name} would never be called; {remedy}")
