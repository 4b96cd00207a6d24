"""After each kind of edit to a finished grid: what is done again, and that nothing is lost."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import (
    contents,
    edit,
    make,
    needs,
    planned_run,
)
from finished_grid import (
    ANCHORS,
    EVERY,
    ITS_FOLDER,
    MACHINE,
    NAIVE,
    OPTIONS,
    OTHERS,
    RUNS,
    TINYS,
    each,
    plan,
)

from crlmaze.analysis.data import load_results
from crlmaze.errors import InputError, NewerFormatError
from crlmaze.grid.selection import own_runs
from crlmaze.runs import store
from crlmaze.runs.records import Run

pytestmark = pytest.mark.usefixtures("in_a_finished_grid")


def test_a_users_strategy_and_network_have_trained():
    log = load_results("results/smoke").log.query("strategy == 'anchor' and scenario == 'tiny'")
    assert log["event"].tolist() == ["", "consolidation"] * 4 and log["penalty"].max() > 0


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("scenario_settings: {tiny: {training: {discount: 0.9}}}", each(TINYS, "training")),
        ("strategy_settings: {anchor: {pull: 1}}", each(ANCHORS, "training")),
        ("strategy_settings: {sup: {strength: 1}}", {}),
        ("seeds: 2", each([name.replace("/0", "/1") for name in EVERY], "training")),
        ("evaluation: {episodes: 3}", each(EVERY, "evaluation")),
    ],
)
def test_a_setting_reruns_exactly_what_depends_on_it(given, expected):
    assert needs(plan(given)) == expected


def test_a_map_reruns_exactly_what_depends_on_it():
    edit("maps/tiny.yaml", "RROCK19", "RROCK13")
    edit("maps/other.yaml", "light: 99", "light: 98")
    assert needs(plan()) == each(TINYS, "training") | each(OTHERS, "evaluation")


def test_without_weights_only_another_evaluation_needs_training():
    for folder in RUNS.glob("*/*/*/weights"):
        shutil.rmtree(folder)
    assert needs(plan()) == {}
    assert needs(plan("evaluation: {episodes: 3}")) == each(EVERY, "training")
    before = contents(RUNS)
    with pytest.raises(InputError, match="cannot be evaluated again, and stays as it is"):
        planned_run(plan(), NAIVE).evaluate(plan().state(NAIVE).stored.evaluation.time, MACHINE)
    assert contents(RUNS) == before


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mine.yaml", "every: 2", "every: 3"),
        ("maps/tiny.yaml", "RROCK19", "RROCK13"),
        ("examples/slow_anchor.py", "== 0", "== 1"),
        ("config/smoke.yaml", "episodes: 2", "episodes: 3"),
    ],
)
def test_changing_back_returns_the_first_results(file, old, new):
    one, folder = "{scenarios: tiny, strategies: anchor}", RUNS / "tiny/anchor/seed0"
    first = contents(folder)
    edit(file, old, new)
    make(plan(one))
    assert (folder / "evaluation.json").read_bytes() != first[Path("evaluation.json")]
    edit(file, new, old)
    assert needs(plan()) == {"tiny/anchor/0": "restoring"}
    assert len(own_runs(plan()).stored) == 4
    make(plan(one))
    assert contents(folder).items() >= first.items() and needs(plan()) == {}


def test_the_old_run_stays_in_place_until_a_forced_one_is_whole():
    first, state = contents(ITS_FOLDER), plan().state(NAIVE)
    job = planned_run(plan(), NAIVE)
    for _attempt in range(2):
        job.train(state.trained.record.time, MACHINE, 99)
    assert contents(ITS_FOLDER) == first and len(plan().place(NAIVE).folders()) == 2
    job.evaluate(state.stored.evaluation.time, MACHINE)
    assert plan().state(NAIVE).trained.record.time > state.trained.record.time
    assert contents(plan().place(NAIVE).folders()[1]) == first


def while_steps_are_left(function, left):
    return lambda *arguments: (next(left), function(*arguments))


@pytest.mark.parametrize("given", ["training: {discount: 0.9}", "evaluation: {episodes: 3}"])
def test_a_swap_that_is_interrupted_at_any_step_loses_neither_version(given, monkeypatch, tmp_path):
    changed = f"{{scenarios: tiny, strategies: naive, {given}}}"
    make(plan(changed))
    shutil.copytree(RUNS, tmp_path / "swapped")
    for steps in range(99):
        shutil.rmtree(RUNS)
        shutil.copytree(tmp_path / "swapped", RUNS)
        place, stored, left = plan().place(NAIVE), plan().state(NAIVE).stored, iter(range(steps))
        with monkeypatch.context() as patch:
            for owner, name in ((Path, "rename"), (store, "write_atomic")):
                patch.setattr(owner, name, while_steps_are_left(getattr(owner, name), left))
            try:
                place.put_in_place(stored)
                break
            except StopIteration:
                pass
        assert plan().state(NAIVE).stored and plan(changed).state(NAIVE).stored
        planned_run(plan(), NAIVE).evaluate(0, MACHINE)
        assert needs(plan()) == {}
    assert steps >= 2 and needs(plan()) == {}


def test_superseded_runs_are_listed_and_removed_only_on_request(cli):
    (ITS_FOLDER / "notes.txt").write_text("mine")
    size = sum(map(len, contents(ITS_FOLDER).values())) / 1e6
    edit(
        "mine.yaml",
        "training: {",
        "scenario_settings: {tiny: {naive: {discount: 0.9}}}\ntraining: {",
    )
    make(plan())
    old = plan().place(NAIVE).folders()[1]
    assert cli("superseded", *OPTIONS).startswith(f"{size:9.1f} MB  {old}\n")
    assert "Superseded runs: 1," in cli("status", *OPTIONS)
    # Under the first settings it is the run that is wanted.
    back = ["--set", "scenario_settings={tiny: {naive: {discount: 0.99}}}"]
    assert "Removed: 0," in cli("superseded", "--remove", *OPTIONS, *back)
    assert "Removed: 1," in cli("superseded", "--remove", *OPTIONS)
    assert contents(old) == {Path("notes.txt"): b"mine"} and needs(plan()) == {}


def test_damaged_files_are_left_out_and_made_again():
    matrix, log = ITS_FOLDER / "matrix.csv", RUNS / "other/naive/seed0/log.csv"
    originals = {path: path.read_bytes() for path in (matrix, log)}
    matrix.write_bytes(originals[matrix][:-3])
    log.write_bytes(originals[log].replace(b"\n2,", b"\n7,"))
    with pytest.warns(UserWarning, match="is damaged"):
        assert load_results("results/smoke").runs["strategy"].tolist() == ["anchor"] * 2
    assert needs(plan()) == {"other/naive/0": "training", "tiny/naive/0": "evaluation"}
    make(plan())
    assert {path: path.read_bytes() for path in originals} == originals


def test_damaged_weights_are_never_evaluated(cli):
    weights = ITS_FOLDER / "weights/map1.pt"
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    (ITS_FOLDER / "matrix.csv").unlink()
    assert "map1.pt is damaged" in cli("evaluate", ITS_FOLDER, *OPTIONS, ok=False)
    assert needs(plan()) == {"tiny/naive/0": "training"}


def test_an_edit_after_planning_is_not_stored_as_the_planned_run():
    anchor = Run("tiny", "anchor", 1)
    job = planned_run(plan(), anchor)
    edit("examples/slow_anchor.py", "== 0", "== 1")
    with pytest.raises(InputError, match="edited since it was planned"):
        job.train(0, MACHINE, 99)


def test_reduced_and_full_runs_never_replace_each_other():
    with pytest.raises(InputError, match="holds a reduced run, which these settings would replace"):
        plan("reduced: false").refuse_needless_training(NAIVE)


def test_a_run_from_a_later_release_is_not_touched():
    path = ITS_FOLDER / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(NewerFormatError, match="written by a newer CRLMaze"):
        needs(plan())
