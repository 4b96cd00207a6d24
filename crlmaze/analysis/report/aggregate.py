"""Writing every table and figure."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import imageio.v3 as imageio
from matplotlib.figure import Figure

from crlmaze.analysis.data import Results, scenario_order
from crlmaze.analysis.report import figures, maps
from crlmaze.analysis.report.comparisons import comparison_tables
from crlmaze.analysis.report.page import page
from crlmaze.analysis.report.reproduction import reproduction_page
from crlmaze.analysis.report.tables import paper_tables
from crlmaze.errors import InputError
from crlmaze.grid import reports
from crlmaze.grid.plan import Plan, published_dir
from crlmaze.grid.selection import own_runs, published_runs

REDUCED = "REDUCED SETTINGS: not the paper's experiment."
LISTED_PROBLEMS = 10


def aggregate(plan: Plan, views: Mapping[str, Path], published: bool, only_chosen: bool) -> None:
    """Write tables, figures and the summary page. `views` has each scenario's frames."""
    runs_dir, out = published_dir() if published else plan.runs_dir, plan.config.results_dir
    selection = (published_runs if published else own_runs)(plan, only_chosen)
    stored, _, problems, studies = selection
    for problem in problems[:LISTED_PROBLEMS]:
        print(f"Left out: {problem}", file=sys.stderr)
    if len(problems) > LISTED_PROBLEMS:
        print(f"... and {len(problems) - LISTED_PROBLEMS} more.", file=sys.stderr)
    if not stored and (published or problems):
        raise InputError(
            f"{runs_dir} holds no finished run that can be used; "
            "pass the --configfile and --config that the runs were made with"
        )

    if not stored and (out / "tables/table2.csv").exists():
        print(f"No run has finished, so the tables in {out} stay as they are.", file=sys.stderr)
        return

    results, config = Results(stored), plan.config
    reduced = any(entry.run.reduced for entry in stored) if stored else config.reduced
    planned = [
        (plan.job(s, t), config.evaluation)
        for s in config.scenarios
        for t in plan.experiment.trained_strategies
    ]
    tables = paper_tables(results, planned) + (comparison_tables(results) if stored else [])
    if reduced:
        tables = [replace(table, caption=f"{REDUCED} {table.caption}") for table in tables]
    files: dict[str, str | bytes] = {}
    for table in tables:
        table.data["reduced"] = reduced
        texts = {"csv": table.csv(), "md": table.markdown(), "tex": table.latex()}
        files |= {f"tables/{table.name}.{suffix}": text for suffix, text in texts.items()}

    pictures = {}
    for name, figure in (_map_figures(plan, views) | _result_figures(results, reduced)).items():
        pictures[name] = files[f"figures/{name}.png"] = maps.render(figure, "png")
        files[f"figures/{name}.pdf"] = maps.render(figure, "pdf")
    if stored and not reduced and (text := reproduction_page(results, studies)):
        files["tables/reproduction.md"] = text
    notes = [f"{len(stored)} finished runs from {runs_dir}.", *(f"Left out: {p}" for p in problems)]
    files["summary.html"] = page([REDUCED] * reduced + notes, tables, pictures)
    if not published:
        reports.write(out, files, reports.inventory(plan, selection), has_own_runs=bool(stored))
        return
    reports.write(out / reports.PUBLISHED_REPORT, files, "", has_own_runs=False)
    if not reports.Manifest.read(out).has_own_runs:
        reports.write(out, files, "", has_own_runs=False)


def _map_figures(plan: Plan, views: Mapping[str, Path]) -> dict[str, Figure]:
    shown = []
    for name in scenario_order(views):
        scenario, strip = plan.game(name).scenario, imageio.imread(views[name])
        shown.append((scenario, strip.reshape(len(scenario.maps), -1, *strip.shape[1:])))
    return {"figure1": maps.figure1(*shown[0]), "figure2": maps.figure2(shown)}


def _result_figures(results: Results, reduced: bool) -> dict[str, Figure]:
    drawers = (figures.figure3, figures.figure4, figures.learning_curves, figures.heat_maps)
    drawn = {draw.__name__: draw(results) for draw in drawers if results.stored}
    for figure in drawn.values() if reduced else ():
        figure.suptitle(REDUCED, color="tab:red", fontsize=11)
    return drawn
