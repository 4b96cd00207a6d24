"""Which of the stored runs enter the tables."""

import shutil
from pathlib import Path

import pytest
from conftest import (
    edit,
    make,
    needs,
)
from finished_grid import ANCHORS, EVERY, ITS_FOLDER, NAIVE, OPTIONS, RUNS, each, plan

from crlmaze.analysis.data import load_results
from crlmaze.errors import DivergedError, InputError
from crlmaze.grid.selection import own_runs
from crlmaze.scoring import Scorer

pytestmark = pytest.mark.usefixtures("in_a_finished_grid")


def shown(selection):
    return {"/".join(map(str, stored.key)) for stored in selection.stored}


def test_tables_hold_the_configured_seeds_and_settings_of_every_scenario():
    make(plan("{scenarios: tiny, strategies: naive, first_seed: 100}"))
    selection = own_runs(plan("{scenarios: tiny, scenario_settings: {other: {anchor: {pull: 5}}}}"))
    assert shown(selection) == EVERY - {"other/anchor/0"}
    assert selection.left_out == [
        f"{RUNS}/other/anchor/seed0 was made under other settings, or with other code",
        f"{RUNS}/tiny/naive/seed100 is not of the configured seeds",
    ]
    assert shown(own_runs(plan("strategies: anchor"), only_chosen=True)) == ANCHORS


def test_seeds_from_before_and_after_an_edit_are_never_pooled():
    edit("examples/slow_anchor.py", "== 0", "== 1")
    make(plan("{scenarios: tiny, strategies: anchor, first_seed: 1}"))
    assert shown(own_runs(plan("{seeds: 2, strategies: anchor}"), True)) == {"tiny/anchor/1"}
    with pytest.raises(InputError, match="or with different code"):
        load_results("results/smoke")


def test_a_failed_run_is_named_wherever_it_is_lacking(cli):
    given = "{scenarios: tiny, seeds: 2, strategy_settings: {anchor: {learning_rate: 1e30}}}"
    with pytest.raises(DivergedError):
        make(plan(given))
    lacking = {str(run): error[:19] for run, error in own_runs(plan(given)).lacking.items()}
    assert lacking == {
        "tiny/anchor/seed0": "the loss is nan at ",
        **each(["tiny/anchor/seed1", "tiny/naive/seed1", "other/naive/seed1"], ""),
    }
    Path("given.yaml").write_text(given)
    status = cli("status", *OPTIONS, "--config", "given.yaml")
    assert "1 failed" in status and "tiny/anchor/seed0: failed: the loss is nan" in status
    assert needs(plan()) == {}


def test_published_runs_stand_in_when_something_new_is_compared_with_them():
    shutil.move(RUNS / "tiny/naive", "results/published/tiny/naive")
    assert needs(plan()) == {} and [s.key for s in own_runs(plan()).stored if s.published] == [
        NAIVE
    ]
    for reproducing in ("strategies: naive", "use_published: false"):
        assert needs(plan(reproducing)) == {"tiny/naive/0": "training"}
    assert "tiny/naive/0" in needs(plan("evaluation: {episodes: 3}"))


def test_outside_scores_enter_the_tables_and_are_never_trained():
    scorer, folder = Scorer("tiny", episodes=2, resolution="160x120"), RUNS / "tiny/theirs/seed0"
    for map in (1, 2):
        scorer.score(lambda frame: 0, map)
        scorer.save(folder)
        assert (folder / "run.json").exists() == (map == 2)
    compared = "{scenarios: tiny, strategies: [naive, theirs]}"
    assert needs(plan(compared)) == {} and "tiny/theirs/0" in shown(own_runs(plan(compared)))
    assert "tiny/theirs/0" not in shown(own_runs(plan("evaluation: {episodes: 3}")))
    for elsewhere, message in (
        (ITS_FOLDER, "a run of the workflow"),
        (folder.with_name("seed1"), "belong in runs/tiny/<name>/seed0"),
    ):
        with pytest.raises(InputError, match=message):
            scorer.save(elsewhere)
