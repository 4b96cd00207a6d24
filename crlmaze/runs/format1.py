"""Recognising and resuming what was stored in format 1.

That format stamped a run with hashes of the package's code and of ViZDoom's version. This module
works out the stamps that it would have given, from the values frozen in format1.json.
"""

import ast
import inspect
import json
import re
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from crlmaze.config.parts import STRATEGIES
from crlmaze.config.settings import Evaluation, Job, Protocol
from crlmaze.files import PACKAGE, digest
from crlmaze.runs.code import syntax_tree
from crlmaze.strategies.base import Strategy
from crlmaze.wad.build import Game

# Stands for the hash of code that is ours, unedited and at its first revision.
RELEASED_CODE = "released"
# The default of that format's releases.
REFRESH_STEPS = 60
# In those releases these missed the trunk, as did a loss on the weights.
AUTOGRAD_NAMES = re.compile(
    r"requires_grad_?|grad|autograd|backward|register_\w*(hook|parametrization)"
)
WEIGHT_NAMES = {"weights", "weight", "parameters", "named_parameters"}


class Aliases(BaseModel, frozen=True):
    """A stamp of format 1 names this result if its two halves are among these."""

    settings: list[str]
    code: list[str]

    def meet(self, other: "Aliases") -> bool:
        return bool({*self.settings} & {*other.settings} and {*self.code} & {*other.code})


@cache
def facts() -> dict[str, Any]:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


def aliases_of_stamp(settings: str, code: str) -> Aliases:
    """Releases whose code differed only in its rounding count as one."""
    return Aliases(settings=[settings], code=[RELEASED_CODE if code in facts()["ours"] else code])


def training_aliases(job: Job, game: Game) -> Aliases | None:
    # The keys that have defaults came later, and any other value of theirs is new too.
    training, kind = job.training.model_dump(exclude_defaults=True), STRATEGIES.load(job.kind)
    options = job.options
    if job.kind in STRATEGIES.built_in:
        options = kind.Settings.model_validate(options).model_dump(
            mode="json", exclude_defaults=True
        )
        name, code = facts()["classes"].get(job.kind), [RELEASED_CODE]
    else:
        files = _files_of(kind)
        if any(trained_otherwise(syntax_tree(f)) for f in files if not f.is_relative_to(PACKAGE)):
            return None
        name, code = kind.__name__, _code_of(files)
    settings = [
        digest(game.trained_digests, engine, name, training, options, job.reduced)
        for engine in facts()["engines"]
    ]
    return Aliases(settings=settings, code=code) if name else None


def evaluation_aliases(game: Game, used: Protocol, given: Evaluation, no_refresh: bool) -> Aliases:
    """A refresh that a strategy does not take was stamped all the same."""
    unused = [REFRESH_STEPS, game.scenario.episode_steps, given.refresh_steps] if no_refresh else []
    settings = [
        digest(game.map_digests, engine, {"episodes": used.episodes, "refresh_steps": steps})
        for engine, steps in product(
            facts()["engines"], dict.fromkeys([used.refresh_steps, *unused])
        )
    ]
    return Aliases(settings=settings, code=[RELEASED_CODE])


def checkpoint_keys(aliases: Aliases | None, seed: int) -> dict[str, str]:
    """The keys that a checkpoint of this run may carry, each with its kind of device."""
    if aliases is None:
        return {}
    codes = facts()["ours"] if aliases.code == [RELEASED_CODE] else aliases.code
    return {
        digest({"settings": settings, "code": code}, seed, device): device
        for settings, code, device in product(aliases.settings, codes, ("cpu", "cuda"))
    }


def migrate_checkpoint(saved: dict[str, Any]) -> dict[str, Any]:
    """Its log had no scalars, and Adam's moments were two long vectors."""
    saved["journal"]["log"] = [(*line, {}) for line in saved["journal"]["log"]]
    if "trainer" in saved:
        learner = saved["trainer"]["learner"]
        shapes = [t.shape for k, t in learner["network"].items() if k.endswith(("weight", "bias"))]
        first, second = (v.split([s.numel() for s in shapes]) for v in learner.pop("moments"))
        moments = {
            index: {
                "step": first[index].new_tensor(learner["updates"]),
                "exp_avg": first[index].view(shape).clone(),
                "exp_avg_sq": second[index].view(shape).clone(),
            }
            for index, shape in enumerate(shapes)
        }
        learner |= {"optimiser": {"state": moments}, "frozen": [], "evaluating": [], "state": {}}
    return saved


def trained_otherwise(strategy: ast.AST) -> bool:
    """Whether a user's file may use torch in a way that those releases silently got wrong.

    When in doubt it says yes, since old and new seeds of such a strategy must not be pooled.
    """
    functions = [node for node in ast.walk(strategy) if isinstance(node, ast.FunctionDef)]
    others = [function for function in functions if function.name != "extra_loss"]
    names = _attributes(strategy)
    return (
        any(map(AUTOGRAD_NAMES.fullmatch, names))
        or (others != functions and bool(names & WEIGHT_NAMES))
        # After the optimiser's step, `learner.forward` used the trunk from before it.
        or any("forward" in _attributes(function) for function in others)
    )


def _attributes(tree: ast.AST) -> set[str]:
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def _files_of(kind: type[Strategy]) -> list[Path]:
    files = []
    for base in (base for base in kind.__mro__ if issubclass(base, Strategy)):
        file = Path(inspect.getfile(base)).resolve()
        files += sorted(file.parent.glob("[!.]*.py")) if file.name == "__init__.py" else [file]
    return files


def _code_of(files: list[Path]) -> list[str]:
    """One hash for each way in which the Pythons that ran those releases parse an import."""
    return [
        digest(
            python["training"],
            [
                python["strategies"].get(file.relative_to(PACKAGE).as_posix())
                if file.is_relative_to(PACKAGE)
                else digest(_plain(syntax_tree(file), python["skipped_field"]))
                for file in files
            ],
        )
        for python in facts()["pythons"]
    ]


def _plain(node: object, skipped: str | None) -> object:
    if isinstance(node, ast.AST):
        values = [v for name, v in ast.iter_fields(node) if name != skipped and v not in (None, [])]
        return [type(node).__name__, *(_plain(value, skipped) for value in values)]
    return [_plain(item, skipped) for item in node] if isinstance(node, list) else repr(node)
