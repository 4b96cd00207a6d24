"""The paper's Figure 3: the moving averages from which `unsup` tells that the map has changed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from crlmaze.analysis.metrics import map_changes, updates_with
from crlmaze.analysis.report.figures.keys import note
from crlmaze.analysis.report.figures.sheet import Drawing, sheet
from crlmaze.analysis.report.subject import Subject
from crlmaze.runs.records import Stored

# The paper's windows, for strategies that have none of their own.
WINDOWS = {"short_window": 6, "long_window": 50}
LINES: dict[str, dict[str, Any]] = {
    "short": {"label": "Short average", "color": "#56b4e9", "linewidth": 0.5},
    "long": {"label": "Long average", "color": "black"},
    "difference": {"label": "Short minus long", "color": "0.6", "linewidth": 0.4},
    "threshold": {"label": "Threshold", "color": "tab:red", "linewidth": 0.7, "linestyle": "--"},
}
TRIANGLE: dict[str, Any] = {
    "label": "Consolidation",
    "marker": "v",
    "color": "tab:green",
    "ls": "",
    "ms": 4,
}
DOTTED = "Dotted lines are changes of map."


def mark_changes(axes: Axes, changes: list[float], colour: str = "black") -> None:
    # The more there are, the paler, or a long stream's would hide the curves.
    alpha = min(1, 8 / max(1, len(changes)))
    transform = axes.get_xaxis_transform()
    axes.vlines(changes, 0, 1, colour, ":", linewidth=0.6, alpha=alpha, transform=transform)


def figure3(subject: Subject) -> Drawing:
    """One run per scenario: the first seed of `unsup`, or failing that of another strategy."""
    logs, chosen = subject.results.logs, []
    for scenario in subject.scenarios:
        if runs := [e for e in subject.stored if e.run.scenario == scenario and e.key in logs]:
            chosen.append(min(runs, key=_preference))
    keys = [entry.key for entry in chosen]
    names = list(dict.fromkeys(key.strategy for key in keys))
    figure, panels = sheet(
        [f"{subject.title(c)}, {subject.label(s)}, seed {seed}" for c, s, seed in keys],
        note(subject, f"Moving averages of the reward. {DOTTED}", pd.DataFrame(), names),
        [(style["label"], Line2D([], [], **style)) for style in (*LINES.values(), TRIANGLE)],
        columns=2 if len(keys) <= 8 else 3,
        height=1.3,
        xlabel="Update",
        ylabel="Reward per rollout",
    )
    frames = []
    for axes, entry in zip(panels, chosen, strict=True):
        log, options = logs[entry.key], entry.run.options if entry.run.kind == "unsup" else {}
        short, long = (
            log["reward"].rolling(options.get(name, default), min_periods=1).mean()
            for name, default in WINDOWS.items()
        )
        frame = pd.DataFrame(entry.key._asdict() | dict(log[["update", "map", "event"]])).assign(
            short=short,
            long=long,
            difference=short - long,
            threshold=options.get("threshold", np.nan),
        )
        for column, style in LINES.items():
            axes.plot(frame["update"], frame[column], **style)
        mark_changes(axes, [update + 0.5 for update in map_changes(log)])
        updates = updates_with(log, "consolidation")
        axes.plot(updates, [0.97] * len(updates), transform=axes.get_xaxis_transform(), **TRIANGLE)
        frames.append(frame)
    return Drawing("figure3", figure, pd.concat(frames, ignore_index=True), names)


def _preference(entry: Stored) -> tuple[bool, bool, bool, int]:
    run = entry.run
    return run.kind != "unsup", run.joint, not run.options, run.seed
