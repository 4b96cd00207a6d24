"""The classes that a configuration names: strategies, learners, networks and optimisers.

A name is a built-in one, or FILE.py:CLASS. Modules are loaded on request, as plug-ins are.
"""

import importlib.util
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from crlmaze.errors import InputError
from crlmaze.files import digest
from crlmaze.inputs import unknown


@dataclass(frozen=True, eq=False)
class Part:
    what: str
    # These are all written as module:class.
    base: str
    built_in: dict[str, str]

    @cache  # noqa: B019 (the four parts live as long as the process)
    def load(self, name: str) -> Any:
        if name in self.built_in:
            return resolve_name(self.built_in[name])
        file, _, class_name = name.rpartition(":")
        if not file.endswith(".py"):
            raise InputError(f"{unknown(self.what, name, self.built_in)}, or FILE.py:CLASS")
        base = resolve_name(self.base)
        found = {
            key: value
            for key, value in vars(_run_file(file)).items()
            if isinstance(value, type) and issubclass(value, base)
        }
        if class_name not in found:
            raise InputError(f"{file}: {unknown(f'{self.what} class', class_name, found)}")
        return found[class_name]

    def require_configured(self, name: str) -> None:
        """For a name read from a stored run, which must not be able to name code to execute."""
        if name not in self.built_in and _module_name(name.rpartition(":")[0]) not in sys.modules:
            raise InputError(f"this run needs the class {name}; pass the --config that names it")


def _in_package(package: str, **classes: str) -> dict[str, str]:
    return {name: f"{package}.{name}:{class_name}" for name, class_name in classes.items()}


STRATEGIES = Part(
    "strategy",
    "crlmaze.strategies.base:Strategy",
    _in_package(
        "crlmaze.strategies",
        naive="Naive",
        sup="Sup",
        static="Static",
        unsup="Unsup",
        multienv="Multienv",
        online_ewc="OnlineEWC",
        l2="L2",
        mas="MAS",
        replay="Replay",
        sup_same_start="SupSameStart",
        bank="Bank",
        si="SynapticIntelligence",
        agem="AGEM",
        packnet="PackNet",
        redo="ReDo",
        scratch="Scratch",
    ),
)
LEARNERS = Part(
    "learner", "crlmaze.agent.learner:Learner", _in_package("crlmaze.agent", a2c="A2C", ppo="PPO")
)
NETWORKS = Part(
    "network",
    "torch.nn:Module",
    {"paper": "crlmaze.agent.network:Network", "impala": "crlmaze.agent.impala:Impala"},
)
OPTIMISERS = Part(
    "optimiser",
    "torch.optim:Optimizer",
    {name.lower(): f"torch.optim:{name}" for name in ("Adam", "AdamW", "RMSprop", "SGD")},
)


def _module_name(file: str) -> str:
    return f"crlmaze_user_{digest(str(Path(file).expanduser().resolve()))}"


def _run_file(file: str) -> ModuleType:
    path, name = Path(file).expanduser(), _module_name(file)
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path}: no such file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From the text, because cached bytecode can outlive an edit made within the same second.
        exec(compile(path.read_bytes(), spec.origin or file, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == spec.origin]
        line = f"line {frames[-1].lineno}: " if frames else ""
        raise InputError(f"{path}: {line}{type(error).__name__}: {error}") from None
    return module
