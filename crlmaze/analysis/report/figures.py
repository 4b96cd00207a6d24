"""Figures of results: the paper's 3 and 4, learning curves and heat maps."""

import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crlmaze.analysis.data import OURS, Results, label, scenario_order, strategy_order
from crlmaze.analysis.metrics import map_changes, updates_with
from crlmaze.analysis.report.comparisons import AVERAGE, scenario_groups
from crlmaze.analysis.statistics import MIN_SEEDS, bootstrap, by_seed
from crlmaze.config.parts import STRATEGIES

# The paper's windows, for strategies that have none of their own.
WINDOWS = {"short_window": 6, "long_window": 50}
MAX_ANNOTATED_MAPS = 6
OUR_COLOUR = (0.48, 0.36, 0.72)


def _colours(strategies: list[str]) -> dict[str, tuple[float, float, float]]:
    """A built-in strategy has the same colour in every figure."""
    others = [name for name in strategies if name not in STRATEGIES.built_in]
    theirs = [name for name in STRATEGIES.built_in if name != OURS]
    colours = [
        *seaborn.color_palette("colorblind", len(theirs)),
        OUR_COLOUR,
        *seaborn.color_palette("husl", len(others)),
    ]
    return dict(zip([*theirs, OURS, *others], colours, strict=True))


def _seeds(count: int) -> str:
    return f"{count} seed{'' if count == 1 else 's'}"


def _stacked(scenarios: list[str]) -> tuple[Figure, dict[str, Axes]]:
    figure = Figure(figsize=(10, 0.8 + 2.3 * len(scenarios)), layout="constrained")
    panels = figure.subplots(len(scenarios), squeeze=False)[:, 0]
    panels[-1].set_xlabel("Update")
    for axes in panels:
        axes.set_ylabel("Reward per rollout")
    seaborn.despine(figure)
    return figure, dict(zip(scenarios, panels, strict=True))


def _mark_changes(axes: Axes, log: pd.DataFrame) -> None:
    for index, update in enumerate(map_changes(log)):
        axes.axvline(
            update + 0.5, color="black", linestyle=":", label=None if index else "Map changes"
        )


def _legend(axes: Axes) -> None:
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)


def figure3(results: Results) -> Figure:
    """One run per scenario: the first seed of `unsup`, or failing that of another strategy."""
    figure, panels = _stacked(scenario_order(results.runs["scenario"]))
    for scenario, axes in panels.items():
        run = min(
            (run for _, run, *_ in results.stored if run.scenario == scenario),
            key=lambda run: (run.strategy != "unsup", run.joint, not run.options, run.seed),
        )
        log = results.log
        log = log[
            (log["scenario"] == scenario)
            & (log["strategy"] == run.strategy)
            & (log["seed"] == run.seed)
        ]
        averages = []
        for key, default in WINDOWS.items():
            window = run.options.get(key, default)
            averages.append(log["reward"].rolling(window, min_periods=1).mean())
            axes.plot(
                log["update"], averages[-1], linewidth=1.2, label=f"Average of {window} updates"
            )
        axes.plot(
            log["update"],
            averages[0] - averages[1],
            color="grey",
            linewidth=0.7,
            label="Short minus long",
        )
        if "threshold" in run.options:
            axes.axhline(
                run.options["threshold"],
                color="tab:red",
                linewidth=0.8,
                linestyle="--",
                label="Threshold",
            )
        _mark_changes(axes, log)
        if updates := updates_with(log, "consolidation"):
            style = {"marker": "v", "color": "tab:green", "transform": axes.get_xaxis_transform()}
            axes.scatter(updates, [0.97] * len(updates), label="Consolidations", zorder=3, **style)  # type: ignore[arg-type]
        axes.set_title(f"{label(scenario)}, {label(run.strategy)}, seed {run.seed}", fontsize=10)
        _legend(axes)
    return figure


