"""What a result depends on, hashed, so that a stale one is known and a current one is kept."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

from crlmaze.config.parts import strategy_class
from crlmaze.config.settings import Evaluation, Job
from crlmaze.files import PACKAGE, checksum, digest
from crlmaze.runs.records import Stamp
from crlmaze.strategies.base import Strategy
from crlmaze.wad.build import Game

PLAYING = (
    "envs/vizdoom/engine",
    "envs/batch",
    "envs/frames",
    "envs/stream",
    "agent/network",
    "agent/fast/trunk",
    "agent/fast/pointwise",
    "agent/fast/layers",
    "agent/fast/direct",
    "agent/fast/programs",
    "agent/fast/tiles",
)
TRAINING = (
    *PLAYING,
    *("agent/a2c", "agent/importance", "agent/learner", "agent/penalty", "runs/loop"),
    "runs/schedule",
)
EVALUATION = (*PLAYING, "agent/policy", "envs/protocol")


@cache
def code_digest(path: Path) -> str:
    """A hash of a Python file that comments, docstrings and layout do not change."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        documentable = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documentable and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    # Node types and plain values read the same in every Python version; ast.dump does not.
    return digest(_plain(tree))


def _plain(node: object) -> object:
    if isinstance(node, ast.AST):
        fields = [_plain(value) for _, value in ast.iter_fields(node) if value not in (None, [])]
        return [type(node).__name__, *fields]
    return [_plain(item) for item in node] if isinstance(node, list) else repr(node)


def _modules(names: tuple[str, ...]) -> list[str]:
    return [code_digest(PACKAGE / f"{name}.py") for name in names]


@cache
def _engine() -> str:
    return version("vizdoom")


def _source_files(strategy: type[Strategy]) -> Iterator[Path]:
    """Those of the class and its parents. A class in an __init__.py brings the files beside it."""
    for cls in strategy.__mro__:
        if issubclass(cls, Strategy):
            file = Path(inspect.getfile(cls))
            yield from sorted(file.parent.glob("*.py")) if file.name == "__init__.py" else [file]


def training_stamp(job: Job, game: Game) -> Stamp:
    strategy = strategy_class(job.kind)
    maps = game.trained_digests
    return Stamp(
        settings=digest(
            maps, _engine(), strategy.__name__, job.training.model_dump(), job.options, job.reduced
        ),
        code=digest(_modules(TRAINING), [code_digest(file) for file in _source_files(strategy)]),
    )


def evaluation_stamp(evaluation: Evaluation, game: Game) -> Stamp:
    return Stamp(
        settings=digest(game.map_digests, _engine(), evaluation.model_dump()),
        code=digest(_modules(EVALUATION)),
    )


def analysis_digest() -> str:
    return digest([checksum(path) for path in sorted((PACKAGE / "analysis").glob("*.py"))])


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("crlmaze", "vizdoom", "torch", "numpy", "numba")}
