"""What release 463a55f stored.

`format1/` was made by that release in its own locked environment, on Python 3.12. Weights are too
large to commit, so runs that have them are made by the release's code from the git history.
"""

import ast
import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from conftest import contents, edit, make, needs, plan_of, run, with_path

from crlmaze.analysis.data import load_results
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.runs import format1
from crlmaze.runs.records import RunRecord

OLD_REFRESH = "evaluation: {refresh_steps: 60}"
RUNS = Path("results/runs/tiny")
RELEASED_SCRIPT = """
from pathlib import Path
from crlmaze.agent import checkpoints
from crlmaze.cli import app

def crlmaze(command):
    app([*command.split(), "--config", "mine.yaml", "--threads", "1"], standalone_mode=False)

train = "train --scenario tiny --strategy mine --set checkpoint_seconds=0 --out "
crlmaze(train + "whole")
crlmaze("evaluate whole")

save = checkpoints.Checkpoint.save
def save_and_stop(self, state):
    if len(state["journal"]["log"]) == 5:
        save(self, state)
        raise SystemExit
checkpoints.Checkpoint.save = save_and_stop
crlmaze(train + "results/runs/tiny/mine/seed0")
"""


@pytest.fixture(autouse=True)
def stored(working_copy):
    shutil.copytree(Path(__file__).with_name("format1"), working_copy, dirs_exist_ok=True)


def test_its_runs_open_and_are_current_under_their_own_refresh():
    assert needs(plan_of("mine.yaml", given=OLD_REFRESH)) == {}
    results = load_results("results")
    assert (len(results.runs), len(results.log), len(results.episodes)) == (3, 24, 24)


def test_a_users_edit_still_counts():
    edit("mine.py", "mul_", "div_")
    assert needs(plan_of("mine.yaml", given=OLD_REFRESH)) == {"tiny/mine/0": "training"}


@pytest.mark.parametrize(
    ("hook", "body", "expected"),
    [
        ("extra_loss", "self.learner.weights.square().sum()", True),
        ("extra_loss", "sum(p.sum() for p in self.learner.network.parameters())", True),
        ("after_update", "self.learner.network.linear.requires_grad_(False)", True),
        ("after_update", "self.learner.network.register_forward_hook(print)", True),
        ("after_update", "self.learner.forward(rollout.frames, rollout)", True),
        ("extra_loss", "self.learner.forward(rollout.frames, rollout)", False),
        ("after_update", "self.learner.consolidate(self.learner.weights, 1)", False),
    ],
)
def test_which_strategies_it_trained_otherwise(hook, body, expected):
    assert format1.trained_otherwise(ast.parse(f"def {hook}(self, rollout): {body}")) == expected


def test_such_a_strategys_runs_open_but_are_not_current(monkeypatch):
    monkeypatch.setattr(format1, "trained_otherwise", lambda _: True)
    assert needs(plan_of("mine.yaml", given=OLD_REFRESH)) == {"tiny/mine/0": "training"}
    assert len(load_results("results").runs) == 3


def test_the_new_refresh_never_retrains_a_run_unasked():
    plan = plan_of("mine.yaml")
    # Bank takes no refresh.
    assert needs(plan) == {"tiny/unsup/0": "training", "tiny/mine/0": "training"}
    with pytest.raises(InputError, match="refresh_steps to 60 to keep using it, or to 10 to train"):
        plan.refuse_needless_training(plan.runs[0])
    plan_of("mine.yaml", given="evaluation: {refresh_steps: 10}").refuse_needless_training(
        plan.runs[0]
    )


def test_its_seeds_are_pooled_with_new_ones():
    make(plan_of("mine.yaml", given=f"{{seeds: 2, strategies: [mine, bank], {OLD_REFRESH}}}"))
    assert load_results("results").runs["seed"].tolist() == [0, 0, 0, 1, 1]


def test_its_weights_and_checkpoints(tmp_path, cli, capsys):
    archive = subprocess.run(
        ["git", "archive", "463a55f", "crlmaze", "config", "maps"], cwd=SHIPPED, capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the git history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "old", filter="data")
    for name in ("results", "config"):
        shutil.rmtree(name)
    edit("mine.yaml", "updates: 4", "updates: 4, exploration: 1, precision: fp32")
    run(
        [sys.executable, "-c", RELEASED_SCRIPT],
        env=with_path(tmp_path / "old"),
    )
    before, old = (
        contents("whole"),
        ["--config", "mine.yaml", "--set", "evaluation={refresh_steps: 60}"],
    )

    assert cli("evaluate", "whole", "--again", *old).encode() == before[Path("matrix.csv")]
    first_return = (
        pd.read_csv("whole/episodes.csv")
        .query("trained_through == tested_on == 2")["return"]
        .iloc[0]
    )
    assert (
        cli("record", "whole", "--config", "mine.yaml") == f"agent.gif: return {first_return:.0f}\n"
    )

    make(plan_of("mine.yaml", given="strategies: [mine]"))
    assert "Resuming after update 5" in capsys.readouterr().out
    resumed, whole = (pd.read_csv(f"{folder}/log.csv") for folder in (RUNS / "mine/seed0", "whole"))
    pd.testing.assert_frame_equal(resumed, whole, rtol=0.03, atol=2e-3)
    assert RunRecord.read(RUNS / "mine/seed0").versions["torch"].startswith("unknown, ")

    shutil.rmtree(RUNS)
    shutil.move("whole", RUNS / "mine/seed0")
    assert needs(plan_of("mine.yaml", given="strategies: [mine]")) == {"tiny/mine/0": "evaluation"}
