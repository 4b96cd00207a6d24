"""Finding a strategy's class: built in, or in a user's file."""

import importlib
import importlib.util
import sys
import traceback
from functools import cache
from pathlib import Path

from crlmaze.config.settings import Training
from crlmaze.errors import InputError
from crlmaze.files import digest
from crlmaze.inputs import unknown
from crlmaze.strategies.base import Strategy

BUILT_IN = {
    "naive": "Naive",
    "sup": "Sup",
    "static": "Static",
    "unsup": "Unsup",
    "multienv": "Multienv",
    "online_ewc": "OnlineEWC",
    "l2": "L2",
    "mas": "MAS",
    "replay": "Replay",
    "sup_same_start": "SupSameStart",
    "bank": "Bank",
}


def _module_name(file: str) -> str:
    return f"crlmaze_strategy_{digest(file)}"


def configured_class(kind: str) -> type[Strategy]:
    """For a `kind` read from a run, which must not be able to name code to execute."""
    if kind not in BUILT_IN and _module_name(kind.rpartition(":")[0]) not in sys.modules:
        raise InputError(f"this run needs the class {kind}; pass the --config that names it")
    return strategy_class(kind)


@cache
def strategy_class(kind: str) -> type[Strategy]:
    if kind in BUILT_IN:
        return getattr(importlib.import_module(f"crlmaze.strategies.{kind}"), BUILT_IN[kind])
    file, _, name = kind.rpartition(":")
    path = Path(file).expanduser()
    module_name = _module_name(file)
    spec = importlib.util.spec_from_file_location(module_name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{kind!r} is not of the form FILE.py:CLASS")
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == spec.origin]
        line = f"line {frames[-1].lineno}: " if frames else ""
        raise InputError(f"{path}: {line}{type(error).__name__}: {error}") from None
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy)
    }
    if name not in found:
        raise InputError(f"{path}: {unknown('strategy class', name, found)}")
    if clash := found[name].Settings.model_fields.keys() & Training.model_fields.keys():
        raise InputError(f"{path}: {min(clash)!r} is a training setting; name yours differently")
    return found[name]
