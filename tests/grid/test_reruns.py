"""After each kind of edit to a finished grid, what real Snakemake would do again."""

import json
import os
import shutil
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch
from conftest import CRLMAZE, SNAKEMAKE, TINY, make_working_copy, planned, run

from crlmaze.analysis.data import load_results
from crlmaze.errors import DamagedRunError, InputError
from crlmaze.files import PACKAGE
from crlmaze.runs.checkpoints import load_weights

pytestmark = pytest.mark.xdist_group("reruns")

MINE = """
scenarios: [tiny, other]
strategies: [naive, anchor]
strategy_settings:
  anchor: {class: "examples/slow_anchor.py:SlowAnchor", every: 2}
"""
CONFIG = ["--configfile", "config/smoke.yaml", "mine.yaml"]
RUNS = Path("results/smoke/runs")
EVERY = {
    f"{scenario}/{strategy}/0" for scenario in ("tiny", "other") for strategy in ("naive", "anchor")
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = make_working_copy(tmp_path_factory.mktemp("reruns"))
    (folder / "maps/other.yaml").write_text(TINY + "  - {test_only: true, light: 99}\n")
    (folder / "mine.yaml").write_text(MINE)
    run([*SNAKEMAKE, "unpublished", *CONFIG, "--cores", "2"], folder)
    return folder


@pytest.fixture(autouse=True)
def copy(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))


def redone(*arguments, **options):
    """The runs that would be trained, and those that would only be evaluated."""
    output = run([*SNAKEMAKE, "-n", *CONFIG, *arguments], **options)
    trained, evaluated = planned(output, "train"), planned(output, "evaluate")
    assert trained <= evaluated
    return trained, evaluated - trained


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_a_users_strategy_has_trained():
    log = load_results("results/smoke").log.query("strategy == 'anchor' and scenario == 'tiny'")
    assert log["event"].tolist() == ["", "consolidation"] * 4 and log["penalty"].max() > 0


@pytest.mark.parametrize(
    ("setting", "trained", "evaluated"),
    [
        (
            "scenario_settings={tiny: {training: {discount: 0.9}}}",
            {"tiny/naive/0", "tiny/anchor/0"},
            set(),
        ),
        ("strategy_settings={anchor: {pull: 1}}", {"tiny/anchor/0", "other/anchor/0"}, set()),
        ("strategy_settings={sup: {strength: 1}}", set(), set()),
        ("seeds=2", {run.replace("/0", "/1") for run in EVERY}, set()),
        ("evaluation={episodes: 3}", set(), EVERY),
    ],
)
def test_a_setting_reruns_exactly_what_depends_on_it(setting, trained, evaluated):
    assert redone("--config", setting) == (trained, evaluated)


def test_a_map_reruns_exactly_what_depends_on_it():
    edit("maps/tiny.yaml", "RROCK19", "RROCK13")
    edit("maps/other.yaml", "light: 99", "light: 98")
    assert redone() == ({"tiny/naive/0", "tiny/anchor/0"}, {"other/naive/0", "other/anchor/0"})
    shutil.rmtree("results/smoke/wads")
    assert redone() == ({"tiny/naive/0", "tiny/anchor/0"}, {"other/naive/0", "other/anchor/0"})


def test_times_comments_cores_and_deletions_rerun_nothing():
    for path in [*Path().glob("*/*.yaml"), Path("examples/slow_anchor.py")]:
        path.write_text(path.read_text() + "\n# a comment\n")
    for age, path in enumerate(sorted(Path("results").rglob("*"))):
        os.utime(path, (1e9 + age, 1e9 + age))
    for folder in [".snakemake", *RUNS.glob("*/*/*/weights")]:
        shutil.rmtree(folder)
    assert redone("--cores", "7") == (set(), set())
    shutil.rmtree("results/smoke/wads")
    assert redone() == (set(), set())
    assert redone("--config", "evaluation={episodes: 3}") == (EVERY, set())


def test_changes_to_code_and_engine(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "site/crlmaze")
    for name in ("config", "maps"):
        shutil.copytree(name, package / "shipped" / name)
    options = {"env": os.environ | {"PYTHONPATH": str(package.parent)}}
    edit(package / "analysis/figures.py", "colorblind", "deep")
    edit(package / "agent/a2c.py", "# Unscaled.", "# Raw.")
    edit("examples/slow_anchor.py", "== 0", "== 1")
    assert redone(**options) == ({"tiny/anchor/0", "other/anchor/0"}, set())

    (engine := package.parent / "vizdoom-9.dist-info").mkdir()
    (engine / "METADATA").write_text("Name: vizdoom\nVersion: 9\n")
    (package.parent / "vizdoom").symlink_to(distribution("vizdoom").locate_file("vizdoom"))
    assert redone(**options) == (EVERY, set())
    shutil.rmtree(engine)
    edit(package / "agent/a2c.py", "huber_loss", "mse_loss")
    assert redone(**options) == (EVERY, set())


