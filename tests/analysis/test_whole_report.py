import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.text import Text
from synthetic import Folder

from crlmaze.analysis.report import page
from crlmaze.analysis.report.aggregate import aggregate, drawings
from crlmaze.analysis.report.figures.keys import colours
from crlmaze.analysis.report.figures.sheet import NARROW, SMALL, WIDE, styled
from crlmaze.analysis.report.reproduction import reproduction_page
from crlmaze.analysis.report.subject import Subject
from crlmaze.analysis.report.table import Table
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.grid.selection import published_runs

ERROR = r"diverged at $\frac{$ <i>"
OF_THE_MAPS = ("figure1", "figure2")
WITHOUT_LOGS = {"figure4", "iqm", "improvement", "profiles", "heat_maps"}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """`mine` lost one seed, `doomed` all of them, and `ppo` was scored outside the workflow."""
    folder = Folder(
        tmp_path_factory.mktemp("mixed"),
        strategies=["mine", "doomed", "scratch"],
        titles={"mine": r"=$\λ$ <b>&#%"},
        strategy_settings={"mine": {"like": "l2", "test_every": 12}, "doomed": {"like": "l2"}},
        override={"updates": 24},
    )
    for seed in range(3):
        folder.fail("texture", "doomed", seed, "out of memory")
        for name in ("scratch", "ppo", "mine")[: 2 if seed == 1 else 3]:
            folder.add("texture", name, seed)
    folder.fail("texture", "mine", 1, ERROR)
    aggregate(folder.plan(), folder.views(), published=False, only_chosen=False)
    return folder


