"""Atomic writes, checksums and the location of the files that ship with the package."""

import errno
import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from crlmaze.errors import InputError

PACKAGE = Path(__file__).parent
# A wheel carries a working copy's folders inside the package; a checkout has them beside it.
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent

# The code's hashes and the default settings as released, by which users' edits are told from ours.
RELEASED = PACKAGE / "released.json"

PARTIAL_SUFFIX = ".partial"
LOCK = ".crlmaze-lock"
# An MP4's padding box. Readers of GIF and PNG ignore whatever follows the picture.
PICTURE_MARK = b"\0\0\0\x0ffreeCRLMaze"


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, content: str | bytes) -> None:
    with atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def refuse_foreign(path: Path, mark: bytes = PICTURE_MARK) -> None:
    """Refuse to replace a file that lacks the mark of ours."""
    if path.exists() and mark not in path.read_bytes():
        raise InputError(
            f"{path} exists, and CRLMaze did not write it; move it, or choose another --out"
        )


def write_picture(path: Path, content: bytes) -> None:
    refuse_foreign(path)
    write_atomic(path, content + PICTURE_MARK)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for our turn at this lock file. A lock ends with its process, however that ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        # NFS grants an exclusive lock only on a file that is open for writing.
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
            except OSError as error:
                # Some cluster file systems have no locks.
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
            try:
                # Whoever held the lock has removed the file, and a third may hold a new one.
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Wait until no other process works in `folder`, and clear what a killed one half wrote."""
    with locked(folder / LOCK):
        for pattern in ("", "weights/"):
            for partial in folder.glob(f"{pattern}.*.{'[0-9a-f]' * 8}{PARTIAL_SUFFIX}"):
                partial.unlink()
        yield


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A short, stable hash of JSON-compatible values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
