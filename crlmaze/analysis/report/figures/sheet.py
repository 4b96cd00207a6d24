"""A figure's size, type and margins, made for one or two columns of a paper.

Margins are worked out in inches, because a layout engine takes seconds over many panels.
"""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

NARROW, WIDE = 3.3, 6.9
DPI = 200
# In points. The notes are the smallest type.
TEXT, SMALL = 7.5, 6.5
LINE = 1.25 / 72
MAX_COLUMNS = 4
STYLE: dict[Any, Any] = {
    # Users' titles may hold dollar signs.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    # Publishers refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "savefig.bbox": None,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.family": "DejaVu Sans",
    # Hinting would make text wider in a PNG than it was measured to be.
    "text.hinting": "no_hinting",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlepad": 3,
    "axes.titley": 1.0,
    "lines.linewidth": 1.0,
    "legend.frameon": False,
    **dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize", "legend.fontsize"], TEXT),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], SMALL),
    **{f"{axis}tick.major.{key}": 2 for axis in "xy" for key in ("size", "pad")},
}


class Drawing(NamedTuple):
    name: str
    figure: Figure
    data: pd.DataFrame
    # Those that it shows. Pictures of the maps have none.
    strategies: Sequence[str] = ()


def styled() -> AbstractContextManager[None]:
    """Needed while a figure is drawn and while it is saved, since ticks are made late."""
    return matplotlib.rc_context(STYLE)


def render(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    options: dict[str, Any] = {"metadata": {"CreationDate": None}} if suffix == "pdf" else {}
    with styled():
        figure.savefig(buffer, format=suffix, dpi=DPI, **options)
    return buffer.getvalue()


def pages[T](name: str, items: Sequence[T], most: int) -> Iterator[tuple[str, list[T]]]:
    """The items in about equal parts, for figures called name, name_2 and so on."""
    count = -(-len(items) // most)
    for page in range(count):
        part = items[page * len(items) // count : (page + 1) * len(items) // count]
        yield f"{name}_{page + 1}" if page else name, list(part)


@cache
def text_width(text: str, size: float = TEXT) -> float:
    """In inches."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    return max(measure(line, font, False)[0] for line in text.split("\n")) / 72


def wrap(text: str, inches: float, size: float = TEXT) -> str:
    characters = int(inches * 72 / (0.48 * size))
    while text_width(lines := textwrap.fill(text, characters), size) > inches and characters > 4:
        characters -= 1 + characters // 40
    return lines


def text_height(text: str, size: float = TEXT) -> float:
    return len(text.splitlines()) * size * LINE


def sheet(
    titles: Sequence[str],
    note: str,
    legend: Sequence[tuple[str, Artist]] = (),
    *,
    columns: int = MAX_COLUMNS,
    width: float | None = None,
    height: float = 1.15,
    left: float = 0.55,
    gap: float = 0.4,
    xlabel: str = "",
    ylabel: str = "",
) -> tuple[Figure, list[Axes]]:
    """A panel for each title, with the legend above them and the note below.

    `height` is a panel's; `left` and `gap` are the room for the labels of the vertical axes.
    """
    rows = -(-len(titles) // columns)
    columns = -(-len(titles) // rows)
    width = width or (NARROW if columns == 1 else WIDE)
    panel = (width - left - 0.12 - gap * (columns - 1)) / columns
    titles = [wrap(title, panel + 0.15) for title in titles]
    note = wrap(note, width - 0.1, SMALL)
    labels = [wrap(label, min(width - 0.45, 2.9)) for label, _ in legend]
    across = max(1, int(width // (max(map(text_width, labels), default=0) + 0.38)))
    top = -(-len(labels) // across) * (max(map(text_height, labels), default=0) + 0.01) + 0.05
    bottom = text_height(note, SMALL) + 0.08 + 0.15 * bool(xlabel)
    row = max(map(text_height, titles)) + 0.07 + height + 0.19

    total = top + rows * row + bottom
    figure = Figure(figsize=(width, total))
    panels = []
    for index, title in enumerate(titles):
        x = left + index % columns * (panel + gap)
        y = total - top - (index // columns + 1) * row + 0.19
        axes = figure.add_axes((x / width, y / total, panel / width, height / total))
        axes.set_title(title)
        for axis in (axes.xaxis, axes.yaxis):
            # Otherwise every tick is measured again, to place a label that we do not use.
            axis.set_label_coords(0, 0)
        axes.xaxis.set_major_locator(MaxNLocator(max(3, int(panel * 2)), steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panels.append(axes)
    if legend:
        spacing = {"labelspacing": 0.2, "columnspacing": 1, "handlelength": 1.6, "borderpad": 0}
        spacing |= {"handletextpad": 0.4, "borderaxespad": 0.3}
        handles = [handle for _, handle in legend]
        figure.legend(handles, labels, loc="upper center", ncols=across, **spacing)
    figure.text((left + width) / 2 / width, (bottom - 0.12) / total, xlabel, ha="center")
    middle = (bottom + rows * row / 2) / total
    figure.text(0.03 / width, middle, ylabel, va="center", ha="left", rotation="vertical")
    figure.text(0.05 / width, 0.03 / total, note, va="bottom", size=SMALL, color="0.25")
    return figure, panels
