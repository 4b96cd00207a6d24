"""Pictures of the maps: Figures 1 and 2, and a scenario's preview."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from crlmaze.analysis.report.figures.sheet import NARROW, WIDE, Drawing, render, styled, wrap
from crlmaze.wad.description import Scenario
from crlmaze.wad.maze import Maze

__all__ = ["figure1", "figure2", "preview", "render"]

# One frame from the engine for each map.
Views = NDArray[np.uint8]

MAX_COLUMNS = 6


def _draw_plan(axes: Axes, maze: Maze) -> None:
    axes.add_collection(LineCollection(maze.edges, colors="black", linewidths=0.6))
    x, y = zip(*maze.spawn_points, strict=True)
    axes.scatter(x, y, s=5, color="tab:red", zorder=2)
    axes.set_aspect("equal")
    axes.autoscale_view()


def _draw_view(axes: Axes, frame: Views, title: str) -> None:
    # Unsmoothed, a PDF holds the frame's own pixels.
    axes.imshow(frame, interpolation="none")
    axes.set_title(wrap(title, axes.bbox.width / axes.figure.dpi))


def _map_title(name: str, scenario: Scenario, index: int) -> str:
    return f"{name} M{index + 1}" + " (test only)" * scenario.maps[index].settings.test_only


def _panels(rows: int, columns: int, width: float) -> tuple[Figure, NDArray[Any]]:
    picture, title = 0.73 * width / columns, 0.32
    height = rows * (picture + title)
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.02 / height, "top": 1 - title / height}
    spaces = {"wspace": 0.03, "hspace": title / picture}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spaces)
    for axes in grid.flat:
        axes.set_axis_off()
    return figure, grid


def figure1(scenario: Scenario, views: Views) -> Drawing:
    brightest = int(views.mean(axis=(1, 2, 3)).argmax())
    figure, ((view, plan),) = _panels(1, 2, NARROW)
    maze = scenario.maps[brightest].maze
    _draw_view(view, views[brightest], "The agent's view")
    _draw_plan(plan, maze)
    plan.set_title("Plan and spawn points")
    rows: list[tuple[Any, ...]] = [("wall", *start, *end) for start, end in maze.edges]
    rows += [("spawn point", *point, None, None) for point in maze.spawn_points]
    return Drawing(
        "figure1", figure, pd.DataFrame(rows, columns=["what", "x", "y", "to_x", "to_y"])
    )


def figure2(scenarios: list[tuple[Scenario, Views]], title: Callable[[str], str]) -> Drawing:
    columns = min(MAX_COLUMNS, max(len(views) for _, views in scenarios))
    figure, grid = _panels(len(scenarios), columns, NARROW if columns <= 3 else WIDE)
    rows = []
    for row, (scenario, views) in zip(grid, scenarios, strict=True):
        shown = np.linspace(0, len(views) - 1, min(columns, len(views))).round().astype(int)
        for axes, index in zip(row, shown, strict=False):
            _draw_view(axes, views[index], _map_title(title(scenario.name), scenario, index))
            settings = scenario.maps[index].settings.model_dump(exclude={"maze", "objects"})
            rows.append({"scenario": scenario.name, "map": index + 1} | settings)
    return Drawing("figure2", figure, pd.DataFrame(rows))


def preview(scenario: Scenario, views: Views) -> Figure:
    """Every map's view, followed by its floor plan wherever that changes."""
    panels: list[tuple[int, Maze | None]] = []
    for index, map in enumerate(scenario.maps):
        panels.append((index, None))
        if not index or map.maze is not scenario.maps[index - 1].maze:
            panels.append((index, map.maze))
    columns = min(MAX_COLUMNS, len(panels))
    with styled():
        figure, grid = _panels(-(-len(panels) // columns), columns, 1.7 * columns)
        for axes, (index, maze) in zip(grid.flat, panels, strict=False):
            if maze is None:
                _draw_view(axes, views[index], _map_title(scenario.name, scenario, index))
            else:
                _draw_plan(axes, maze)
                left, bottom, right, top = maze.floor.bounds
                axes.set_title(f"Plan from M{index + 1}, {right - left:.0f} x {top - bottom:.0f}")
    return figure
