"""Each scenario and strategy's matrix of test returns, in colour."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from crlmaze.analysis.data import CELL, POSITION
from crlmaze.analysis.report.figures.keys import note
from crlmaze.analysis.report.figures.sheet import SMALL, Drawing, pages, sheet
from crlmaze.analysis.report.subject import Subject
from crlmaze.analysis.report.table import MISSING

MAX_STRATEGIES, MAX_SCENARIOS = 6, 4
# The inches that a cell needs for its number.
CELL_WIDTH = 0.3


def heat_maps(subject: Subject) -> Iterator[Drawing]:
    data = subject.results.matrix.groupby([*CELL, *POSITION], as_index=False)["mean_return"].agg(
        mean_return="mean", seeds="size"
    )
    limit = max(1000, data["mean_return"].abs().quantile(0.99))
    scale = ScalarMappable(Normalize(-limit, limit), "RdBu")
    matrices = dict(list(data.groupby(CELL)))
    parts = [
        [(scenario, strategy) for strategy in names for scenario in scenarios]
        for _, scenarios in pages("", subject.scenarios, MAX_SCENARIOS)
        for _, names in pages("", subject.strategies, MAX_STRATEGIES * (4 // len(scenarios)))
    ]
    for page, (cells,) in pages("heat_maps", parts, 1):
        shown = data.merge(pd.DataFrame(cells, columns=CELL))
        names = list(dict.fromkeys(strategy for _, strategy in cells))
        text = f"Mean test return: red is negative, blue positive, and the darkest ±{limit:.0f}."
        if any(_has_gaps(matrices[cell]) for cell in cells if cell in matrices):
            text += " Grey cells were not tested."
        figure, panels = sheet(
            [f"{subject.title(scenario)}, {subject.label(name)}" for scenario, name in cells],
            note(subject, text, shown, names),
            columns=3 if len(dict(cells)) == 3 else 4,
            height=0.75,
            left=0.45,
            gap=0.3,
            xlabel="Tested on",
            ylabel="Trained through",
        )
        for axes, cell in zip(panels, cells, strict=True):
            if cell in matrices:
                _draw(axes, matrices[cell], scale, subject.is_joint(*cell))
            else:
                axes.text(0.5, 0.5, MISSING, ha="center", va="center")
                axes.set_axis_off()
        yield Drawing(page, figure, shown, names)


def _has_gaps(cells: pd.DataFrame) -> bool:
    return len(cells) < cells[POSITION].nunique().prod()


def _draw(axes: Axes, cells: pd.DataFrame, scale: ScalarMappable, is_joint: bool) -> None:
    table = cells.pivot(index="trained_through", columns="tested_on", values="mean_return")
    returns = np.ma.masked_invalid(table.to_numpy())
    # Shows through where a sampled matrix has no cell.
    axes.set_facecolor("0.75")
    rows, columns = returns.shape
    axes.pcolormesh(np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, scale.to_rgba(returns))
    inches = axes.bbox.width / axes.figure.dpi
    if inches / columns >= CELL_WIDTH and rows <= 6:
        for (row, column), value in np.ma.ndenumerate(returns):
            colour = "white" if abs(value) > 0.6 * scale.get_clim()[1] else "black"
            text = f"{value:z.0f}".replace("-", "\N{MINUS SIGN}")
            axes.text(column, row, text, ha="center", va="center", color=colour, size=SMALL)
    across, down = range(0, columns, -(-columns // 5)), range(0, rows, -(-rows // 5))
    axes.set_xticks(across, [f"M{map + 1}" for map in across])
    axes.set_yticks(down, ["all"] if is_joint else [f"M{map + 1}" for map in down])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
