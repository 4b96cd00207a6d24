"""Figures from the logs: learning curves, tests in training, plasticity."""

from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from crlmaze.analysis.data import CELL
from crlmaze.analysis.metrics import map_changes, visits
from crlmaze.analysis.report.figures.keys import MAX_LINES, colours, legend, note
from crlmaze.analysis.report.figures.moving_averages import DOTTED, figure3, mark_changes
from crlmaze.analysis.report.figures.sheet import SMALL, Drawing, pages, sheet
from crlmaze.analysis.report.notes import listed
from crlmaze.analysis.report.subject import Subject
from crlmaze.runs.records import Stored

PLASTICITY = {
    "dormant_share": "dormant share",
    "effective_rank": "effective rank",
    "weight_norm": "weight norm",
    "gradient_norm": "gradient norm",
}
TEST_PREFIX = "test_map"
# A longer curve is averaged over equal stretches of updates.
MAX_POINTS = 100
MAX_PANELS = 16
MAX_NAMED_MAPS = 10
STEPS = "Environment steps"
MEAN_AND_RANGE = "Mean and range over seeds."


def curve_figures(subject: Subject) -> Iterator[Drawing]:
    if not subject.results.logs:
        return
    yield figure3(subject)
    returns = _curves(subject, ["episode_return"])
    text = f"{MEAN_AND_RANGE} {DOTTED}"
    yield from _by_strategy(subject, "learning_curves", returns, {"episode_return": ""}, text)
    if len(signs := _curves(subject, list(PLASTICITY))):
        yield from _by_strategy(subject, "plasticity", signs, PLASTICITY, text)
    columns = {column for log in subject.results.logs.values() for column in log}
    if tests := sorted(column for column in columns if column.startswith(TEST_PREFIX)):
        yield from _continual_evaluation(subject, _curves(subject, tests))


def _steps_per_update(entry: Stored) -> int:
    return entry.run.training["instances"] * entry.run.training["rollout_steps"]


def _curves(subject: Subject, measures: list[str]) -> pd.DataFrame:
    """Each of these columns of the logs against environment steps, over each cell's seeds."""
    frames = []
    for cell, runs in subject.cells.items():
        logs = {
            e.run.seed: subject.results.logs[e.key] for e in runs if e.key in subject.results.logs
        }
        if not logs or not any(measure in log for log in logs.values() for measure in measures):
            continue
        log = pd.concat(logs, names=["seed"]).reindex(columns=["update", *measures]).droplevel(1)
        points = log.melt("update", var_name="measure", ignore_index=False).dropna().reset_index()
        frames.append(
            points.assign(
                **dict(zip(CELL, cell, strict=True)),
                stretch=(points["update"] - 1) // -(-log["update"].max() // MAX_POINTS),
                steps=points["update"] * _steps_per_update(runs[0]),
            )
        )
    if not frames:
        return pd.DataFrame()
    keys = [*CELL, "measure", "stretch"]
    by_seed = pd.concat(frames).groupby([*keys, "seed"])[["steps", "value"]].mean()
    summaries = {"mean": "mean", "low": "min", "high": "max", "seeds": "size"}
    curves = by_seed.groupby(keys).agg(
        steps=("steps", "mean"), **{name: ("value", how) for name, how in summaries.items()}
    )
    return curves.droplevel("stretch").reset_index()


def _line(axes: Axes, curve: pd.DataFrame, colour: Any, style: str = "-") -> None:
    x = curve["steps"].to_numpy()
    marker = "." if len(curve) < 10 else ""
    axes.plot(x, curve["mean"].to_numpy(), linestyle=style, color=colour, marker=marker, lw=0.8)
    low, high = curve["low"].to_numpy(), curve["high"].to_numpy()
    outline = np.column_stack([np.r_[x, x[::-1]], np.r_[low, high[::-1]]])
    axes.add_collection(PolyCollection([outline], color=colour, alpha=0.13, linewidth=0))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _changes(subject: Subject, entry: Stored) -> list[float]:
    """In environment steps."""
    updates = map_changes(subject.results.logs[entry.key])
    return [update * _steps_per_update(entry) for update in updates]


def _say_if_empty(axes: Axes) -> None:
    if not axes.lines:
        axes.text(0.5, 0.5, "Nothing logged", ha="center", size=SMALL, transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])


