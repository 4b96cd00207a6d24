"""What a reader must know of a table or figure: whose runs, which are lacking, what differs.

Captions give it briefly, and CSV files give all of it in columns.
"""

from collections.abc import Collection, Iterable
from itertools import groupby
from statistics import multimode

import pandas as pd

from crlmaze.analysis.comparability import MAPS, Difference
from crlmaze.analysis.data import CELL
from crlmaze.analysis.report.subject import (
    AVERAGE,
    FAILED_MARK,
    PUBLISHED_MARK,
    Subject,
    ordered,
    setting_text,
    source,
)
from crlmaze.config.settings import EXTERNAL
from crlmaze.runs.records import Run

REDUCED = "REDUCED SETTINGS: not the paper's experiment."
NOT_MADE = "not made yet"
MAX_LISTED = 6
MAX_FAILURES = 10
MAX_ERROR_LENGTH = 160


def listed(items: Iterable[str], separator: str = ", ", most: int = MAX_LISTED) -> str:
    items = list(items)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def brief(error: str) -> str:
    error = " ".join(error.split())
    return error if len(error) <= MAX_ERROR_LENGTH else f"{error[:MAX_ERROR_LENGTH]}..."


def seed_ranges(seeds: Iterable[int]) -> str:
    """Such as "0-2, 5"."""
    blocks = groupby(enumerate(sorted(seeds)), lambda pair: pair[1] - pair[0])
    spans = ([seed for _, seed in block] for _, block in blocks)
    return ", ".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)


def notes(subject: Subject, strategies: Collection[str], compares: bool = True) -> str:
    """For a table or figure of these strategies."""
    runs = [entry for entry in subject.stored if entry.run.strategy in strategies]
    borrowed = [run for run in subject.borrowed if run.strategy in strategies]
    failures: dict[str, list[str]] = {}
    failed = [run for run in subject.failed if run.strategy in strategies]
    for run in failed[:MAX_FAILURES]:
        failures.setdefault(brief(subject.failed[run]), []).append(str(run))
    unmade = [r for r, error in subject.lacking.items() if r.strategy in strategies and not error]
    outside = ordered((e.run.strategy for e in runs if e.run.kind == EXTERNAL), strategies)

    sentences = ["Source: CRLMaze's published runs" if subject.is_published else "Source: own runs"]
    if borrowed:
        sentences[0] += f" and, marked {PUBLISHED_MARK}, CRLMaze's published runs"
        marked = {run.strategy for run in borrowed}
        if len(borrowed) < sum(entry.run.strategy in marked for entry in runs):
            sentences[0] += f" ({describe(subject, borrowed)})"
    if failures:
        causes = [f"{', '.join(names)} ({error})" for error, names in failures.items()]
        if len(failed) > MAX_FAILURES:
            causes.append(f"and {len(failed) - MAX_FAILURES} more, named in the CSV")
        sentences.append(f"FAILED, and in no mean ({FAILED_MARK}): {'; '.join(causes)}")
    if unmade:
        sentences.append(f"{NOT_MADE.capitalize()}: {describe(subject, unmade)}")
    if subject.left_out:
        sentences.append(f"Stored runs left out: {len(subject.left_out)} (see summary.html)")
    if outside:
        sentences.append(f"Trained outside the workflow: {listed(map(subject.title, outside))}")
    if sampled := {e.run.scenario for e in runs if "matrix" in e.evaluation.settings}:
        titles = listed(map(subject.title, ordered(sampled, subject.scenarios)))
        sentences.append(f"On {titles}, A is estimated from a sample of the matrix")
    if compares:
        sentences += _unlike(subject, strategies) + subject.code_conflicts
    return " ".join(f"{sentence}." for sentence in sentences)


def usual_seeds(counts: Iterable[int]) -> int:
    """The commonest count but 0, and of equally common ones the largest."""
    return max(multimode(filter(None, counts)), default=0)


