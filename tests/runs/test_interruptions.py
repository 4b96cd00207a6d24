import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

from conftest import CRLMAZE, SNAKEMAKE, engines_in, make, plan_of, run, wait_for

RUN = Path("results/smoke/runs/tiny/unsup/seed0")
LOG = Path("results/smoke/logs/train/tiny/unsup/seed0.log")
SETTINGS = """
checkpoint_seconds: 0
evaluation: {episodes: 16}
override: {updates: 14, network: "small.py:Small", network_settings: {width: 1000}}
"""
COMMAND = [
    *SNAKEMAKE,
    RUN / "matrix.csv",
    "--cores",
    "1",
    "--configfile",
    "config/smoke.yaml",
    "mine.yaml",
]


def outcome(folder):
    return [
        (folder / RUN / name).read_bytes() for name in ("log.csv", "episodes.csv", "matrix.csv")
    ]


def test_one_run_through_every_kind_of_interruption(working_copy, tmp_path, private_tmp):
    scratch, environment = private_tmp
    Path("mine.yaml").write_text(SETTINGS)
    calm, rough = working_copy, shutil.copytree(working_copy, tmp_path / "rough")
    make(plan_of("config/smoke.yaml", "mine.yaml", given="{scenarios: tiny, strategies: unsup}"))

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
        resource.setrlimit(resource.RLIMIT_FSIZE, (12 << 20, 12 << 20))

    # Not through Snakemake, which would try three times.
    train = [*CRLMAZE, "train", "--scenario", "tiny", "--strategy", "unsup", "--out", RUN]
    train += ["--config", "config/smoke.yaml", "--config", "mine.yaml"]
    assert "File too large" in run(train, rough, ok=False, preexec_fn=fill_the_disk)
    interrupt("weights/map1.pt", signal.SIGKILL)
    assert "Resuming after update" in (rough / LOG).read_text()
    interrupt("evaluation-so-far.json", signal.SIGKILL)
    run(COMMAND, rough)
    assert outcome(rough) == outcome(calm)
    assert not list((rough / RUN).rglob("*.partial"))


def test_two_snakemakes_do_not_make_one_run(working_copy):
    Path("mine.yaml").write_text("override: {updates: 14}")
    first = subprocess.Popen(COMMAND, stderr=subprocess.DEVNULL, start_new_session=True)
    wait_for(LOG.exists)
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        assert f"another Snakemake is already making {RUN}" in run(COMMAND, ok=False)
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
