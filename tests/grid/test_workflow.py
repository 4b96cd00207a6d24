"""Real Snakemake: what it plans, and the whole of it on config/smoke.yaml."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import pytest
from conftest import (
    CRLMAZE,
    SNAKEMAKE,
    TINY,
    contents,
    engines_in,
    make_working_copy,
    plan_of,
    planned,
    run,
    with_path,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from crlmaze.analysis.data import load_results
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.grid import reports
from crlmaze.grid.rules import _refuse_repeated_flags
from crlmaze.grid.working_copy import lay_out
from crlmaze.runs.film import DEMO_AGENT

SMOKE = ["--configfile", "config/smoke.yaml"]
shares_smoke = pytest.mark.xdist_group("smoke")


def test_the_default_is_200_runs_seed_by_seed(working_copy):
    output = run(
        [
            *SNAKEMAKE,
            "-n",
            "--cores",
            "32",
            "--resources",
            "gpu=1",
            "mem_mb=128000",
            "allotted_cores=32",
        ]
    )
    assert len(planned(output, "train")) == len(planned(output, "evaluate")) == 200
    jobs = re.findall(r"^rule \w+:.*?seed=(\d+).*?priority: (\d+)", output, re.M | re.S)
    seeds = [int(seed) for seed, _ in sorted(jobs, key=lambda job: -int(job[1]))]
    assert seeds == sorted(list(range(10)) * 40)
    assert not re.search(r"resources:.*\bgpu=|threads: [2-9]", output)


def test_choosing_runs(working_copy):
    choice = [
        "scenarios=Light,texture",
        "strategies=CRL-Sup",
        "seeds=2",
        "override={learning_rate: 1e-4}",
    ]
    assert planned(run([*SNAKEMAKE, "-n", "--config", *choice]), "train") == {
        f"{scenario}/sup/{seed}" for scenario in ("light", "texture") for seed in (0, 1)
    }


def test_bad_settings_and_maps_stop_it_before_any_job(working_copy):
    output = run([*SNAKEMAKE, "--config", "seeds=-2"], ok=False)
    assert "error: --config: seeds: should be greater than or equal to 1, got -2" in output
    Path("maps/light.yaml").write_text("maps: [{wall: NOPE}]")
    assert "error: maps/light.yaml: maps[1].wall: unknown texture" in run(SNAKEMAKE, ok=False)
    assert not Path("results").exists()


@pytest.mark.parametrize("flags", ["--config a=1 --config b=2", "--configfile=a --configfiles b"])
def test_a_flag_whose_first_value_snakemake_would_drop_is_refused(flags):
    with pytest.raises(InputError, match="is given twice"):
        _refuse_repeated_flags(["snakemake", *flags.split()])


@pytest.mark.parametrize(
    ("study", "runs"), [("same_start", 6), ("first_term", 24), ("drift", 18), ("tuning", 48)]
)
def test_a_study_has_its_runs(working_copy, study, runs):
    assert len(plan_of(f"config/studies/{study}.yaml").runs) == runs


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """Run in a path with spaces and accents, with many jobs starting at once."""
    folder, scratch = (
        tmp_path_factory.mktemp("smoke") / "café crème",
        tmp_path_factory.mktemp("tmp"),
    )
    lay_out(folder)
    with (folder / "maps/texture.yaml").open("a") as texture:
        texture.write("episode_tics: 100\n")
    command = [*SNAKEMAKE, *SMOKE, "--cores", "5", "--resources", "gpu=1"]
    return folder, scratch, run(command, folder, env=os.environ | {"TMPDIR": str(scratch)})


@shares_smoke
def test_the_smoke_grid_end_to_end(smoke):
    folder, scratch, output = smoke
    out = folder / "results/smoke"
    assert "Execute 5 jobs" in output and "REDUCED tables" in output
    names = [f"tables/table{n}.{suffix}" for n in (2, 3, 4, 5) for suffix in ("csv", "md", "tex")]
    names += [f"figures/figure{n}.{suffix}" for n in (1, 2, 3, 4) for suffix in ("png", "pdf")]
    assert all((out / name).stat().st_size > 50 for name in names)
    assert (out / "tables/table2.md").read_text().startswith("REDUCED")

    results = load_results(out)
    assert (len(results.runs), len(results.matrix), len(results.episodes), len(results.log)) == (
        5,
        39,
        78,
        52,
    )
    means = results.episodes.groupby(["strategy", "trained_through", "tested_on"], sort=False)[
        "return"
    ].mean()
    assert means.tolist() == pytest.approx(results.matrix["mean_return"].tolist(), abs=0.02)

    assert {path.name for path in folder.iterdir()} == {
        ".snakemake",
        "config",
        "examples",
        "maps",
        "results",
        "workflow",
    }
    left = {path.name.split(".tfevents")[0] for path in (out / "runs/texture/sup/seed0").iterdir()}
    assert left == {
        "episodes.csv",
        "evaluation.json",
        "events.out",
        "log.csv",
        "matrix.csv",
        "run.json",
        "weights",
    }
    assert not engines_in(scratch) and not list(scratch.glob("crlmaze*"))
    assert "Nothing to be done" in run([*SNAKEMAKE, *SMOKE], folder)


@shares_smoke
def test_the_command_line_gives_the_workflows_result(smoke, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(smoke[0])
    options = ["--config", "config/smoke.yaml", "--threads", "2"]
    cli("train", "--scenario", "Texture", "--strategy", "CRL-Unsup", "--out", tmp_path, *options)
    cli("evaluate", tmp_path, *options)
    for name in ("log.csv", "episodes.csv", "matrix.csv"):
        assert (tmp_path / name).read_bytes() == (
            smoke[0] / "results/smoke/runs/texture/unsup/seed0" / name
        ).read_bytes()


@shares_smoke
def test_report_status_and_tensorboard(smoke):
    folder = smoke[0]
    run([*SNAKEMAKE, *SMOKE, "--report", "results/report.html"], folder)
    report = (folder / "results/report.html").read_text()
    assert "summary.html" in report and not re.search(
        r"""<(script|link)[^>]+(src|href)=["']http""", report
    )
    status = run([*CRLMAZE, "status", "--config", "config/smoke.yaml", "--set", "seeds=2"], folder)
    assert status == "50% done, 5 of 10 runs finished\n"
    events = EventAccumulator(str(folder / "results/smoke/runs/texture/sup/seed0")).Reload()
    assert [event.value for event in events.Scalars("map")] == [1] * 4 + [2] * 4 + [3] * 4


