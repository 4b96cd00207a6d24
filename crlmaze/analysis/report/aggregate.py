"""Writing every table and figure."""

import json
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import imageio.v3 as imageio
from matplotlib.figure import Figure

from crlmaze.analysis.data import Results, find_runs, require_uniform, scenario_order
from crlmaze.analysis.report import figures, maps
from crlmaze.analysis.report.comparisons import comparison_tables
from crlmaze.analysis.report.page import page
from crlmaze.analysis.report.reproduction import reproduction_page
from crlmaze.analysis.report.tables import paper_tables
from crlmaze.errors import InputError
from crlmaze.files import exclusive, write_atomic
from crlmaze.grid.plan import MANIFEST, PUBLISHED, STUDIES, Plan
from crlmaze.grid.selection import current_runs

REDUCED = "REDUCED SETTINGS: not the paper's experiment."
LISTED_PROBLEMS = 10


def aggregate(plan: Plan, published: bool) -> list[Path]:
    """Write tables, figures and the summary page; return their paths."""
    runs_dir, out = PUBLISHED if published else plan.runs_dir, plan.config.results_dir
    inventory = plan.inventory(runs_dir)
    stored, problems = find_runs(PUBLISHED) if published else current_runs(plan)
    studies, damaged = find_runs(STUDIES) if published else ([], [])
    problems += damaged
    require_uniform(stored + studies)
    for problem in problems[:LISTED_PROBLEMS]:
        print(f"Left out: {problem}", file=sys.stderr)
    if len(problems) > LISTED_PROBLEMS:
        print(f"... and {len(problems) - LISTED_PROBLEMS} more.", file=sys.stderr)
    if not stored and (published or problems):
        raise InputError(
            f"{runs_dir} holds no finished run that can be used; "
            "pass the --configfile and --config that the runs were made with"
        )

    results, config = Results(stored), plan.config
    reduced = any(run.reduced for _, run, _ in stored) if stored else config.reduced
    planned = [
        (plan.job(s, t), config.evaluation) for s in config.scenarios for t in config.strategies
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
    for name, figure in (_map_figures(plan, runs_dir) | _result_figures(results, reduced)).items():
        pictures[name] = files[f"figures/{name}.png"] = maps.render(figure, "png")
        files[f"figures/{name}.pdf"] = maps.render(figure, "pdf")
    if stored and not reduced and (text := reproduction_page(results, studies)):
        files["tables/reproduction.md"] = text
    notes = [f"{len(stored)} finished runs from {runs_dir}.", *(f"Left out: {p}" for p in problems)]
    files["summary.html"] = page([REDUCED] * reduced + notes, tables, pictures)
    return _write(out, files, inventory)


def _map_figures(plan: Plan, runs_dir: Path) -> dict[str, Figure]:
    shown = []
    for name in scenario_order(plan.shown_scenarios(runs_dir)):
        scenario, strip = plan.game(name).scenario, imageio.imread(plan.views_file(name))
        shown.append((scenario, strip.reshape(len(scenario.maps), -1, *strip.shape[1:])))
    return {"figure1": maps.figure1(*shown[0]), "figure2": maps.figure2(shown)}


def _result_figures(results: Results, reduced: bool) -> dict[str, Figure]:
    drawers = (figures.figure3, figures.figure4, figures.learning_curves, figures.heat_maps)
    drawn = {draw.__name__: draw(results) for draw in drawers if results.stored}
    for figure in drawn.values() if reduced else ():
        figure.suptitle(REDUCED, color="tab:red", fontsize=11)
    return drawn


def _write(out: Path, files: dict[str, str | bytes], inventory: str) -> list[Path]:
    with exclusive(out):
        # Earlier tables that these results do not replace would be taken for theirs.
        with suppress(OSError, ValueError, KeyError):
            earlier = {out / name for name in json.loads((out / MANIFEST).read_bytes())["files"]}
            for path in earlier.intersection([*out.glob("tables/*"), *out.glob("figures/*")]):
                path.unlink()
        (out / MANIFEST).unlink(missing_ok=True)
        for name, content in files.items():
            write_atomic(out / name, content)
        write_atomic(
            out / MANIFEST, json.dumps({"inventory": inventory, "files": list(files)}, indent=1)
        )
    return [out / name for name in files]
