import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from conftest import SNAKEMAKE, engines_in, make_working_copy, run, wait_for

from crlmaze.errors import InputError
from crlmaze.runs.checkpoints import Checkpoint

RUN = Path("results/smoke/runs/tiny/unsup/seed0")
LOG = Path("results/smoke/logs/train/tiny/unsup/seed0.log")
COMMAND = [
    *(*SNAKEMAKE, RUN / "matrix.csv", "--cores", "1", "--configfile", "config/smoke.yaml"),
    *("--config", "checkpoint_seconds=0", "override={updates: 9}", "evaluation={episodes: 60}"),
]
CPU = torch.device("cpu")


def outcome(folder):
    return [
        (folder / RUN / name).read_bytes() for name in ("log.csv", "episodes.csv", "matrix.csv")
    ]


def test_one_run_through_every_kind_of_interruption(tmp_path, private_tmp):
    scratch, environment = private_tmp
    calm, rough = make_working_copy(tmp_path / "calm"), make_working_copy(tmp_path / "rough")
    run(COMMAND, calm)

    def interrupt(file, sign):
        """Once `file` has been written anew."""
        path = rough / RUN / file
        before = path.stat().st_mtime_ns if path.exists() else 0
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            COMMAND, cwd=rough, env=environment, start_new_session=True, **quiet
        )
        wait_for(lambda: path.exists() and path.stat().st_mtime_ns > before)
        os.killpg(process.pid, sign)
        process.wait(60)
        wait_for(lambda: not engines_in(scratch) and not list(scratch.glob("crlmaze*")), 20)
        assert not (rough / RUN / "matrix.csv").exists()

    interrupt("checkpoint.pt", signal.SIGINT)
    interrupt("checkpoint.pt", signal.SIGTERM)
    assert "Resuming after update" in (rough / LOG).read_text()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30 << 20, 30 << 20))

    assert "File too large" in run(
        [*COMMAND, "--retries", "0"], rough, ok=False, preexec_fn=fill_the_disk
    )
    interrupt("weights/map1.pt", signal.SIGKILL)
    assert "Resuming after update" in (rough / LOG).read_text()
    interrupt("evaluation-so-far.json", signal.SIGKILL)
    run(COMMAND, rough)
    assert outcome(rough) == outcome(calm)
    assert not list((rough / RUN).rglob("*.partial"))


def test_two_snakemakes_do_not_make_one_run(working_copy):
    first = subprocess.Popen(COMMAND, stderr=subprocess.DEVNULL, start_new_session=True)
    wait_for(LOG.exists)
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        assert f"another Snakemake is already making {RUN}" in run(COMMAND, ok=False)
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()


def test_a_checkpoint_is_resumed_only_whole_and_under_its_own_settings(tmp_path, capsys):
    checkpoint = Checkpoint(path := tmp_path / "checkpoint.pt", "key", 0)
    checkpoint.save({"weights": torch.ones(1000)})
    whole = path.read_bytes()
    assert checkpoint.load(CPU)["weights"].sum() == 1000
    assert Checkpoint(path, "other", 0).load(CPU) is None
    assert "other settings" in capsys.readouterr().err
    flipped = whole.replace(torch.ones(1).numpy().tobytes(), bytes(4), 1)
    for damaged in (whole[:-30], flipped, b""):
        path.write_bytes(damaged)
        assert checkpoint.load(CPU) is None
        assert "is damaged" in capsys.readouterr().err


def test_a_state_that_could_not_be_restored_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="Path"):
        Checkpoint(tmp_path / "checkpoint.pt", "key", 0).save({"strategy": tmp_path})
