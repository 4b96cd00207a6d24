"""The commands that users type."""

# Each command waits only for the libraries that it uses.
__lazy_modules__ = [
    "crlmaze.agent.hardware",
    "crlmaze.analysis.report.maps",
    "crlmaze.bench.run",
    "crlmaze.envs.views",
    "crlmaze.runs.evaluate",
    "crlmaze.runs.film",
    "crlmaze.runs.train",
]

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from crlmaze.agent.hardware import Hardware, choose_hardware
from crlmaze.analysis.report.maps import preview as draw_preview
from crlmaze.analysis.report.maps import render
from crlmaze.bench.run import describe, run_benchmark
from crlmaze.config import Experiment
from crlmaze.config.settings import Config, Evaluation, Job
from crlmaze.envs.cores import available_cores
from crlmaze.envs.views import render_views
from crlmaze.errors import DamagedRunError
from crlmaze.files import RELEASED, refuse_foreign, write_atomic, write_picture
from crlmaze.grid import limits
from crlmaze.grid.plan import PUBLISHED, Plan
from crlmaze.grid.publish import publish as publish_runs
from crlmaze.grid.resources import MAX_THREADS
from crlmaze.grid.status import Status
from crlmaze.grid.superseded import remove as remove_superseded
from crlmaze.grid.superseded import superseded as find_superseded
from crlmaze.grid.working_copy import FOLDERS, lay_out
from crlmaze.inputs import parse_yaml, read_yaml
from crlmaze.runs.evaluate import evaluate as evaluate_run
from crlmaze.runs.film import Shot, film_demo_agent, film_run
from crlmaze.runs.identity import release
from crlmaze.runs.records import MATRIX, EvaluationRecord, RunRecord
from crlmaze.runs.train import train as train_run
from crlmaze.wad.build import CFG_MARK, WAD_MARK, Game, compile_scenario
from crlmaze.wad.description import load_scenario
from crlmaze.wad.iwad import artwork as read_artwork

app = typer.Typer(
    help="Continual reinforcement learning in 3D non-stationary mazes.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFiles = Annotated[
    list[Path] | None,
    typer.Option("--config", metavar="FILE", help="YAML laid over config/config.yaml. Repeatable."),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="As Snakemake's --config, e.g. override='{updates: 50}'."
    ),
]
ScenarioName = Annotated[str, typer.Option("--scenario", help="A scenario's name.")]
ScenarioArgument = Annotated[str, typer.Argument(help="A scenario's name, or its YAML file.")]
RunFolder = Annotated[Path, typer.Argument(help="A run's folder.")]
Threads = Annotated[
    int | None, typer.Option(min=1, max=64, help=f"Default: the cores, up to {MAX_THREADS}.")
]


def _experiment(files: list[Path] | None, assignments: list[str] | None) -> Experiment:
    layers = [read_yaml(path, may_be_empty=True) for path in files or []]
    layers += [parse_yaml(text.replace("=", ": ", 1), "--set") for text in assignments or []]
    experiment = Experiment(layers)
    for note in experiment.notes:
        print(f"note: {note}", file=sys.stderr)
    return experiment


def _game(scenario: str, config: Config) -> Game:
    return compile_scenario(load_scenario(scenario, config.maps_dir))


def _hardware(config: Config, job: Job, threads: int | None) -> Hardware:
    threads = threads or min(MAX_THREADS, available_cores(), limits.cores() or MAX_THREADS)
    return choose_hardware(config.device, job.training.precision, threads)


