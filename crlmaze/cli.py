"""The command line. Commands import what they need, so that each starts quickly."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from crlmaze.config import Experiment
from crlmaze.config.settings import Config
from crlmaze.envs.cores import available_cores
from crlmaze.errors import CRLMazeError
from crlmaze.files import write_atomic
from crlmaze.grid.plan import PUBLISHED, Plan
from crlmaze.grid.resources import MAX_THREADS
from crlmaze.inputs import Layer, parse_yaml, read_yaml
from crlmaze.runs.records import RunRecord
from crlmaze.wad.build import Game, compile_scenario
from crlmaze.wad.description import load_scenario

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
# How the workflow hands a job the settings that it was planned with, whatever is edited meanwhile.
Planned = Annotated[str | None, typer.Option(hidden=True)]


def _experiment(
    files: list[Path] | None, assignments: list[str] | None, planned: str | None = None
) -> Experiment:
    if planned:
        return Experiment([Layer("the workflow's plan", json.loads(planned))], base=False)
    layers = [read_yaml(path) for path in files or []]
    layers += [parse_yaml(text.replace("=", ": ", 1), "--set") for text in assignments or []]
    return Experiment(layers)


def _game(scenario: str, config: Config) -> Game:
    return compile_scenario(load_scenario(scenario, config.maps_dir))


def _threads(threads: int | None) -> int:
    return threads or min(MAX_THREADS, available_cores())


@app.command()
def build(
    scenarios: Annotated[
        list[str] | None, typer.Argument(help="Names or YAML files. Default: the configured ones.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Default: results/wads.")] = None,
    config: ConfigFiles = None,
    set_: Assignments = None,
    planned: Planned = None,
) -> None:
    """Build scenarios' WADs and ViZDoom cfg files."""
    settings = _experiment(config, set_, planned).config
    for game in [_game(scenario, settings) for scenario in scenarios or settings.scenarios]:
        print(game.write(out or settings.results_dir / "wads"))


@app.command()
def train(
    scenario: ScenarioName,
    strategy: Annotated[str, typer.Option(help="A strategy's name.")],
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    config: ConfigFiles = None,
    set_: Assignments = None,
    threads: Threads = None,
    planned: Planned = None,
) -> None:
    """Train one run, or carry on with one that was interrupted."""
    experiment = _experiment(config, set_, planned)
    job = experiment.job(scenario, strategy)
    game = _game(job.scenario, experiment.config)

    from crlmaze.agent.hardware import choose_hardware
    from crlmaze.runs import train as train_run

    hardware = choose_hardware(experiment.config.device, job.training.precision, _threads(threads))
    train_run.train(job, game, seed, out, hardware, experiment.config.checkpoint_seconds)


@app.command()
def evaluate(
    run: RunFolder,
    config: ConfigFiles = None,
    set_: Assignments = None,
    threads: Threads = None,
    planned: Planned = None,
) -> None:
    """Test a run's networks on every map, and write its matrix."""
    settings, record = _experiment(config, set_, planned).config, RunRecord.read(run)
    game = _game(record.scenario, settings)

    from crlmaze.agent.hardware import choose_hardware
    from crlmaze.runs import evaluate as evaluate_run

    hardware = choose_hardware(settings.device, record.training["precision"], _threads(threads))
    evaluate_run.evaluate(run, game, settings.evaluation, hardware)
    print((run / "matrix.csv").read_text(), end="")


@app.command()
def record(
    run: RunFolder,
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
    settings = _experiment(config, set_).config
    game = _game(RunRecord.read(run).scenario, settings)

    from crlmaze.runs.film import film

    print(f"{out}: return {film(run, game, settings, out, map, after, episode, steps):.0f}")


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
    from crlmaze.analysis.report import maps
    from crlmaze.envs.views import render_views

    game = _game(scenario, _experiment(config, set_).config)
    out = (out or Path(f"{game.scenario.name}-preview.png")).with_suffix(".png")
    write_atomic(out, maps.render(maps.preview(game.scenario, render_views(game)), "png"))
    print(out)


@app.command(hidden=True)
def views(scenario: ScenarioArgument, out: Path, planned: Planned = None) -> None:
    """Render a frame of each map, one below the other, for Figures 1 and 2."""
    from crlmaze.envs.views import write_views

    write_views(_game(scenario, _experiment(None, None, planned).config), out)


@app.command(hidden=True)
def aggregate(published: bool = False, planned: Planned = None) -> None:
    """Write the tables and figures. Needs the views."""
    from crlmaze.analysis.report.aggregate import aggregate

    print(*aggregate(Plan(_experiment(None, None, planned)), published), sep="\n")


@app.command()
def status(config: ConfigFiles = None, set_: Assignments = None) -> None:
    """Show how far the grid has come, and the time left."""
    from crlmaze.grid.status import Status

    plan = Plan(_experiment(config, set_))
    print(*Status(plan, plan.runs, plan.need).lines(), sep="\n")


@app.command()
def publish(
    to: Annotated[Path, typer.Option(help="Where the runs are kept.")] = PUBLISHED,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """Copy finished runs, without their weights, to the folder that is committed."""
    from crlmaze.grid.publish import publish

    print(f"{publish(Plan(_experiment(config, set_)), to)} runs added to {to}")


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path()) -> None:
    """Lay out a working copy of the workflow, its settings and the maps."""
    from crlmaze.grid.working_copy import lay_out

    lay_out(folder)
    print(f"Ready. In {folder}, try: snakemake --configfile config/quick.yaml")


@app.command()
def artwork() -> None:
    """List the textures and sprites that a map may use."""
    from crlmaze.wad.iwad import artwork

    frames: dict[str, str] = {}
    for sprite, frame in sorted(artwork().sprite_frames):
        frames[sprite] = frames.get(sprite, "") + frame
    print("Textures:", *sorted(artwork().surfaces))
    print("\nSprites and their frames:", *(f"{name}:{each}" for name, each in frames.items()))


@app.command()
def bench(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    seconds: Annotated[
        float, typer.Option(min=0, max=3600, help="Time given to each measurement.")
    ] = 12,
    cores: Annotated[int, typer.Option(min=1, help="Cores given to each measurement.")] = 1,
    scenario: ScenarioName = "texture",
    only: Annotated[
        list[str] | None, typer.Option(help="Take just this measurement. Repeatable.")
    ] = None,
    config: ConfigFiles = None,
    set_: Assignments = None,
) -> None:
    """Measure steps per second, and project the hours that the grid needs here."""
    from crlmaze.bench.run import describe, run_benchmark

    report = run_benchmark(Plan(_experiment(config, set_)), scenario, seconds, cores, only or [])
    print(json.dumps(report, indent=1) if as_json else describe(report))


def main() -> None:
    try:
        app(prog_name="crlmaze")
    except (CRLMazeError, OSError) as error:
        sys.exit(f"error: {error}")