def _by_strategy(
    subject: Subject, name: str, data: pd.DataFrame, measures: dict[str, str], text: str
) -> Iterator[Drawing]:
    """A panel for each scenario and measure, with a line for each strategy."""
    colour, curves = colours(subject), dict(list(data.groupby([*CELL, "measure"])))
    is_single = len(measures) == 1
    parts = [
        (names, scenarios)
        for _, names in pages(name, subject.trained_here, MAX_LINES)
        for _, scenarios in pages(name, subject.scenarios, 8 if is_single else 4)
    ]
    for page, ((names, scenarios),) in pages(name, parts, 1):
        shown = data[data["strategy"].isin(names) & data["scenario"].isin(scenarios)]
        places = [(scenario, measure) for scenario in scenarios for measure in measures]
        logged = set(shown["strategy"])
        silent = listed(subject.title(s) for s in names if s not in logged)
        figure, panels = sheet(
            [", ".join(filter(None, [subject.title(s), measures[m]])) for s, m in places],
            note(subject, text + f" Nothing logged by {silent}." * bool(silent), shown, names),
            legend(subject, names),
            columns=2 if is_single else len(measures),
            height=1.4 if is_single else 1.0,
            xlabel=STEPS,
            ylabel="Episode return" * is_single,
        )
        for axes, (scenario, measure) in zip(panels, places, strict=True):
            schedules = {}
            for strategy in (s for s in names if (scenario, s, measure) in curves):
                _line(axes, curves[scenario, strategy, measure], colour[strategy])
                if changes := _changes(subject, subject.cells[scenario, strategy][0]):
                    schedules[tuple(changes)] = colour[strategy]
            for each, tint in schedules.items():
                mark_changes(axes, list(each), tint if len(schedules) > 1 else "black")
            _say_if_empty(axes)
        yield Drawing(page, figure, shown, names)


def _continual_evaluation(subject: Subject, data: pd.DataFrame) -> Iterator[Drawing]:
    """A panel for each scenario and strategy, with a line for each map."""
    data = data.assign(map=data["measure"].str.removeprefix(TEST_PREFIX).astype(int))
    data = data.drop(columns="measure").sort_values([*CELL, "map", "steps"])
    curves, maps = dict(list(data.groupby(CELL))), int(data["map"].max())
    tints = matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, maps))
    if maps <= MAX_NAMED_MAPS:
        tints = matplotlib.colormaps["tab10"](np.arange(maps))
    named = range(0, maps, -(-maps // MAX_NAMED_MAPS))
    key: list[tuple[str, Artist]] = [(f"M{m + 1}", Line2D([], [], color=tints[m])) for m in named]
    tested = {strategy for _, strategy in curves} | subject.failing
    cells = [
        (scenario, strategy)
        for strategy in subject.trained_here
        for scenario in subject.scenarios
        if strategy in tested and subject.expects(strategy, [scenario])
    ]
    text = (
        "The shading has the colour of the map in training. A repeated map keeps its first number, "
        f"and test-only maps are dashed. {MEAN_AND_RANGE}"
    )
    shown_names = list(dict.fromkeys(strategy for _, strategy in cells))
    most = max(1, MAX_PANELS // len(dict(cells)))
    for page, names in pages("continual_evaluation", shown_names, most):
        part = [cell for cell in cells if cell[1] in names]
        shown = data.merge(pd.DataFrame(part, columns=CELL))

        figure, panels = sheet(
            [f"{subject.title(scenario)}, {subject.label(name)}" for scenario, name in part],
            note(subject, text, shown, names),
            key,
            xlabel=STEPS,
            ylabel="Test return",
        )
        for axes, cell in zip(panels, part, strict=True):
            if cell in curves:
                _draw_maps(axes, subject, subject.cells[cell][0], curves[cell], tints)
                axes.update_datalim([(0, data["low"].min()), (0, data["high"].max())])
            _say_if_empty(axes)
        yield Drawing(page, figure, shown, names)


def _draw_maps(
    axes: Axes, subject: Subject, entry: Stored, curves: pd.DataFrame, tints: np.ndarray
) -> None:
    run = entry.run
    first = {place: places[0] for places in visits(run.map_digests) for place in places}
    edges = [0, *_changes(subject, entry), run.steps]
    for place in () if run.joint else range(run.trained_maps):
        axes.axvspan(*edges[place : place + 2], color=tints[first[place]], alpha=0.1, linewidth=0)
    for map, curve in curves.groupby("map"):
        if first.get(place := map - 1, place) == place:
            _line(axes, curve, tints[place], "-" if place < run.trained_maps else "--")
    axes.set_xlim(0, edges[-1])
