"""Figures of A: the paper's Figure 4, the IQM, head-to-head odds, profiles and sensitivity."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crlmaze.analysis.data import CELL
from crlmaze.analysis.report import estimates
from crlmaze.analysis.report.estimates import INTERVALS, by_cell
from crlmaze.analysis.report.figures.keys import MAX_LINES, colours, legend, note
from crlmaze.analysis.report.figures.sheet import (
    NARROW,
    SMALL,
    WIDE,
    Drawing,
    pages,
    sheet,
    text_height,
    text_width,
    wrap,
)
from crlmaze.analysis.report.subject import AVERAGE, Subject, setting_text
from crlmaze.analysis.report.table import MISSING
from crlmaze.analysis.statistics import NO_ESTIMATE, Estimate, complete, interquartile_mean

MAX_PANELS = 5
# The rows of dots that fit a page, in inches.
DOTS_HEIGHT = 7.6
LABEL_WIDTH = 1.7
MAX_ALL_PAIRS = 6


def score_figures(subject: Subject) -> Iterator[Drawing]:
    means = estimates.estimates(subject)
    if len(subject.strategies) <= MAX_LINES and len(subject.groups) <= MAX_PANELS + 1:
        yield _bars(subject, means)
    else:
        yield from _dot_figures(subject, "figure4", "A", means)
    middles = estimates.estimates(subject, statistic=interquartile_mean)
    yield from _dot_figures(subject, "iqm", "Interquartile mean of A", middles)
    yield from _improvement(subject)
    yield from _profiles(subject)
    for sweep in subject.plan.experiment.sweeps:
        if estimates.sweep_scenarios(subject, sweep):
            yield _sensitivity(subject, sweep)


def _bars(subject: Subject, data: pd.DataFrame) -> Drawing:
    names, groups, colour = subject.strategies, subject.groups, colours(subject)
    text = f"Dots are seeds, and lines are {INTERVALS}."
    if any(subject.is_joint(*cell) for cell in subject.cells):
        text += " Dashed: trained on all maps at once."
    is_wide = len(groups) * len(names) > 10 or len(groups) > 3
    figure, (axes,) = sheet(
        [""],
        note(subject, text, data, names),
        legend(subject, names),
        width=WIDE if is_wide else NARROW,
        height=2.1,
        ylabel="A",
    )
    width = 0.84 / len(names)
    for (group, name), (value, low, high, seeds) in by_cell(data).items():
        centre = list(groups).index(group)
        x = centre - 0.42 + width * (names.index(name) + 0.5)
        if not seeds:
            axes.text(x, 0, MISSING, ha="center", va="bottom", rotation="vertical", size=SMALL)
            continue
        if all(subject.is_joint(scenario, name) for scenario in groups[group]):
            axes.plot([centre - 0.42, centre + 0.42], [value] * 2, "--", color=colour[name])
            axes.plot(x, value, "D", color=colour[name], markersize=5)
        else:
            axes.bar(x, value, 0.9 * width, color=colour[name])
        axes.plot([x, x], [low, high], color="0.15", linewidth=0.6)
        dots = complete(subject.scores(name, groups[group])).mean(axis=1)
        axes.plot([x] * seeds, dots, "o", color="0.1", ms=2.4, markeredgecolor="white", mew=0.25)
    axes.axhline(0, color="black", linewidth=0.6)
    room = (WIDE if is_wide else NARROW) / len(groups) - 0.2
    titles = [wrap(subject.title(group), room, SMALL).split("\n") for group in groups]
    axes.set_xticks(range(len(groups)), [t[0] + "..." * (len(t) > 1) for t in titles])
    axes.set_xlim(-0.5, len(groups) - 0.5)
    return Drawing("figure4", figure, data, names)


def _dot_sheet(
    titles: list[str], labels: list[str], text: str, xlabel: str
) -> tuple[Figure, list[Axes]]:
    """Panels side by side, with a row for each label."""
    figure, panels = sheet(
        titles,
        text,
        columns=MAX_PANELS,
        height=len(labels) * _row_height(labels) + 0.1,
        left=max(text_width(label, SMALL) for label in labels) + 0.12,
        gap=0.14,
        xlabel=xlabel,
    )
    for axes in panels:
        is_first = bool(axes.get_position().x0 == panels[0].get_position().x0)
        axes.set_yticks(range(len(labels) * is_first), labels * is_first)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.grid(axis="x", color="0.9", linewidth=0.5)
        guides = range(0, len(labels), 2)
        axes.hlines(
            guides, 0, 1, "0.95", linewidth=7, zorder=0, transform=axes.get_yaxis_transform()
        )
    return figure, panels


def _row_height(labels: list[str]) -> float:
    return max(text_height(label, SMALL) for label in labels) + 0.025


def _dots(axes: Axes, rows: list[Estimate], colour: list[str]) -> None:
    values, lows, highs, _ = np.array(rows).T
    axes.hlines(range(len(rows)), lows, highs, colour, linewidth=1.3)
    axes.scatter(values, range(len(rows)), 11, colour, zorder=3)
    for row in np.flatnonzero(np.isnan(values)).tolist():
        where = axes.get_yaxis_transform()
        axes.text(0.5, row, MISSING, ha="center", va="center", size=SMALL, transform=where)


def _dot_figures(subject: Subject, name: str, xlabel: str, data: pd.DataFrame) -> Iterator[Drawing]:
    colour, found = colours(subject), by_cell(data)
    room = LABEL_WIDTH if len(subject.groups) == 1 else LABEL_WIDTH + 0.5
    labels = {s: wrap(subject.label(s), room, SMALL) for s in subject.strategies}
    height = DOTS_HEIGHT / -(-len(subject.groups) // MAX_PANELS)
    most = max(1, int(height / _row_height(list(labels.values()))))
    for page, names in pages(name, subject.strategies, most):
        shown = data[data["strategy"].isin(names)]
        text = note(subject, f"Lines are {INTERVALS}.", shown, names)
        titles = [
            _pooled_title(subject, g) if name == "iqm" else subject.title(g) for g in subject.groups
        ]
        figure, panels = _dot_sheet(titles, [labels[s] for s in names], text, xlabel)
        for axes, group in zip(panels, subject.groups, strict=True):
            rows = [found.get((group, s), NO_ESTIMATE) for s in names]
            _dots(axes, rows, [colour[s] for s in names])
            axes.set_xlim(_limits(data[["value", "low", "high"]].stack()))
        yield Drawing(page, figure, shown, names)


def _limits(values: pd.Series) -> tuple[float, float]:
    margin = 0.06 * (values.max() - values.min()) + 1
    return values.min() - margin, values.max() + margin


def _pooled_title(subject: Subject, group: str) -> str:
    return "Pooled" if group == AVERAGE else subject.title(group)


def _improvement(subject: Subject) -> Iterator[Drawing]:
    """Of a few strategies every pair, and of many, each against the first."""
    names, colour, data = subject.strategies, colours(subject), estimates.improvements(subject)
    rivals = names if len(names) <= MAX_ALL_PAIRS else names[:1]
    pairs = [(x, y) for index, y in enumerate(rivals) for x in names[index + 1 :]]
    if not pairs:
        return
    found = by_cell(data)
    is_against_first = len(rivals) == 1
    labels = {
        pair: wrap(" > ".join(map(subject.label, pair[: 2 - is_against_first])), LABEL_WIDTH, SMALL)
        for pair in pairs
    }
    event = f"A is above {subject.label(names[0])}'s" if is_against_first else "this holds for A"
    most = int(DOTS_HEIGHT / _row_height(list(labels.values())))
    for page, part in pages("improvement", pairs, most):
        shown = data.merge(pd.DataFrame(part, columns=["strategy", "beats"]))
        involved = [name for name in names if any(name in pair for pair in part)]
        text = (
            f"How often {event} on the same scenario and seed, of those that both have finished. "
            "Lines are 95% intervals."
        )
        text = note(subject, text, shown, involved)
        figure, (axes,) = _dot_sheet([""], [labels[pair] for pair in part], text, "Probability")
        _dots(axes, [found.get(p, NO_ESTIMATE) for p in part], [colour[x] for x, _ in part])
        axes.axvline(0.5, color="black", linewidth=0.6, linestyle=":")
        axes.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1])
        yield Drawing(page, figure, shown, involved)


def _profiles(subject: Subject) -> Iterator[Drawing]:
    colour, ends = colours(subject), _limits(subject.metrics["A"])
    for page, names in pages("profiles", subject.strategies, MAX_LINES):
        rows = []
        for (group, scenarios), name in ((g, s) for g in subject.groups.items() for s in names):
            scores = complete(subject.scores(name, scenarios))
            rows += [(group, name, x, (scores > x).mean(), len(scores)) for x in np.unique(scores)]
        data = pd.DataFrame(rows, columns=[*CELL, "A", "share_above", "seeds"])
        figure, panels = sheet(
            [_pooled_title(subject, group) for group in subject.groups],
            note(subject, "Performance profiles.", data, names),
            legend(subject, names),
            columns=3,
            xlabel="Threshold on A",
            ylabel="Share of runs above",
        )
        by_group = dict(zip(subject.groups, panels, strict=True))
        for (group, name), steps in data.groupby(CELL, sort=False):
            x, y = [ends[0], *steps["A"], ends[1]], [1, *steps["share_above"], 0]
            by_group[group].step(x, y, where="post", color=colour[name])
        for axes in panels:
            axes.set(xlim=ends, ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
        yield Drawing(page, figure, data, names)


def _sensitivity(subject: Subject, sweep: str) -> Drawing:
    data, colour = estimates.ranking(subject, sweep), colours(subject)
    variants, names = subject.plan.experiment.sweeps[sweep], list(data["strategy"])
    keys = list(variants[names[0]])
    scenarios = ", ".join(map(subject.title, estimates.sweep_scenarios(subject, sweep)))
    text = (
        f"The sweep of {subject.title(sweep)} on {scenarios}. Dots are variants, and crosses have "
        f"failed runs. The line joins the best at each value, with {INTERVALS}."
    )
    figure, panels = sheet(
        keys, note(subject, text, data, names), columns=2, height=1.5, ylabel="A"
    )
    for axes, key in zip(panels, keys, strict=True):
        values = list(dict.fromkeys(variant[key] for variant in variants.values()))
        if all(isinstance(value, float) for value in values):
            values.sort()
        placed = data.assign(x=[values.index(variants[name][key]) for name in names])
        best = placed.dropna(subset="rank").drop_duplicates("x").sort_values("x")
        axes.plot(best["x"], best["value"], color="0.4")
        axes.vlines(best["x"], best["low"], best["high"], "0.4", linewidth=0.6)
        for failed, rows in placed.groupby(placed["strategy"].isin(subject.failing)):
            tints = [colour[name] for name in rows["strategy"]]
            axes.scatter(
                rows["x"], rows["value"], 14, tints, marker="x" if failed else "o", zorder=3
            )
        every = -(-len(values) // 6)
        axes.set_xticks(range(0, len(values), every), map(setting_text, values[::every]))
        axes.set_xlim(-0.5, len(values) - 0.5)
    return Drawing(f"sensitivity_{sweep}", figure, data, names)
