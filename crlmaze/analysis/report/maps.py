"""Pictures of the maps: Figures 1 and 2, and a scenario's preview."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from crlmaze.analysis.data import label
from crlmaze.wad.description import Scenario
from crlmaze.wad.maze import Maze

# One frame from the engine for each map.
Views = NDArray[np.uint8]

MAX_COLUMNS = 6


def render(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(
        buffer, format=suffix, dpi=130, metadata={"CreationDate": None} if suffix == "pdf" else None
    )
    # The layout has been worked out, and the next format can reuse it.
    figure.set_layout_engine("none")
    return buffer.getvalue()


def draw_plan(axes: Axes, maze: Maze) -> None:
    axes.add_collection(LineCollection(maze.edges, colors="black", linewidths=0.9))
    x, y = zip(*maze.spawn_points, strict=True)
    axes.scatter(x, y, s=14, color="tab:red", zorder=2)
    axes.set_aspect("equal")
    axes.autoscale_view()
    axes.set_axis_off()


def _draw_view(axes: Axes, frame: Views, title: str) -> None:
    axes.imshow(frame)
    axes.set_title(title, fontsize=9)
    axes.set_axis_off()


def _map_title(scenario: Scenario, index: int) -> str:
    suffix = " (test only)" if scenario.maps[index].settings.test_only else ""
    return f"{label(scenario.name)} M{index + 1}{suffix}"


def _panels(rows: int, columns: int) -> tuple[Figure, NDArray[Any]]:
    figure = Figure(figsize=(2.5 * columns, 2.1 * rows))
    # Fixed margins, because a layout engine takes seconds over many panels.
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.05 / rows, "top": 1 - 0.12 / rows}
    grid = figure.subplots(
        rows, columns, squeeze=False, gridspec_kw=margins | {"wspace": 0.03, "hspace": 0.18}
    )
    for axes in grid.flat:
        axes.set_axis_off()
    return figure, grid


def figure1(scenario: Scenario, views: Views) -> Figure:
    brightest = int(views.mean(axis=(1, 2, 3)).argmax())
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    view, plan = figure.subplots(1, 2, width_ratios=[4, 3])
    _draw_view(view, views[brightest], "The agent's view")
    draw_plan(plan, scenario.maps[brightest].maze)
    plan.set_title("Floor plan and spawn points", fontsize=9)
    return figure


def figure2(scenarios: list[tuple[Scenario, Views]]) -> Figure:
    columns = min(MAX_COLUMNS, max(len(views) for _, views in scenarios))
    figure, grid = _panels(len(scenarios), columns)
    for row, (scenario, views) in zip(grid, scenarios, strict=True):
        shown = np.linspace(0, len(views) - 1, min(columns, len(views))).round().astype(int)
        for axes, index in zip(row, shown, strict=False):
            _draw_view(axes, views[index], _map_title(scenario, index))
    return figure


def preview(scenario: Scenario, views: Views) -> Figure:
    """Every map's view, followed by its floor plan wherever that changes."""
    panels: list[tuple[int, Maze | None]] = []
    for index, map in enumerate(scenario.maps):
        panels.append((index, None))
        if not index or map.maze is not scenario.maps[index - 1].maze:
            panels.append((index, map.maze))
    columns = min(MAX_COLUMNS, len(panels))
    figure, grid = _panels(-(-len(panels) // columns), columns)
    for axes, (index, maze) in zip(grid.flat, panels, strict=False):
        if maze is None:
            _draw_view(axes, views[index], _map_title(scenario, index))
        else:
            draw_plan(axes, maze)
            left, bottom, right, top = maze.floor.bounds
            axes.set_title(
                f"Plan from M{index + 1}, {right - left:.0f} x {top - bottom:.0f}", fontsize=9
            )
    return figure