def texts_of(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def check_fit(figure):
    """All text is legible and inside a figure that fits a page."""
    width, height = figure.get_size_inches()
    assert width in (NARROW, WIDE) and height < 9
    assert min(text.get_fontsize() for text in texts_of(figure)) >= SMALL
    inked = figure.get_tightbbox()
    assert min(inked.x0, inked.y0, width - inked.x1, height - inked.y1) > -0.01


def test_failures_show_in_every_table_and_csv(mixed):
    tables = list(mixed.path.glob("tables/*.*"))
    assert {"table2", "table5", "transfer", "lacking"} <= {path.stem for path in tables}
    figures = [p for p in mixed.path.glob("figures/*.csv") if p.stem not in OF_THE_MAPS]
    for path in [*tables, *figures, mixed.path / "summary.html"]:
        if path.stem not in ("manifest", "figure3"):
            text = path.read_text()
            assert "texture/mine/seed1 (diverged at" in text, path
            assert re.search(r"texture/doomed/seed2 \(out of memory", text), path
            assert ("source" if path.suffix == ".csv" else "Source: own runs") in text, path
    assert "| 2 of 3 |" in (mixed.path / "tables/table2.md").read_text()


def test_figures_fit_a_paper_and_name_what_they_lack(mixed):
    with styled():
        found = {drawing.name: drawing.figure for drawing in drawings(mixed.subject())}
        assert {*WITHOUT_LOGS, "learning_curves", "plasticity", "continual_evaluation"} < {*found}
        for name, figure in found.items():
            check_fit(figure)
            text = "".join("".join(text.get_text() for text in texts_of(figure)).split())
            assert "Source:ownruns" in text and text.count("n=") <= 1
            assert "texture/mine/seed1(divergedat$\\frac{$<i>)" in text
            assert "doomed*" in text or name == "figure3"


def test_external_scores_enter_all_that_needs_no_log(mixed):
    names = [f"figures/{name}" for name in WITHOUT_LOGS]
    names += [f"tables/{n}" for n in ("table2", "table3", "scores", "metrics", "transfer")]
    for name in names:
        rows = pd.read_csv(mixed.path / f"{name}.csv").query("strategy == 'ppo' and seeds == 3")
        assert len(rows) and rows["source"].str.contains("external").all(), name


def test_learning_curves_are_episode_returns_against_steps(mixed):
    curve = pd.read_csv(mixed.path / "figures/learning_curves.csv").query("strategy == 'mine'")
    logs = pd.concat(map(pd.read_csv, mixed.path.glob("runs/texture/mine/*/log.csv")))
    returns = logs.groupby("update")["episode_return"].mean().dropna()
    assert curve["steps"].tolist() == (returns.index * 20 * 20).tolist()
    assert curve["mean"].tolist() == pytest.approx(returns.tolist())


def test_files_need_no_type_3_font_and_no_network(mixed):
    for picture in mixed.path.glob("figures/*.png"):
        assert picture.with_suffix(".csv").exists()
        assert b"/Type3" not in picture.with_suffix(".pdf").read_bytes()
    summary = (mixed.path / "summary.html").read_text()
    assert summary.count("<img") == len(list(mixed.path.glob("figures/*.png"))) > 10
    assert summary.count("<section") > 10 and "(ours)" not in summary
    assert not re.search(r"https?:|<b>|<i>", summary)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_tables_compile_in_two_columns(mixed, tmp_path):
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{adjustbox,booktabs}"
        r"\usepackage[table]{xcolor}\begin{document}"
        + "".join(path.read_text() for path in mixed.path.glob("tables/*.tex"))
        + r"\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "too large" not in done.stdout, done.stdout


def test_with_nothing_usable_it_says_what_failed(tmp_path, capsys):
    folder = Folder(tmp_path, strategies=["l2"], seeds=2)
    folder.fail("texture", "l2", 1, "diverged")
    with pytest.raises(InputError, match="texture/l2/seed1 failed: diverged"):
        aggregate(folder.plan(), folder.views(), published=False, only_chosen=False)
    assert capsys.readouterr().err.splitlines() == [
        "Not made yet: L2, seed 0",
        "Failed: texture/l2/seed1: diverged",
    ]


def test_before_any_run_there_are_the_planned_settings(tmp_path):
    folder = Folder(tmp_path, strategies=["naive"])
    aggregate(folder.plan(), folder.views(), published=False, only_chosen=False)
    assert r"| Texture | learning\_rate | 9e-05 |" in (tmp_path / "tables/table5.md").read_text()


def test_thirty_strategies_stay_readable_and_keep_their_colours(tmp_path):
    sweep = {"like": "l2", "pull": [1, 2, 3, 4, 5, 6], "discount": [0.5, 0.6, 0.7, 0.8, 0.9]}
    folder = Folder(
        tmp_path,
        strategies=["mine"],
        seeds=1,
        strategy_settings={"mine": sweep},
        override={"updates": 2},
    )
    subject = folder.fill().subject()
    shown = {}
    with styled():
        for name, figure, _, strategies in drawings(subject):
            check_fit(figure)
            shown.setdefault(re.sub(r"_\d+$", "", name), set()).update(strategies)
    assert len(shown.pop("figure3")) == 1 and "sensitivity_mine" in shown
    assert {len(each) for each in shown.values()} == {30}
    assert len({colours(subject)[name] for name in subject.strategies}) == 30
    assert colours(folder.subject(True, strategies=["naive"])) == colours(subject)


def test_what_is_too_large_for_the_page_becomes_a_link():
    large = Table("metrics", "", ["", ""], [[["a", "x" * page.MAX_BYTES]]])
    small = Table("scores", "", ["", ""], [[["a", "kept"]]])
    text = page.page([], [large, small], {})
    assert len(text) < page.MAX_BYTES and 'href="tables/metrics.md"' in text and "kept" in text


def test_the_reproduction_page_in_the_docs_is_current(tmp_path):
    plan = Folder(tmp_path, seeds=10).plan()
    text = reproduction_page(Subject(plan, published_runs(plan)))
    assert text == (SHIPPED / "docs/reproduction.md").read_text()


def test_tables_and_figures_import_neither_torch_nor_vizdoom(mixed):
    code = (
        "import sys, crlmaze.analysis.report.aggregate as report;"
        "from crlmaze.config import Experiment; from crlmaze.inputs import Layer;"
        f"plan = report.Plan(Experiment([Layer('test', {mixed.config!r})]));"
        "list(report.tables(report.Subject(plan, report.own_runs(plan))));"
        "print({'torch', 'vizdoom'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
