"""What Docker and Apptainer do to us: a small /dev/shm, and nowhere to write."""

import runpy
import shutil
from types import SimpleNamespace

import numba
import pytest
from conftest import game

from crlmaze.envs.batch import Batch
from crlmaze.envs.vizdoom import janitor, shared_memory
from crlmaze.errors import EngineError

KERNEL = """
from crlmaze.envs.compiled import jit

@jit("int64(int64)")
def double(number):
    return 2 * number
"""


def leave_free(monkeypatch, free):
    usage = SimpleNamespace(total=64_000_000, free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


def test_a_full_dev_shm_is_named_with_its_remedy(monkeypatch):
    leave_free(monkeypatch, 64_000_000)
    assert shared_memory.room_for_engines() == 250
    leave_free(monkeypatch, 100_000)
    assert shared_memory.room_for_engines() == 0
    message = r"/dev/shm has no room.* 0\.1 of its 64 MB.*--shm-size"
    with Batch(game("texture"), 1) as batch, pytest.raises(EngineError, match=message):
        batch.start(1, [0])


def test_an_engine_takes_its_share_of_dev_shm_at_once_and_no_more(monkeypatch):
    ids, sizes = [], []
    with Batch(game("texture"), 1) as batch:
        with monkeypatch.context() as patch:
            # The files must keep their names to be measured. Closing the batch removes them.
            patch.setattr(janitor, "unlink_shared_memory", ids.append)
            batch.start(1, [0])
        for _ in range(2):
            files = shared_memory.FOLDER.glob(f"*{ids[0]}")
            sizes.append(sum(512 * file.stat().st_blocks for file in files))
            for _ in range(50):
                batch.step([2])
    assert sizes[0] == sizes[1]
    assert 0.9 < sizes[0] / shared_memory.ENGINE_BYTES <= 1


@pytest.mark.parametrize("writable", [True, False])
def test_kernels_are_cached_only_where_they_can_be(writable, tmp_path, monkeypatch):
    (source := tmp_path / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    if not writable:
        # A file in the folder's place stops even root from writing there.
        (blocked := tmp_path / "__pycache__").touch()
        for variable in ("HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(variable, str(blocked))
    assert runpy.run_path(str(source))["double"](21) == 42
    assert any(tmp_path.rglob("*.nbi")) == writable
