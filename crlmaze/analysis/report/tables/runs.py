"""Tables of how the runs went: which are lacking, where they were made, what they detected."""

from collections.abc import Iterator

import pandas as pd

from crlmaze.analysis.data import CELL, RUN
from crlmaze.analysis.metrics import detection, map_changes, updates_with
from crlmaze.analysis.report.notes import NOT_MADE, brief, seed_ranges
from crlmaze.analysis.report.subject import Subject, source
from crlmaze.analysis.report.table import MISSING, Row, Table, number
from crlmaze.runs.records import Stored

DETECTION_WINDOW = 50
# These raise alarms, so a run of theirs with none has missed every change.
DETECTORS = ("unsup", "bank")
VERSIONS = ("crlmaze", "commit", "vizdoom", "torch")


def run_tables(subject: Subject) -> Iterator[Table]:
    if subject.lacking:
        yield _lacking(subject)
    if subject.stored:
        yield from _detection(subject)
        yield _provenance(subject)


def _lacking(subject: Subject) -> Table:
    data = pd.DataFrame(
        [(*r, error) for r, error in subject.lacking.items()], columns=[*RUN, "error"]
    )
    failed: list[Row] = [[str(run), brief(error)] for run, error in subject.failed.items()]
    unmade: list[Row] = [
        [f"{'/'.join(cell)}, seeds {seed_ranges(seeds)}", NOT_MADE]
        for cell, seeds in data[data["error"] == ""].groupby(CELL, sort=False)["seed"]
    ]
    caption = "The runs that belong in the tables and are not in them."
    return Table("lacking", caption, ["Runs", "Reason"], [failed, unmade], data, compares=False)


def _detection(subject: Subject) -> Iterator[Table]:
    logs = subject.results.logs
    alarms = {run: updates_with(log, "alarm") for run, log in logs.items()}
    alarming = {run.strategy for run in alarms if alarms[run]}
    names = [s for s in subject.strategies if s in alarming or subject.kinds[s] in DETECTORS]
    rows: list[Row] = []
    data = []
    for scenario, strategy in ((c, s) for c in subject.scenarios for s in names):
        runs = [e for e in subject.cells.get((scenario, strategy), []) if e.key in logs]
        if not runs:
            continue
        found = [
            detection(map_changes(logs[e.key], e.run.map_digests), alarms[e.key], DETECTION_WINDOW)
            for e in runs
        ]
        changes = sum(each.changes for each in found)
        delays = pd.Series([delay for each in found for delay in each.delays], dtype=float)
        false = sum(each.false_alarms for each in found) / len(runs)
        data.append((scenario, strategy, len(runs), changes, len(delays), delays.mean(), false))
        rows.append(
            [
                subject.title(scenario),
                subject.label(strategy),
                subject.seed_count(len(runs), strategy, [scenario]),
                f"{len(delays)} of {changes}",
                number(delays.mean(), 1),
                number(false, 1),
            ]
        )
    if rows:
        caption = (
            f"Change detection. An alarm within {DETECTION_WINDOW} updates of a change detects it, "
            "and any other is false. The mean delay is in updates, and false alarms are per run."
        )
        header = ["Scenario", "Strategy", "Seeds", "Detected", "Delay", "False"]
        columns = [*CELL, "seeds", "changes", "detected", "mean_delay", "false_alarms_per_run"]
        frame = pd.DataFrame(data, columns=columns)
        yield Table("detection", caption, header, [rows], frame, names, keys=2)


def _origin(entry: Stored) -> dict[str, str]:
    run = entry.run
    return {
        "source": source(entry),
        "device": f"{run.device}, {run.precision}",
        "versions": ", ".join(f"{n} {run.versions[n]}" for n in VERSIONS if n in run.versions),
        "settings": run.stamp.settings[:8],
        "code": run.stamp.code[:8],
        "wad": run.wad_sha256[:8],
    }


def _provenance(subject: Subject) -> Table:
    frame = pd.DataFrame(
        entry.key._asdict()
        | _origin(entry)
        | {"training_minutes": entry.run.seconds["total"] / 60}
        | {"evaluation_minutes": entry.evaluation.seconds["total"] / 60}
        for scenario in subject.scenarios
        for strategy in subject.strategies
        for entry in subject.cells.get((scenario, strategy), [])
    )
    groups = frame.groupby([*CELL, *_origin(subject.stored[0])], sort=False).agg(
        {"seed": seed_ranges, "training_minutes": "mean", "evaluation_minutes": "mean"}
    )
    rows: list[Row] = [
        [
            subject.title(scenario),
            subject.label(strategy),
            seeds,
            *origin,
            *(number(each, 1) if each else MISSING for each in minutes),
        ]
        for (scenario, strategy, *origin), seeds, *minutes in groups.itertuples()
    ]
    header = ["Scenario", "Strategy", "Seeds", "Source", "Device", "Versions", "Settings", "Code"]
    header += ["WAD", "Training", "Evaluation"]
    caption = "Provenance, with the first digits of each hash, and a run's mean time in minutes."
    return Table("provenance", caption, header, [rows], frame, keys=3, compares=False)
