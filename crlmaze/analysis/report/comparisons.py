"""Tables beyond the paper's: intervals, head-to-head odds, change detection and provenance."""

from itertools import permutations

import numpy as np
import pandas as pd

from crlmaze.analysis.data import CELL, OURS, RUN, Results, label, scenario_order, strategy_order
from crlmaze.analysis.metrics import METRICS, detection, map_changes, updates_with
from crlmaze.analysis.report.markup import MISSING, Row, Table, number
from crlmaze.analysis.statistics import (
    MIN_SEEDS,
    Estimate,
    bootstrap,
    by_seed,
    interquartile_mean,
    mean,
    probability_of_improvement,
)

AVERAGE = "(average)"
DETECTION_WINDOW = 50
INTERVALS = (
    f"Brackets hold 95% bootstrap intervals over seeds. Fewer than {MIN_SEEDS} seeds are too few "
    "for an interval, and below about 10 the intervals are too narrow."
)


def with_interval(estimate: Estimate, digits: int = 0) -> str:
    value, low, high = (number(x, digits) for x in estimate[:3])
    return value if np.isnan(estimate.low) else f"{value} [{low}, {high}]"


def scenario_groups(metrics: pd.DataFrame) -> dict[str, list[str]]:
    """Each scenario alone, then all together."""
    scenarios = scenario_order(metrics["scenario"])
    return {s: [s] for s in scenarios} | ({AVERAGE: scenarios} if len(scenarios) > 1 else {})


def metrics_table(metrics: pd.DataFrame) -> Table:
    columns = {
        name: (title, name, mean) for name, title in METRICS.items() if metrics[name].notna().any()
    }
    columns["A_iqm"] = ("Interquartile mean of A", "A", interquartile_mean)
    sections, data = [], []
    for group, scenarios in scenario_groups(metrics).items():
        rows: list[Row] = []
        for strategy in strategy_order(metrics["strategy"]):
            estimates = {
                name: bootstrap(by_seed(metrics, strategy, scenarios, metric), statistic)
                for name, (_, metric, statistic) in columns.items()
            }
            if seeds := estimates["A"].seeds:
                count = str(seeds) if seeds >= MIN_SEEDS else f"{seeds} (too few for intervals)"
                rows.append(
                    [label(group), label(strategy), count, *map(with_interval, estimates.values())]
                )
                data += [(group, strategy, name, *e) for name, e in estimates.items() if e.seeds]
        sections.append(rows)
    header = ["Scenario", "Strategy", "Seeds", *(title for title, *_ in columns.values())]
    caption = f"{INTERVALS} The average takes the seeds finished in all scenarios."
    frame = pd.DataFrame(data, columns=[*CELL, "metric", *Estimate._fields])
    return Table("metrics", caption, header, [rows for rows in sections if rows], frame)


def improvement_table(metrics: pd.DataFrame) -> Table:
    strategies, scenarios = strategy_order(metrics["strategy"]), scenario_order(metrics["scenario"])
    scores = {strategy: by_seed(metrics, strategy, scenarios) for strategy in strategies}
    odds = {
        (x, y): probability_of_improvement(scores[x], scores[y]) for x, y in permutations(scores, 2)
    }
    texts = {
        pair: f"{with_interval(e, 2)}, n={e.seeds}" if e.seeds else MISSING
        for pair, e in odds.items()
    }
    rows: list[Row] = [[label(x), *(texts.get((x, y), "") for y in strategies)] for x in strategies]
    caption = (
        "The probability that the row's strategy has a higher A than the column's, on the same "
        f"scenario and seed, over the n seeds that both finished in every scenario. {INTERVALS}"
    )
    frame = pd.DataFrame(
        [(*pair, *e) for pair, e in odds.items()], columns=["strategy", "beats", *Estimate._fields]
    )
    return Table("improvement", caption, ["", *map(label, strategies)], [rows], frame)


def detection_table(results: Results) -> Table | None:
    log = results.log
    watching = {run.strategy for _, run, *_ in results.stored if run.kind in ("unsup", OURS)}
    watching.update(log.loc[log["event"].str.contains("alarm"), "strategy"])
    runs = [
        (*key, *detection(map_changes(lines), updates_with(lines, "alarm"), DETECTION_WINDOW))
        for key, lines in log[log["strategy"].isin(watching)].groupby(RUN)
    ]
    if not runs:
        return None
    frame = pd.DataFrame(runs, columns=[*RUN, "changes", "delays", "false_alarms"])
    frame = frame.assign(detected=frame["delays"].map(len), delay=frame["delays"].map(sum))
    totals = frame.groupby(CELL).agg(
        seeds=("seed", "size"),
        changes=("changes", "sum"),
        detected=("detected", "sum"),
        mean_delay=("delay", "sum"),
        false_alarms_per_run=("false_alarms", "mean"),
    )
    totals["mean_delay"] /= totals["detected"]
    totals = totals.reindex(scenario_order(frame["scenario"]), level="scenario").reset_index()
    rows: list[Row] = [
        [
            label(scenario),
            label(strategy),
            str(seeds),
            f"{found} of {changes}",
            number(delay, 1),
            number(false, 1),
        ]
        for scenario, strategy, seeds, changes, found, delay, false in totals.itertuples(
            index=False
        )
    ]
    header = [
        "Scenario",
        "Strategy",
        "Seeds",
        "Changes detected",
        "Mean delay",
        "False alarms per run",
    ]
    caption = (
        f"Change detection. An alarm within {DETECTION_WINDOW} updates of a change detects it, "
        "and any other alarm is false. Delays are in updates."
    )
    return Table("detection", caption, header, [rows], totals)


def provenance_table(results: Results) -> Table:
    facts = [
        {
            "scenario": run.scenario,
            "strategy": run.strategy,
            "device": f"{run.device}, {run.precision}",
            "versions": ", ".join(
                f"{name} {run.versions[name]}" for name in ("crlmaze", "vizdoom", "torch")
            ),
            "settings": run.stamp.settings[:8],
            "code": run.stamp.code[:8],
            "wad": run.wad_sha256[:8],
            "seed": run.seed,
            "training_minutes": run.seconds["total"] / 60,
            "evaluation_minutes": evaluation.seconds["total"] / 60,
        }
        for _, run, evaluation, *_ in results.stored
    ]
    frame = pd.DataFrame(facts)
    groups = frame.groupby(list(frame.columns[:7])).agg(
        {
            "seed": lambda seeds: " ".join(map(str, seeds)),
            "training_minutes": "mean",
            "evaluation_minutes": "mean",
        }
    )
    rows: list[Row] = [
        [*row[:-2], number(row[-2], 1), number(row[-1], 1)]
        for row in groups.reset_index().itertuples(index=False)
    ]
    header = [
        "Scenario",
        "Strategy",
        "Device",
        "Versions",
        "Settings",
        "Code",
        "WAD",
        "Seeds",
        "Training",
        "Evaluation",
    ]
    caption = "Provenance, with the first digits of each hash, and a run's mean time in minutes."
    return Table("provenance", caption, header, [rows], frame)


def comparison_tables(results: Results) -> list[Table]:
    metrics = results.metrics
    tables = [
        metrics_table(metrics),
        improvement_table(metrics) if metrics["strategy"].nunique() > 1 else None,
        detection_table(results),
        provenance_table(results),
    ]
    return [table for table in tables if table]
