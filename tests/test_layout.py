"""Imports point the way that the data flows, and never back."""

import ast
import json

from crlmaze.files import PACKAGE, RELEASED
from crlmaze.runs import identity

ORDER = [
    *("errors", "files", "inputs", "wad", "config", "envs", "agent", "strategies", "runs"),
    *("scoring", "grid", "analysis", "bench", "cli", "__init__", "__main__"),
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    backwards = []
    for path in PACKAGE.rglob("*.py"):
        rank = ORDER.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        ours = (name.split(".") for name in imported(path) if name.startswith("crlmaze."))
        backwards += [(path, name) for name in ours if ORDER.index(name[1]) > rank]
    assert not backwards


def test_the_package_is_as_it_was_released():
    assert identity.release() == json.loads(RELEASED.read_text()), (
        "The package or config.yaml has been edited. If that is an experiment of yours, this test "
        "is meant to fail: your edits give your runs an identity of their own. Maintainers: see "
        "docs/developing.md before `make seal`."
    )
    assert identity.REVISIONS.keys() <= identity.release()["code"].keys()
