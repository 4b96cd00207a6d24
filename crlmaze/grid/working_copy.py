"""A working copy of the workflow, for a package that was installed without its checkout."""

from collections.abc import Sequence
from pathlib import Path

from crlmaze.errors import InputError
from crlmaze.files import SHIPPED, write_atomic
from crlmaze.inputs import unknown

FOLDERS = ("config", "examples", "maps", "workflow")


def lay_out(target: Path, folders: Sequence[str] = FOLDERS) -> None:
    for folder in folders:
        if folder not in FOLDERS:
            raise InputError(f"--only: {unknown('folder', folder, FOLDERS)}")
    files = {
        target / path.relative_to(SHIPPED): path.read_bytes()
        for folder in folders
        for path in (SHIPPED / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists and differs, so nothing was written; choose another folder"
            )
    for path, content in files.items():
        write_atomic(path, content)
