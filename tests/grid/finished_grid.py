"""A small finished grid with a user's strategy and network, of which each test gets a copy."""

from functools import cache
from pathlib import Path

import pytest
from conftest import (
    TINY,
    forget_code,
    make,
    make_working_copy,
    plan_of,
)

from crlmaze.grid.jobs import Machine
from crlmaze.runs.records import Run

MINE = """
scenarios: [tiny, other]
strategies: [naive, anchor]
training: {network: "small.py:Small"}
strategy_settings:
  anchor: {class: "examples/slow_anchor.py:SlowAnchor", every: 2}
"""
FILES = ["config/smoke.yaml", "mine.yaml"]
CONFIG, OPTIONS = ["--configfile", *FILES], [word for file in FILES for word in ("--config", file)]
RUNS = Path("results/smoke/runs")
NAIVE, ITS_FOLDER = Run("tiny", "naive", 0), RUNS / "tiny/naive/seed0"
TINYS, OTHERS = ({f"{s}/naive/0", f"{s}/anchor/0"} for s in ("tiny", "other"))
ANCHORS, EVERY = {"tiny/anchor/0", "other/anchor/0"}, TINYS | OTHERS
MACHINE = Machine("cpu", [], 1)


def plan(given=""):
    return plan_of(*FILES, given=given)


def each(names, need):
    return dict.fromkeys(names, need)


@cache
def finished(base):
    folder = make_working_copy(base / "finished grid")
    other = TINY.replace("RROCK11", "BRICK7") + "  - {test_only: true, light: 99}\n"
    (folder / "maps/other.yaml").write_text(other)
    (folder / "mine.yaml").write_text(MINE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        forget_code()
        make(plan())
    return folder
