"""Writing every table and figure."""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, product
from pathlib import Path

import imageio.v3 as imageio

from crlmaze.analysis.data import PAPER_SCENARIOS
from crlmaze.analysis.report import maps
from crlmaze.analysis.report.figures.curves import curve_figures
from crlmaze.analysis.report.figures.heat_maps import heat_maps
from crlmaze.analysis.report.figures.scores import score_figures
from crlmaze.analysis.report.figures.sheet import Drawing, render, styled
from crlmaze.analysis.report.latex import latex
from crlmaze.analysis.report.markup import csv, markdown
from crlmaze.analysis.report.notes import NOT_MADE, REDUCED, annotated, describe, listed, notes
from crlmaze.analysis.report.page import page
from crlmaze.analysis.report.reproduction import reproduction_page
from crlmaze.analysis.report.subject import Subject, ordered
from crlmaze.analysis.report.table import Table
from crlmaze.analysis.report.tables.comparisons import comparison_tables
from crlmaze.analysis.report.tables.paper import paper_tables, table5
from crlmaze.analysis.report.tables.runs import run_tables
from crlmaze.errors import InputError
from crlmaze.grid import reports
from crlmaze.grid.plan import Plan, published_dir
from crlmaze.grid.selection import Selection, own_runs, published_runs
from crlmaze.runs.records import Run

PRINTED_PROBLEMS, PAGE_PROBLEMS = 20, 200


def aggregate(plan: Plan, views: Mapping[str, Path], published: bool, only_chosen: bool) -> None:
    """Write tables, figures and the summary page. `views` has each scenario's frames."""
    runs_dir, out = published_dir() if published else plan.runs_dir, plan.config.results_dir
    selection = (_published if published else own_runs)(plan, only_chosen)
    subject = Subject(plan, selection, only_chosen, _random_play(plan, views))
    problems = [f"Failed: {run}: {error}" for run, error in subject.failed.items()]
    problems += [f"Left out: {problem}" for problem in subject.left_out]
    if unmade := [run for run, error in subject.lacking.items() if not error]:
        problems.insert(0, f"{NOT_MADE.capitalize()}: {describe(subject, unmade)}")
    if problems:
        print(listed(problems, "\n", PRINTED_PROBLEMS), file=sys.stderr)

    if not subject.stored:
        if subject.failed or subject.left_out or published:
            failures = listed((f"{run} failed: {e}" for run, e in subject.failed.items()), "; ")
            advice = "pass the --configfile and --config that the runs were made with"
            raise InputError(
                f"{runs_dir} holds no finished run that can be used; {failures or advice}"
            )
        if (out / "tables/table2.csv").exists():
            print(f"No run has finished, so the tables in {out} stay as they are.", file=sys.stderr)
            return

    files = _files(subject, views)
    if not published:
        has_own_runs = any(not entry.published for entry in subject.stored)
        reports.write(out, files, reports.inventory(plan, selection), has_own_runs)
        return
    reports.write(out / reports.PUBLISHED_REPORT, files, "", has_own_runs=False)
    if not reports.Manifest.read(out).has_own_runs:
        reports.write(out, files, "", has_own_runs=False)


def tables(subject: Subject) -> Iterator[Table]:
    """Each with its notes."""
    results = [*paper_tables(subject), *comparison_tables(subject)] if subject.stored else []
    for table in [*results, table5(subject), *run_tables(subject)]:
        strategies = table.strategies or subject.strategies
        yield replace(
            table,
            caption=f"{REDUCED} " * subject.reduced + table.caption,
            notes=notes(subject, strategies, table.compares),
            data=annotated(subject, table.data, strategies),
        )


def drawings(subject: Subject) -> Iterator[Drawing]:
    """Those of the results. Call it under `styled`."""
    for draw in (score_figures, heat_maps, curve_figures) if subject.stored else ():
        for drawing in draw(subject):
            yield drawing._replace(data=annotated(subject, drawing.data, drawing.strategies))


def _files(subject: Subject, views: Mapping[str, Path]) -> dict[str, str | bytes]:
    files: dict[str, str | bytes] = {}
    for table in (all_tables := list(tables(subject))):
        texts = {"csv": csv(table.data), "md": markdown(table), "tex": latex(table)}
        files |= {f"tables/{table.name}.{suffix}": text for suffix, text in texts.items()}
    if subject.stored and not subject.reduced and (text := reproduction_page(subject)):
        files["tables/reproduction.md"] = text

    pictures = {}
    with styled():
        # One at a time, since hundreds of panels take much memory.
        for name, figure, data, _ in chain(_map_figures(subject, views), drawings(subject)):
            pictures[name] = files[f"figures/{name}.png"] = render(figure, "png")
            files[f"figures/{name}.pdf"] = render(figure, "pdf")
            files[f"figures/{name}.csv"] = csv(data)
    opening = [REDUCED] * subject.reduced
    opening.append(f"{len(subject.stored)} finished runs. {notes(subject, subject.strategies)}")
    left_out = listed((f"Left out: {p}" for p in subject.left_out), "\n", PAGE_PROBLEMS)
    files["summary.html"] = page(opening + left_out.splitlines(), all_tables, pictures)
    return files


def _published(plan: Plan, only_chosen: bool) -> Selection:
    """A strategy that was asked for, and has no published run, counts as lacking."""
    selection, config = published_runs(plan, only_chosen), plan.config
    present = {entry.run.strategy for entry in selection.stored}
    absent = [name for name in config.strategies if only_chosen and name not in present]
    runs = (Run(*run) for run in product(config.scenarios, absent, plan.seeds))
    return selection._replace(lacking=selection.lacking | dict.fromkeys(runs, ""))


def _random_play(plan: Plan, views: Mapping[str, Path]) -> dict[str, list[float]]:
    name = f"random{plan.config.evaluation.episodes}.json"
    paths = {scenario: path.with_name(name) for scenario, path in views.items()}
    return {s: json.loads(path.read_bytes()) for s, path in paths.items() if path.exists()}


def _map_figures(subject: Subject, views: Mapping[str, Path]) -> Iterator[Drawing]:
    shown = []
    for name in ordered(views, PAPER_SCENARIOS):
        scenario, strip = subject.plan.game(name).scenario, imageio.imread(views[name])
        shown.append((scenario, strip.reshape(len(scenario.maps), -1, *strip.shape[1:])))
    yield maps.figure1(*shown[0])
    yield maps.figure2(shown, subject.title)
