"""The commands that the workflow's rules call, on the files that its plan has written."""

# Each command waits only for the libraries that it uses.
__lazy_modules__ = [
    "crlmaze.analysis.report.aggregate",
    "crlmaze.envs.protocol",
    "crlmaze.envs.views",
]

import json
from enum import StrEnum
from pathlib import Path

import typer

from crlmaze.agent.cards import usable_cards
from crlmaze.analysis.report.aggregate import aggregate as write_report
from crlmaze.config import Experiment
from crlmaze.envs.protocol import random_returns
from crlmaze.envs.views import write_views
from crlmaze.files import write_atomic
from crlmaze.grid.gpus import parse_cards
from crlmaze.grid.jobs import Machine, PlannedRun, read_game
from crlmaze.grid.plan import Plan
from crlmaze.inputs import Layer

app = typer.Typer(rich_markup_mode=None)


class Source(StrEnum):
    OWN = "own"
    PUBLISHED = "published"


@app.command()
def train(
    settings: Path,
    maps: Path,
    seed: int,
    folder: Path,
    after: int = 0,
    device: str = "cpu",
    cards: str = "[]",
    threads: int = 1,
    checkpoint_seconds: float = 45,
) -> None:
    machine = Machine(device, parse_cards(cards), threads)
    PlannedRun(settings, maps, seed, folder).train(after, machine, checkpoint_seconds)


@app.command()
def reuse(settings: Path, maps: Path, seed: int, folder: Path, twin: Path) -> None:
    PlannedRun(settings, maps, seed, folder).reuse(twin)


@app.command()
def evaluate(
    settings: Path,
    maps: Path,
    seed: int,
    folder: Path,
    after: int = 0,
    device: str = "cpu",
    cards: str = "[]",
    threads: int = 1,
) -> None:
    machine = Machine(device, parse_cards(cards), threads)
    PlannedRun(settings, maps, seed, folder).evaluate(after, machine)


@app.command()
def wads(folder: Path, maps: list[Path]) -> None:
    for file in maps:
        read_game(file).write(folder)


@app.command()
def views(maps: Path, out: Path) -> None:
    """Render a frame of each map, one below the other, for Figures 1 and 2."""
    write_views(read_game(maps), out)


@app.command()
def random_play(maps: Path, episodes: int, out: Path) -> None:
    """Write each map's mean return under uniformly random actions."""
    write_atomic(out, json.dumps(random_returns(read_game(maps), episodes)))


@app.command()
def aggregate(
    config: Path, views: list[Path], source: Source = Source.OWN, only_chosen: bool = False
) -> None:
    """With --only-chosen, a `strategies` that the user gave chooses and orders what is shown."""
    base, overlays = (
        [Layer(*layer[:2]) for layer in group] for group in json.loads(config.read_bytes())
    )
    experiment = Experiment(overlays, base)
    by_scenario = {path.parents[1].name: path for path in views}
    only_chosen = only_chosen and experiment.is_given("strategies")
    write_report(Plan(experiment), by_scenario, source is Source.PUBLISHED, only_chosen)


@app.command()
def cards() -> None:
    print(json.dumps(list(usable_cards())))