@shares_smoke
@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_recording(smoke, tmp_path, suffix, cli, monkeypatch):
    monkeypatch.chdir(smoke[0])
    film = tmp_path / f"agent.{suffix}"
    cli("record", "results/smoke/runs/texture/sup/seed0", "--out", film, "--steps", "9")
    frames = imageio.imread(film, index=...)
    assert frames.shape[:3] == (9, 240, 560) and (frames[0] != frames[-1]).any()


def test_the_agent_that_comes_with_the_package_plays_well(working_copy, cli):
    assert int(cli("record", "--steps", "120").split()[-1]) > 0 and DEMO_AGENT.stat().st_size < 3e6
    assert imageio.improps("agent.gif").shape[0] == 120


def test_the_published_runs_redraw_with_no_training(working_copy):
    reports.write(Path("results"), {"tables/table2.md": "of my own runs"}, "", has_own_runs=True)
    output = run([*SNAKEMAKE, "published", "--cores", "1"])
    assert not planned(output, "train") and "Left out" not in output
    assert Path("results/tables/table2.md").read_text() == "of my own runs"
    assert Path("results/published-report/summary.html").stat().st_size < 1_500_000
    assert (
        Path("results/published-report/tables/reproduction.md").read_text()
        == (SHIPPED / "docs/reproduction.md").read_text()
    )


def test_previewing_a_scenario(working_copy, cli):
    assert cli("preview", "maps/tiny.yaml") == "tiny-preview.png\n"
    assert imageio.imread("tiny-preview.png").std() > 30


def test_the_benchmark_reports_every_measurement():
    options = ["--json", "--seconds", "0", "--config", SHIPPED / "config/smoke.yaml"]
    report = json.loads(subprocess.check_output([*CRLMAZE, "bench", *options]))
    rates = report["steps_per_second"]
    assert rates.keys() >= {
        "engine",
        "training",
        "training_consolidated",
        "evaluation",
        "gymnasium",
        "peer",
    }
    assert report["ratios"]["training/peer"] == pytest.approx(
        rates["training"] / rates["peer"], rel=0.05
    )
    assert report["grid"]["runs"] == 5


def test_installed_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run([*pip, "install", *offline, "--target", tmp_path / "site", SHIPPED])
    options = {"cwd": tmp_path, "env": with_path(tmp_path / "site")}
    assert "site/crlmaze/shipped" in run(
        [sys.executable, "-c", "import crlmaze.files as f; print(f.SHIPPED)"], **options
    )
    sources = {path for path in contents(SHIPPED / "crlmaze") if "__pycache__" not in path.parts}
    assert sources <= contents(tmp_path / "site/crlmaze").keys()
    run([*CRLMAZE, "init"], **options)
    (tmp_path / "maps/tiny.yaml").write_text(TINY)
    # Not the paper's network, whose kernels would be compiled again for this copy.
    target, network = "results/smoke/runs/tiny/sup/seed0/matrix.csv", "override={network: impala}"
    run([*SNAKEMAKE, target, *SMOKE, "--config", network], **options)
    assert len((tmp_path / target).read_text().splitlines()) == 5


def test_a_cluster_runs_seed_by_seed_from_a_path_with_a_space(tmp_path):
    folder = make_working_copy(tmp_path / "my étude")
    (folder / "venv").symlink_to(sys.prefix)
    (submit := tmp_path / "submit").write_text('#!/bin/sh\nsh "$1" >&2\necho 1\n')
    submit.chmod(0o755)
    output = run(
        [
            *(
                folder / "venv/bin/python",
                "-m",
                "snakemake",
                "unpublished",
                "--until",
                "train",
                *SMOKE,
            ),
            *("--config", "scenarios=tiny", "strategies=naive", "seeds=2", "override={updates: 1}"),
            *("--profile", "workflow/profiles/generic", "--cluster-generic-submit-cmd", submit),
            *("--jobs", "1", "--seconds-between-status-checks", "1"),
        ],
        folder,
    )
    assert list(dict.fromkeys(re.findall(r"seed=(\d)", output))) == ["0", "1"]
    assert len(list(folder.glob("results/smoke/runs/tiny/naive/*/run.json"))) == 2