def seeds_note(subject: Subject, data: pd.DataFrame) -> str:
    """The usual number of seeds in a figure's data, and the exceptions."""
    counts = data.loc[data["seeds"] > 0, ["strategy", "seeds"]].drop_duplicates()
    if counts.empty:
        return ""
    usual = usual_seeds(counts["seeds"])
    exceptions = [
        f"{count} for {listed(map(subject.title, rows['strategy']))}"
        for count, rows in counts[counts["seeds"] != usual].groupby("seeds")
    ]
    but = f", but in places {listed(exceptions, '; ')}" if exceptions else ""
    return f"n={usual} seed{'s' * (usual != 1)}{but}."


def describe(subject: Subject, runs: Iterable[Run]) -> str:
    """Runs in few words, such as "Sup, Unsup on Light, seeds 3-9"."""
    seeds: dict[tuple[str, str], list[int]] = {}
    for scenario, strategy, seed in runs:
        seeds.setdefault((strategy, scenario), []).append(seed)
    scenarios: dict[tuple[str, str], list[str]] = {}
    for (strategy, scenario), each in seeds.items():
        text = f"seed{'s' * (len(each) > 1)} {seed_ranges(each)}"
        scenarios.setdefault((strategy, text), []).append(scenario)
    strategies: dict[str, list[str]] = {}
    for (strategy, text), names in scenarios.items():
        is_everywhere = len(names) == len(subject.scenarios)
        place = "" if is_everywhere else f" on {listed(map(subject.title, names))}"
        strategies.setdefault(f"{place}, {text}", []).append(subject.title(strategy))
    return listed((listed(titles) + rest for rest, titles in strategies.items()), "; ", 4)


def annotated(subject: Subject, data: pd.DataFrame, strategies: Collection[str]) -> pd.DataFrame:
    """With the notes as columns, and an empty row where no run has finished."""
    by = [column for column in CELL if column in data]
    present = set(data[by].itertuples(index=False, name=None))
    lacking = (r[2 - len(by) : 2] for r in subject.lacking if r.strategy in strategies)
    if absent := [cell for cell in dict.fromkeys(lacking) if cell not in present]:
        data = pd.concat([data, pd.DataFrame(absent, columns=by)], ignore_index=True)

    facts: dict[str, list[tuple[str, str, str]]] = {}
    for (scenario, strategy), runs in subject.cells.items():
        facts.setdefault(strategy, []).extend((scenario, "source", source(e)) for e in runs)
    for run, error in subject.lacking.items():
        text = f"{run} ({brief(error) or NOT_MADE})"
        facts.setdefault(run.strategy, []).append((run.scenario, "lacking", text))
    for scenario, strategy, setting, *_ in subject.differences:
        facts[strategy].append((scenario, "differs_in", setting))

    def columns(row: dict[str, str]) -> dict[str, str]:
        texts: dict[str, dict[str, None]] = {"source": {}, "lacking": {}, "differs_in": {}}
        for name in (row["strategy"], row.get("beats", "")):
            for scenario, column, text in facts.get(name, []):
                if row.get("scenario", AVERAGE) in (scenario, AVERAGE):
                    texts[column][text] = None
        return {column: "; ".join(each) for column, each in texts.items()}

    keys = data[[c for c in (*CELL, "beats") if c in data]].drop_duplicates()
    added = pd.DataFrame(map(columns, keys.to_dict("records")), index=keys.index)
    # A table with a row for each run knows its source better.
    added = added.drop(columns=data.columns, errors="ignore")
    return data.merge(keys.join(added), how="left").assign(reduced=subject.reduced)


def _unlike(subject: Subject, strategies: Collection[str]) -> list[str]:
    by_setting: dict[str, list[Difference]] = {}
    for difference in subject.differences:
        if difference.strategy in strategies:
            by_setting.setdefault(difference.setting, []).append(difference)
    clauses = []
    for setting, found in by_setting.items():
        titles = map(subject.title, ordered((d.strategy for d in found), subject.strategies))
        values = {f" ({setting_text(d.value)}, not {setting_text(d.usual)})" for d in found}
        value = values.pop() if len(values) == 1 and setting != MAPS else ""
        clauses.append(f"{setting.replace('_', ' ')} of {listed(titles, most=4)}{value}")
    return [f"Settings differ: {listed(clauses, '; ')}"] if clauses else []
