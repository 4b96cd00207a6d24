import os
import re
import signal
import subprocess
import sys
import time
from functools import cache

import psutil
import pytest

from crlmaze.config import Experiment
from crlmaze.files import SHIPPED
from crlmaze.grid.working_copy import lay_out
from crlmaze.inputs import Layer, read_yaml
from crlmaze.wad.build import compile_scenario
from crlmaze.wad.description import load_scenario

SMOKE = SHIPPED / "config/smoke.yaml"
CRLMAZE = [sys.executable, "-m", "crlmaze"]
SNAKEMAKE = [sys.executable, "-m", "snakemake"]
# Short episodes, so that a tiny run crosses their ends.
TINY = """
episode_tics: 40
maps:
  - wall: RROCK11
  - wall: RROCK19
"""


# A background shell ignores SIGINT, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@cache
def game(scenario):
    return compile_scenario(load_scenario(scenario))


def smoke(**values):
    return Experiment([read_yaml(SMOKE), Layer("test", values)])


def run(command, cwd=None, ok=True, **options):
    """A command's output, after checking how it ended."""
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=500, **options
    )
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == ok, output
    assert "Traceback" not in output, output
    return output


def planned(output, rule):
    """The runs for which Snakemake's output lists that rule, as scenario/strategy/seed."""
    pattern = rf"^(?:local)?rule {rule}:.*?wildcards: scenario=(\w+), strategy=(\w+), seed=(\d+)"
    return {"/".join(run) for run in re.findall(pattern, output, re.M | re.S)}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def engines_in(folder):
    """The live engines whose scratch folder is under `folder`."""
    return [
        process
        for process in psutil.process_iter(["name", "cmdline"])
        if process.info["name"] == "vizdoom"
        and str(folder) in " ".join(process.info["cmdline"] or [])
    ]


def make_working_copy(folder):
    lay_out(folder)
    (folder / "maps/tiny.yaml").write_text(TINY)
    return folder


@pytest.fixture
def working_copy(tmp_path, monkeypatch):
    folder = make_working_copy(tmp_path / "copy")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def scenario(tmp_path):
    """Loads a scenario from its text."""

    def load(text):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_scenario(path)

    return load


@pytest.fixture
def private_tmp(tmp_path):
    """An environment whose engines can be told from those of other tests."""
    folder = tmp_path / "tmp é ü"
    folder.mkdir()
    return folder, os.environ | {"TMPDIR": str(folder)}
