"""What real Snakemake does again, and leaves, in a finished grid."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import (
    SNAKEMAKE,
    contents,
    make,
    planned,
    run,
)
from finished_grid import CONFIG, EVERY, ITS_FOLDER, RUNS, TINYS, each, plan

from crlmaze.analysis.data import load_results

pytestmark = pytest.mark.usefixtures("in_a_finished_grid")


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