@app.command()
def build(
    scenarios: Annotated[
        list[str] | None, typer.Argument(help="Names or YAML files. Default: the configured ones.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Default: results/wads.")] = None,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """Build scenarios' WADs and ViZDoom cfg files."""
    settings = _experiment(config, set_).config
    for game in [_game(scenario, settings) for scenario in scenarios or settings.scenarios]:
        folder = out or settings.results_dir / "wads"
        for path, mark in zip(game.files(folder), (WAD_MARK, CFG_MARK), strict=True):
            refuse_foreign(path, mark)
        print(game.write(folder))


@app.command()
def train(
    scenario: ScenarioName,
    strategy: Annotated[str, typer.Option(help="A strategy's name.")],
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    config: ConfigFiles = None,
    set_: Assignments = None,
    threads: Threads = None,
) -> None:
    """Train one run, or carry on with one that was interrupted."""
    experiment = _experiment(config, set_)
    job = experiment.job(scenario, strategy)
    game = _game(job.scenario, experiment.config)

    hardware = _hardware(experiment.config, job, threads)
    train_run(job, game, seed, out, hardware, experiment.config.checkpoint_seconds)


@app.command()
def evaluate(
    run: RunFolder,
    config: ConfigFiles = None,
    set_: Assignments = None,
    threads: Threads = None,
    again: Annotated[bool, typer.Option("--again", help="Even if that has been done.")] = False,
) -> None:
    """Test a run's networks on every map, and write its matrix."""
    settings, record = _experiment(config, set_).config, RunRecord.read(run)
    job, game = record.job(), _game(record.scenario, settings)
    hardware = _hardware(settings, job, threads)
    evaluate_run(run, job, game, settings.evaluation, hardware, sys.maxsize if again else 0)
    print((run / MATRIX).read_text(), end="")


@app.command()
def record(
    run: Annotated[
        Path | None,
        typer.Argument(help="A run's folder. Default: a small agent that comes with CRLMaze."),
    ] = None,
    out: Annotated[Path, typer.Option(help="A .gif or .mp4 file.")] = Path("agent.gif"),
    map: Annotated[
        int | None, typer.Option(min=1, help="The map to play. Default: the one just trained.")
    ] = None,
    after: Annotated[
        int | None,
        typer.Option(min=1, help="Use the network saved after this map. Default: the last."),
    ] = None,
    episode: Annotated[
        int, typer.Option(min=1, max=100_000, help="Which test episode to play.")
    ] = 1,
    steps: Annotated[int | None, typer.Option(min=1, help="Stop early.")] = None,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """Film a trained agent, with its path on the floor plan."""
    shot = Shot(out, map, after, episode, steps)
    earned = _film_run(run, _experiment(config, set_), shot) if run else film_demo_agent(shot)
    print(f"{out}: return {earned:.0f}")


def _film_run(run: Path, experiment: Experiment, shot: Shot) -> float:
    settings, evaluation = experiment.config, experiment.config.evaluation
    if not experiment.is_given("evaluation", "refresh_steps"):
        # So that the film shows an episode of the run's own matrix.
        with suppress(DamagedRunError):
            evaluation = Evaluation(**EvaluationRecord.read(run).settings)
    game = _game(RunRecord.read(run).scenario, settings)
    return film_run(run, game, evaluation, settings.device, shot)


@app.command()
def preview(
    scenario: ScenarioArgument,
    out: Annotated[
        Path | None, typer.Option(help="A .png file. Default: SCENARIO-preview.png.")
    ] = None,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """Check a scenario, and draw each map's view and floor plan."""
    game = _game(scenario, _experiment(config, set_).config)
    out = (out or Path(f"{game.scenario.name}-preview.png")).with_suffix(".png")
    write_picture(out, render(draw_preview(game.scenario, render_views(game)), "png"))
    print(out)


@app.command()
def status(config: ConfigFiles = None, set_: Assignments = None) -> None:
    """Show how far the grid has come, and the time left."""
    plan = Plan(_experiment(config, set_))
    print(*Status(plan, plan.own_runs, lambda run: plan.state(run).need).lines(), sep="\n")
    if borrowed := len(plan.runs) - len(plan.own_runs):
        print(f"Published runs stand in for {borrowed} more.")
    if versions := list(find_superseded(plan)):
        size = sum(version.megabytes for version in versions)
        print(f"Superseded runs: {len(versions)}, {size:.0f} MB; see `crlmaze superseded`.")


@app.command()
def superseded(
    remove: Annotated[bool, typer.Option("--remove", help="Delete them for good.")] = False,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """List the earlier versions of runs, which a change of settings has replaced."""
    plan, sizes = Plan(_experiment(config, set_)), []
    for version in remove_superseded(plan) if remove else find_superseded(plan):
        sizes.append(version.megabytes)
        print(f"{sizes[-1]:9.1f} MB  {version.folder}")
    print(f"{'Removed' if remove else 'Superseded runs'}: {len(sizes)}, {sum(sizes):.0f} MB")


@app.command()
def publish(
    to: Annotated[Path, typer.Option(help="Where the runs are kept.")] = PUBLISHED,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """Copy finished runs, without their weights, to the folder that is committed."""
    added, folder = publish_runs(Plan(_experiment(config, set_)), to)
    print(f"{added} runs added to {folder}")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path(),
    only: Annotated[
        list[str] | None, typer.Option(help=f"Of {', '.join(FOLDERS)}. Repeatable.")
    ] = None,
) -> None:
    """Lay out a working copy of the workflow, its settings and the maps."""
    lay_out(folder, only or FOLDERS)
    print(f"Ready. In {folder}, try: snakemake --configfile config/quick.yaml")


@app.command()
def artwork() -> None:
    """List the textures and sprites that a map may use."""
    frames: dict[str, str] = {}
    for sprite, frame in sorted(read_artwork().sprite_frames):
        frames[sprite] = frames.get(sprite, "") + frame
    print("Textures:", *sorted(read_artwork().surfaces))
    print("\nSprites and their frames:", *(f"{name}:{each}" for name, each in frames.items()))


@app.command()
def bench(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    seconds: Annotated[
        float, typer.Option(min=0, max=3600, help="Time given to each measurement.")
    ] = 12,
    cores: Annotated[int, typer.Option(min=1, help="Cores given to each measurement.")] = 1,
    scenario: ScenarioName = "texture",
    strategy: Annotated[str, typer.Option(help="The strategy to train with.")] = "naive",
    only: Annotated[
        list[str] | None, typer.Option(help="Take just this measurement. Repeatable.")
    ] = None,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """Measure steps per second, and project the hours that the grid needs here."""
    report = run_benchmark(
        Plan(_experiment(config, set_)), scenario, strategy, seconds, cores, only or []
    )
    print(json.dumps(report, indent=1) if as_json else describe(report))


@app.command(hidden=True)
def seal() -> None:
    """For maintainers: declare that the package as it is computes what its revisions say."""
    write_atomic(RELEASED, json.dumps(release(), indent=1) + "\n")
