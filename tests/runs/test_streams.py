"""Tasks of their own lengths, sampled matrices and averaged weights, from settings to tables."""

import json
import math
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import edit, make, needs, plan_of

from crlmaze.analysis.data import load_results
from crlmaze.analysis.metrics import matrix_metrics
from crlmaze.errors import InputError
from crlmaze.runs.cells import tested_maps as maps_tested
from crlmaze.runs.records import MATRIX_COLUMNS
from crlmaze.scoring import Scorer

STREAM = """
episode_tics: 8
maps: [{light: 100, updates: 3}, {light: 150, updates: 1}, {light: 200}]
order: [1, 2, 3, 1]
"""
SETTINGS = """
scenarios: stream
strategies: sup
seeds: 1
reduced: true
evaluation: {episodes: 2, refresh_steps: 2}
training: {updates: 2}
override:
  {network: 'small.py:Small', instances: 2, rollout_steps: 2, resolution: 160x120,
   fisher_samples: 2}
"""
RUN = Path("results/runs/stream/sup/seed0")


@pytest.fixture
def plan(working_copy):
    Path("maps/stream.yaml").write_text(STREAM)
    Path("stream.yaml").write_text(SETTINGS)
    return lambda given="": plan_of("stream.yaml", given=given)


def test_each_task_lasts_its_own_updates_and_they_are_part_of_the_identity(plan):
    make(plan())
    log = pd.read_csv(RUN / "log.csv")
    assert log["map"].tolist() == [1, 1, 1, 2, 3, 3, 4, 4, 4]
    assert log.dropna(subset="event")["update"].tolist() == [3, 4, 6]
    assert json.loads((RUN / "run.json").read_text())["steps"] == 9 * 4
    overridden = plan("override: {updates: 5}")
    assert overridden.steps(overridden.runs[0]).training == 20 * 4
    assert not needs(plan())
    edit("maps/stream.yaml", "updates: 1", "updates: 2")
    assert needs(plan()) == {"stream/sup/0": "training"}

    edit("maps/stream.yaml", "light: 200", "light: 200, updates: 1")
    with pytest.raises(InputError, match=r"training\.updates: has no effect, since each task"):
        plan()


def test_a_sampled_matrix_holds_the_whole_ones_cells(plan):
    make(plan())
    whole = pd.read_csv(RUN / "episodes.csv")
    sampled = plan("evaluation: {matrix: sampled}")
    assert needs(sampled) == {"stream/sup/0": "evaluation"}
    make(sampled)
    part = pd.read_csv(RUN / "episodes.csv")
    assert len(whole) == 2 * 16 and len(part) == len(part.merge(whole)) == 2 * (1 + 2 + 2 + 4)
    assert load_results("results").metrics[["A", "final"]].notna().all(axis=None)


def test_a_whole_matrix_without_weights_is_not_trained_again_unasked(plan, monkeypatch):
    make(plan())
    shutil.rmtree(RUN / "weights")
    monkeypatch.setattr("crlmaze.runs.cells.MAX_WHOLE", 3)
    with pytest.raises(InputError, match=r"evaluation\.matrix to whole"):
        plan().refuse_needless_training(plan().runs[0])
    assert not needs(plan("evaluation: {matrix: whole}"))


def test_a_joint_run_has_one_whole_row_from_the_command_line_too(plan, cli):
    options = ["--config", "stream.yaml", "--set", "evaluation={matrix: sampled}"]
    options += ["--set", "strategy_settings={multienv: {updates: 3}}"]
    cli("train", "--scenario", "stream", "--strategy", "multienv", "--out", "run", *options)
    cli("evaluate", "run", *options)
    assert pd.read_csv("run/matrix.csv")["trained_through"].tolist() == [4] * 4
    assert len(pd.read_csv("run/log.csv")) == 3


def test_testing_grows_with_the_number_of_tasks(plan):
    Path("maps/stream.yaml").write_text("generate: {tasks: 100, changes: [{light: 0..255}]}")
    long = plan()
    assert long.steps(long.runs[0]).evaluation == (1 + 2 * 98 + 100) * 2 * 250


def sampled(returns, seed, maps=None):
    count = len(returns)
    cells = [
        (row, map, returns[row - 1, map - 1])
        for row in range(1, count + 1)
        for map in maps_tested("sampled", row, count, count, seed)
    ]
    return matrix_metrics(pd.DataFrame(cells, columns=MATRIX_COLUMNS), maps or range(count))


def test_metrics_of_a_sampled_matrix_by_hand():
    returns = np.array([[10, 0, 0, 0], [2, 20, 0, 0], [3, 9, 30, 0], [4, 4, 4, 40.0]])
    found = [sampled(returns, seed) for seed in range(200)]
    # The third row's 3 or its 9 stands for both. The whole triangle's mean is 12.6.
    assert {round(each["A"], 1) for each in found} == {12.0, 13.2}
    assert np.mean([each["A"] for each in found]) == pytest.approx(12.6, abs=0.1)
    assert (found[0]["final"], found[0]["backward_transfer"]) == (13, -16)
    assert math.isnan(found[0]["forgetting"]) and math.isnan(found[0]["forward_transfer"])


def test_a_repeated_map_counts_by_its_latest_visit_whatever_the_sample():
    # The columns of "a" differ, as they do for a strategy that is told the task.
    returns = np.array([[10, 0, 0, 0], [2, 20, 0, 0], [3, 9, 30, 0], [1, 4, 7, 40.0]])
    for seed in range(10):
        found = sampled(returns, seed, "abac")
        assert (found["final"], found["backward_transfer"]) == (17, -19.5)


def test_outside_agents_get_the_same_lengths_and_cells(plan):
    scorer = Scorer("stream", episodes=1, resolution="160x120", matrix="sampled")
    assert scorer.task_steps(600) == [6, 2, 600, 6]
    assert np.isnan(scorer.score(lambda frame: 2, 1)).tolist() == [False, True, True, True]
    with gymnasium.make("crlmaze:CRLMazeStream-v0", scenario="stream", steps_per_map=600) as env:
        maps = []
        for _ in range(6):
            env.reset()
            maps.append(env.unwrapped._play._episodes[0].map)
            env.step(0), env.step(0)
    assert maps == [1, 1, 1, 2, 3, 3]


def test_averaging_changes_what_is_tested_and_not_the_training(plan):
    edit("maps/stream.yaml", "[1, 2, 3, 1]", "[3, 3, 3]")
    edit("stream.yaml", "updates: 2", "updates: 1")

    def biases(given):
        make(plan(given))
        return [torch.load(RUN / f"weights/map{n}.pt")["policy.bias"] for n in (1, 2, 3)]

    first, second, third = biases("")
    log = (RUN / "log.csv").read_text()
    averages = biases("training: {weight_averaging: 0.75}")
    middle = 0.75 * first + 0.25 * second
    torch.testing.assert_close(averages, [first, middle, 0.75 * middle + 0.25 * third])
    assert (RUN / "log.csv").read_text() == log
