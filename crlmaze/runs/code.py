"""Hashes of Python code, and the files that a piece of it depends on."""

import ast
import re
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from crlmaze.files import PACKAGE, digest

LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def _once_for_ours[Result](read: Callable[[Path], Result]) -> Callable[[Path], Result]:
    """The package's files stay as this process has loaded them. A user's are read anew."""
    remembered = cache(read)
    return lambda path: (remembered if is_ours(path) else read)(path)


@cache
def is_ours(path: Path) -> bool:
    return path.is_relative_to(PACKAGE)


def _statements(tree: ast.Module) -> list[ast.AST]:
    """Several times as quick as `ast.walk`, which also visits every expression."""
    found: list[ast.AST] = [tree]
    for node in found:
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            found += getattr(node, block, ())
    return found


@_once_for_ours
def syntax_tree(path: Path) -> ast.Module:
    """Without docstrings."""
    tree = ast.parse(path.read_bytes(), path)
    for node in _statements(tree):
        documentable = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documentable and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


@_once_for_ours
def code_digest(path: Path) -> str:
    """A hash that comments, docstrings, layout and Python's version do not change."""
    return digest(_plain(syntax_tree(path)))


def _plain(node: object) -> object:
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        # Empty fields are left out, because each Python adds some.
        fields = {name: _plain(value) for name, value in ast.iter_fields(node) if value}
        return [type(node).__name__, fields]
    return [_plain(item) for item in node] if isinstance(node, list) else repr(node)


def with_imports(files: Iterable[Path], counts: Callable[[Path], bool]) -> set[Path]:
    """These files and all that they import, going only through those that count."""
    found, waiting = set(), list(files)
    while waiting:
        if (file := waiting.pop()) not in found and counts(file):
            found.add(file)
            waiting += _imported_by(file)
    return found


@_once_for_ours
def _imported_by(file: Path) -> list[Path]:
    found: list[Path] = []
    for node in _statements(syntax_tree(file)):
        if isinstance(node, ast.Import):
            found += (path for alias in node.names for path in _absolute(alias.name))
        elif isinstance(node, ast.ImportFrom):
            # What is imported from a package may be a module of it.
            for name in (f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names):
                if node.level:
                    found += _along(file.parents[node.level - 1], name)
                else:
                    found += _absolute(name)
    return found


def _absolute(name: str) -> Iterator[Path]:
    return (path for root in _roots(name.partition(".")[0]) for path in _along(root, name))


@cache
def _roots(top: str) -> list[Path]:
    """The folders that hold this top-level module, unless it is an installed library's."""
    if top == PACKAGE.name:
        return [PACKAGE.parent]
    places: list[str] = []
    with suppress(ImportError, ValueError):
        if spec := find_spec(top):
            places = list(spec.submodule_search_locations or ())
            places = places or ([spec.origin] if spec.origin and spec.has_location else [])
    return [
        path.parent
        for path in (Path(place).resolve() for place in places)
        if not LIBRARY_FOLDERS.intersection(path.parts)
        and not path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
        and path.name not in _installed_in(path.parent)
    ]


@cache
def _installed_in(folder: Path) -> set[str]:
    """What `pip install --target` has put there, as cluster modules and images often do."""
    records = (found.read_text("RECORD") or "" for found in distributions(path=[str(folder)]))
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


def _along(folder: Path, name: str) -> Iterator[Path]:
    """The files that importing the dotted `name` from `folder` runs."""
    for part in name.split("."):
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder = folder / part