def figure4(results: Results) -> Figure:
    metrics, groups = results.metrics, scenario_groups(results.metrics)
    strategies = strategy_order(metrics["strategy"])
    joint = set(results.runs.loc[results.runs["joint"], "strategy"])
    bars, colours = [s for s in strategies if s not in joint], _colours(strategies)
    width = 0.8 / max(1, len(bars))
    figure = Figure(
        figsize=(max(7, 2.5 + 0.4 * len(groups) * len(bars)), 4.4), layout="constrained"
    )
    axes = figure.subplots()
    for position, scenarios in enumerate(groups.values()):
        for strategy in strategies:
            scores = by_seed(metrics, strategy, scenarios)
            value, low, high, seeds = bootstrap(scores)
            if not seeds:
                continue
            name = (
                None if label(strategy) in axes.get_legend_handles_labels()[1] else label(strategy)
            )
            if strategy in joint:
                axes.hlines(
                    value,
                    position - 0.42,
                    position + 0.42,
                    colours[strategy],
                    "dashed",
                    label=name or "",
                )
                axes.annotate(
                    f"n={seeds}",
                    (position, value),
                    (0, 3),
                    textcoords="offset points",
                    ha="center",
                    fontsize=7,
                )
                continue
            x = position - 0.4 + width * (bars.index(strategy) + 0.5)
            axes.bar(x, value, 0.92 * width, color=colours[strategy], label=name)
            axes.vlines(x, low, high, "black", linewidth=1.2)
            axes.scatter(
                [x] * seeds,
                scores.mean(axis=1),
                s=6,
                color="black",
                alpha=0.5,
                linewidths=0,
                zorder=3,
            )
            axes.text(
                x, 0.01, f"n={seeds}", transform=axes.get_xaxis_transform(), ha="center", fontsize=7
            )
    axes.use_sticky_edges = False
    axes.margins(y=0.1)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_xticks(range(len(groups)), ["Average" if g == AVERAGE else label(g) for g in groups])
    axes.set_ylabel("A")
    axes.set_title(
        f"Dots are the n seeds; lines are 95% bootstrap intervals, from {MIN_SEEDS} seeds on",
        fontsize=9,
    )
    _legend(axes)
    seaborn.despine(figure)
    return figure


def learning_curves(results: Results) -> Figure:
    figure, panels = _stacked(scenario_order(results.runs["scenario"]))
    colours = _colours(strategy_order(results.runs["strategy"]))
    for scenario, axes in panels.items():
        log = results.log[results.log["scenario"] == scenario]
        for strategy in strategy_order(log["strategy"]):
            rewards = log[log["strategy"] == strategy].pivot(
                index="update", columns="seed", values="reward"
            )
            smooth = rewards.rolling(25, min_periods=1).mean()
            name = f"{label(strategy)}, {_seeds(smooth.shape[1])}"
            axes.plot(smooth.mean(axis=1), color=colours[strategy], linewidth=1.2, label=name)
            axes.fill_between(
                smooth.index,
                smooth.min(axis=1),
                smooth.max(axis=1),
                color=colours[strategy],
                alpha=0.12,
                linewidth=0,
            )
        in_turn = log.dropna(subset="map")
        _mark_changes(
            axes,
            in_turn[in_turn["strategy"] == in_turn["strategy"].min()].drop_duplicates("update"),
        )
        axes.set_title(
            f"{label(scenario)}: average of 25 updates, mean and range over seeds", fontsize=10
        )
        _legend(axes)
    return figure


def heat_maps(results: Results) -> Figure:
    matrix = results.matrix
    scenarios, strategies = scenario_order(matrix["scenario"]), strategy_order(matrix["strategy"])
    figure = Figure(
        figsize=(max(7, 1 + 2.5 * len(strategies)), 0.5 + 2.4 * len(scenarios)),
        layout="constrained",
    )
    grid = figure.subplots(len(scenarios), len(strategies), squeeze=False)
    limit = max(1000, matrix["mean_return"].abs().quantile(0.99))
    for axes in grid.flat:
        axes.set_axis_off()
    for (scenario, strategy), rows in matrix.groupby(["scenario", "strategy"]):
        axes = grid[scenarios.index(str(scenario)), strategies.index(str(strategy))]
        table = rows.pivot_table("mean_return", "trained_through", "tested_on")
        image = axes.imshow(table, cmap="RdBu", vmin=-limit, vmax=limit)
        if table.shape[1] <= MAX_ANNOTATED_MAPS:
            for (row, column), value in np.ndenumerate(table):
                colour = "white" if abs(value) > 0.6 * limit else "black"
                axes.text(
                    column,
                    row,
                    f"{value:.0f}",
                    ha="center",
                    va="center",
                    color=colour,
                    fontsize=min(9, 36 / table.shape[1]),
                )
        every = -(-table.shape[1] // MAX_ANNOTATED_MAPS)
        axes.set_axis_on()
        axes.set_xticks(range(0, table.shape[1], every), [f"M{m}" for m in table.columns[::every]])
        after = [f"M{m}" for m in table.index[::every]] if table.index[0] == 1 else ["all"]
        axes.set_yticks(range(0, table.shape[0], every), after)
        axes.tick_params(labelsize=8, length=0)
        axes.set_title(
            f"{label(str(scenario))}, {label(str(strategy))}, {_seeds(rows['seed'].nunique())}",
            fontsize=9,
        )
    figure.colorbar(
        image, ax=grid, shrink=0.8, aspect=10 * len(scenarios) + 10, label="Mean test return"
    )
    figure.supylabel("Trained through", fontsize=10)
    figure.supxlabel("Tested on", fontsize=10)
    return figure
