"""After each kind of edit to a finished grid: what is done again, and that nothing is lost."""

import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import (
    SNAKEMAKE,
    TINY,
    contents,
    edit,
    forget_code,
    make,
    make_working_copy,
    needs,
    plan_of,
    planned,
    planned_run,
    run,
)

from crlmaze.analysis.data import load_results
from crlmaze.errors import DivergedError, InputError, NewerFormatError
from crlmaze.grid.jobs import Machine
from crlmaze.grid.selection import own_runs
from crlmaze.runs import store
from crlmaze.runs.records import Run
from crlmaze.scoring import Scorer

pytestmark = pytest.mark.xdist_group("reruns")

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


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = make_working_copy(tmp_path_factory.mktemp("reruns"))
    other = TINY.replace("RROCK11", "BRICK7") + "  - {test_only: true, light: 99}\n"
    (folder / "maps/other.yaml").write_text(other)
    (folder / "mine.yaml").write_text(MINE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        forget_code()
        make(plan())
    return folder


@pytest.fixture(autouse=True)
def copy(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))
    forget_code()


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


def jobs(*arguments, **options):
    """The runs that real Snakemake has planned each rule for."""
    output = run([*SNAKEMAKE, *arguments], **options)
    found = {rule: planned(output, rule) for rule in ("train", "reuse", "evaluate", "restore")}
    return {rule: names for rule, names in found.items() if names}


def test_snakemake_reruns_nothing_for_times_comments_cores_or_deletions():
    for path in [*Path().glob("*/*.yaml"), Path("examples/slow_anchor.py")]:
        path.write_text(path.read_text() + "\n# a comment\n")
    for age, path in enumerate(sorted(Path().rglob("*"), reverse=True)):
        os.utime(path, (2e9 + age, 2e9 + age))
    for folder in RUNS.glob("*/*/*/weights"):
        shutil.rmtree(folder)
    assert jobs("-n", "--cores", "7", *CONFIG) == {}
    shutil.rmtree(".snakemake")
    assert jobs("-n", "-R", "evaluate", *CONFIG) == {"evaluate": EVERY}


def test_snakemake_forces_and_restores_a_run_that_is_named_as_a_target():
    one, matrix = ["--config", "scenarios=tiny", "strategies=naive"], ITS_FOLDER / "matrix.csv"
    first = contents(ITS_FOLDER)
    output = run([*SNAKEMAKE, matrix, RUNS / "tiny/anchor/seed0/matrix.csv", "-F", "-n", *CONFIG])
    assert planned(output, "train") == planned(output, "evaluate") == TINYS
    output = run([*SNAKEMAKE, matrix, "-R", "evaluate", *CONFIG, *one])
    assert "0 of 1 runs finished" in output and not planned(output, "train")
    assert (ITS_FOLDER / "evaluation.json").read_bytes() != first[Path("evaluation.json")]

    make(plan("{scenarios: tiny, strategies: naive, training: {discount: 0.9}}"))
    shutil.rmtree(".snakemake")
    assert jobs(matrix, *CONFIG, *one) == {"restore": {"tiny/naive/0"}}
    assert (ITS_FOLDER / "run.json").read_bytes() == first[Path("run.json")]


def test_snakemake_trains_once_for_names_with_equal_settings():
    names = (
        "strategy_settings={again: {like: naive}, a: {like: naive, discount: 0.5}, b: {like: a}}"
    )
    found = jobs(
        "unpublished", *CONFIG, "--config", "scenarios=tiny", "strategies=again,a,b", names
    )
    assert (found["train"], found["reuse"]) == ({"tiny/a/0"}, {"tiny/again/0", "tiny/b/0"})
    logs = {
        name: (RUNS / f"tiny/{name}/seed0/log.csv").read_text()
        for name in ("naive", "again", "a", "b")
    }
    assert logs["naive"] == logs["again"] != logs["a"] == logs["b"]
    assert len(load_results("results/smoke").runs) == 7


def test_used_as_a_module_it_takes_the_importers_config():
    Path("outer.smk").write_text(
        "configfile: 'config/smoke.yaml'\nconfigfile: 'mine.yaml'\n"
        "config['scenario_settings'] = {'tiny': {'naive': {'discount': 0.9}}}\n"
        'module crlmaze:\n    snakefile: "workflow/Snakefile"\n    config: config\n'
        "use rule * from crlmaze\n"
    )
    assert jobs("-n", "--snakefile", "outer.smk") == each(["train", "evaluate"], {"tiny/naive/0"})