def test_used_as_a_module_without_our_profile():
    Path("outer.smk").write_text(
        'module crlmaze:\n    snakefile: "workflow/Snakefile"\n    config: config\n'
        "use rule * from crlmaze\n"
    )
    assert redone("--snakefile", "outer.smk") == (set(), set())
    assert redone("--snakefile", "outer.smk", "--config", "evaluation={episodes: 3}") == (
        set(),
        EVERY,
    )


def test_published_runs_can_be_skipped():
    shutil.move(RUNS / "tiny/naive", "results/published/tiny/naive")
    shutil.move(RUNS / "tiny/anchor", "results/published/studies/tiny/anchor")
    shutil.rmtree(RUNS / "other/anchor")
    output = run([*SNAKEMAKE, "unpublished", "-n", *CONFIG])
    assert planned(output, "train") == planned(output, "evaluate") == {"other/anchor/0"}


def test_forcing_a_run_evaluates_it_again():
    assert redone("--forcerun", RUNS / "tiny/naive/seed0/run.json") == ({"tiny/naive/0"}, set())


def test_progress_counts_the_targets_runs_and_a_forced_one_as_unfinished():
    forced, other = (RUNS / f"tiny/{name}/seed0/matrix.csv" for name in ("naive", "anchor"))
    assert "1 of 2 runs finished" in run([*SNAKEMAKE, forced, other, *CONFIG, "--forcerun", forced])


def test_damaged_files_are_left_out_and_made_again():
    matrix, log = RUNS / "tiny/naive/seed0/matrix.csv", RUNS / "other/naive/seed0/log.csv"
    originals = {path: path.read_bytes() for path in (matrix, log)}
    matrix.write_bytes(originals[matrix][:-3])
    log.write_bytes(originals[log].replace(b"\n2,", b"\n7,"))
    with pytest.warns(UserWarning, match="is damaged"):
        assert load_results("results/smoke").runs["strategy"].tolist() == ["anchor"] * 2
    assert redone() == ({"other/naive/0"}, {"tiny/naive/0"})
    run([*SNAKEMAKE, "unpublished", *CONFIG])
    assert {path: path.read_bytes() for path in originals} == originals


def test_damaged_weights_are_never_evaluated():
    weights = RUNS / "tiny/naive/seed0/weights/map1.pt"
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    (RUNS / "tiny/naive/seed0/matrix.csv").unlink()
    assert "map1.pt is damaged" in run([*CRLMAZE, "evaluate", weights.parents[1]], ok=False)
    assert redone() == ({"tiny/naive/0"}, set())


def test_loading_weights_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weight": Payload()}, tmp_path / "weights.pt")
    with pytest.raises(DamagedRunError):
        load_weights(tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()


def test_one_scenario_leaves_the_others_in_the_tables_and_settings_are_never_mixed():
    shutil.rmtree(RUNS / "tiny/naive")
    choice = ["--config", "scenarios=tiny", "scenario_settings={other: {anchor: {pull: 5}}}"]
    output = run([*SNAKEMAKE, "figures", *CONFIG, *choice])
    assert not planned(output, "train")
    assert "other/anchor/seed0 was made under other settings" in output
    table = Path("results/smoke/tables/table2.md").read_text()
    assert (
        "| other | seeds | 1 |  |  | n/a |" in table and "| tiny | seeds | n/a |  |  | 1 |" in table
    )
    assert (RUNS / "other/anchor/seed0/matrix.csv").exists()


def test_reduced_and_full_runs_never_replace_each_other():
    output = run([*SNAKEMAKE, *CONFIG, "--config", "reduced=false"], ok=False)
    assert "holds a reduced run, which these settings would replace" in output


def test_a_run_from_a_later_release_is_not_touched():
    path = RUNS / "tiny/naive/seed0/run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    assert "written by a newer CRLMaze" in run([*SNAKEMAKE, *CONFIG], ok=False)


def test_a_diverging_run_stops_alone_and_the_rest_can_be_published():
    settings = [
        *("scenarios=tiny", "results_dir=results/full", "reduced=false"),
        "strategy_settings={anchor: {learning_rate: 1e30}}",
    ]
    output = run([*SNAKEMAKE, *CONFIG, "--config", *settings], ok=False)
    assert "error: the loss is nan at update 2" in output
    publish = [*CRLMAZE, "publish", "--config", "config/smoke.yaml", "--config", "mine.yaml"]
    assert "reduced settings are not published" in run(publish, ok=False)
    publish += [word for setting in settings for word in ("--set", setting)]
    assert "1 runs added" in run(publish) and "0 runs added" in run(publish)
    assert load_results("results/published").runs["strategy"].tolist() == ["naive"]
    assert not list(Path("results/published").rglob("*.pt"))

    shutil.copytree(RUNS / "tiny/naive/seed0", "results/published/tiny/naive/seed1")
    with pytest.warns(UserWarning, match="is a copy"):
        assert len(load_results("results/published").runs) == 1
    with pytest.raises(InputError, match="no finished runs"):
        load_results("config")
