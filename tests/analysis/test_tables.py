import numpy as np
import pandas as pd
import pytest
from synthetic import Folder

from crlmaze.analysis.data import CELL, PAPER_SCENARIOS, PAPER_STRATEGIES, paper_matrix
from crlmaze.analysis.report import latex, markup
from crlmaze.analysis.report.aggregate import tables
from crlmaze.analysis.report.departures import departures_table
from crlmaze.analysis.report.notes import seed_ranges
from crlmaze.analysis.report.subject import Subject
from crlmaze.analysis.report.table import Table
from crlmaze.analysis.statistics import Scores
from crlmaze.grid.selection import own_runs

PAPER_A = {
    "light": [123.96, 181.97, 217.4, 131.65],
    "texture": [499.81, 574.39, 486.63, 575.87],
    "object": [496.67, 792.59, 463.7, 690.8],
    "all": [325.88, 464.04, 276.4, 399.59],
}
PAPER_AVERAGES = [(361.57, 154.18), (503.24, 219.96), (361.03, 116.30), (449.47, 210.78)]
SHORT = {"override": {"updates": 2}}


def by_name(subject):
    return {table.name: table for table in tables(subject)}


def test_the_papers_table_gives_the_papers_figures(tmp_path):
    folder = Folder(
        tmp_path, scenarios=PAPER_SCENARIOS, strategies=PAPER_STRATEGIES, seeds=1, **SHORT
    )
    for cell, rows in paper_matrix().groupby(CELL):
        folder.add(*cell, 0, returns=rows["mean_return"].to_numpy().reshape(3, 3))
    table = by_name(folder.subject())["table2"]
    data = table.data.groupby(CELL).first()
    # The paper's cells are cut to whole numbers.
    for scenario, values in PAPER_A.items():
        found = data.loc[scenario].loc[PAPER_STRATEGIES, "A"].tolist()
        assert found == pytest.approx(values, abs=1)
    averages = data.loc["all"].loc[PAPER_STRATEGIES, ["avg_A", "avg_A_sd"]].to_numpy()
    assert averages == pytest.approx(np.array(PAPER_AVERAGES), abs=0.5)
    assert "| A | 361.46 ± 154.12 |  |  | **503.04 ± 219.88** |" in markup.markdown(table)
    text = latex.latex(table)
    for part in (r"\underline{449.33", r"\cellcolor{black!10}$-$987", r"\label{tab:table2}"):
        assert part in text
    assert r"\multicolumn{3}{c}{CRL-Naive}" in text and text.count(r"\begin{table*}") == 1


def test_the_average_rests_on_the_seeds_that_finished_every_scenario(tmp_path):
    folder = Folder(tmp_path, scenarios=["light", "all"], strategies=["sup"], seeds=2, **SHORT)
    for scenario, seed, value in [("light", 0, 10), ("light", 1, 90), ("all", 0, 20)]:
        folder.add(scenario, "sup", seed, returns=value)
    found = by_name(folder.subject())
    text = markup.markdown(found["table2"])
    assert "| Avg. A | seeds | 1 of 2 |  |  |\n|  | A | 15.00 ± 5.00 |" in text
    assert "|  | A | 50.00 |" in text and "Not made yet: CRL-Sup on All, seed 1." in text
    assert "|  | M1 | 57 | 57 | 57 |" in markup.markdown(found["table3"])


def test_published_runs_are_marked_beside_the_users(tmp_path):
    folder = Folder(tmp_path, strategies=["sup", "l2"], use_published=True, **SHORT)
    folder.add("texture", "l2", 0)
    folder.add("texture", "sup", 0)
    folder.add("texture", "sup", 1)
    plan = folder.plan(use_published=False)
    selection = own_runs(plan)

    def scores(is_published):
        stored = [entry._replace(published=is_published(entry.key)) for entry in selection.stored]
        return by_name(Subject(plan, selection._replace(stored=stored)))["scores"]

    mixed = scores(lambda run: run.seed == 1)
    assert "marked †, CRLMaze's published runs (CRL-Sup, seed 1)" in mixed.notes
    assert [row[0] for row in mixed.sections[0]] == ["CRL-Sup†", "L2"]
    assert mixed.data["source"].tolist() == ["own; published", "own"]
    assert scores(lambda run: True).notes.startswith("Source: CRLMaze's published runs.")
    assert scores(lambda run: False).notes.startswith("Source: own runs.")


def test_unlike_settings_show_in_the_tables_that_compare(tmp_path):
    folder = Folder(
        tmp_path,
        strategies=["naive", "sup", "l2", "mine"],
        seeds=1,
        strategy_settings={"mine": {"like": "l2", "network": "impala"}, "l2": {"test_every": 1}},
        **SHORT,
    )
    found = by_name(folder.fill().subject())
    expected = (
        "Settings differ: learning rate of CRL-Naive (9e-05, not 0.0002); "
        "network of mine (impala, not paper)."
    )
    for name in ("table2", "scores", "metrics", "improvement"):
        assert found[name].notes.endswith(expected)
    assert found["scores"].data["differs_in"].tolist() == ["learning_rate", "", "", "network"]


def test_the_chosen_strategies_are_shown_in_their_order(tmp_path):
    folder = Folder(tmp_path, strategies=["naive", "sup", "bank"], seeds=1, **SHORT).fill()
    folder.add("texture", "ppo", 0)
    assert folder.subject().strategies == ["naive", "sup", "bank", "ppo"]
    subject = folder.subject(True, strategies=["ppo", "bank", "naive"], titles={"ppo": "PPO"})
    rows = by_name(subject)["scores"].sections[0]
    assert [row[0] for row in rows] == ["PPO", "Bank", "CRL-Naive"]


def test_a_sweep_is_ranked_without_the_variants_that_failed(tmp_path):
    settings = {"mine": {"like": "l2", "pull": [1, 2, 3]}}
    folder = Folder(tmp_path, strategies=["mine"], seeds=2, strategy_settings=settings, **SHORT)
    for pull, seed, value in [(1, 0, 10), (1, 1, 20), (2, 0, 30), (2, 1, 50), (3, 0, 99)]:
        folder.add("texture", f"mine.pull-{pull}", seed, returns=value)
    folder.fail("texture", "mine.pull-3", 1, "diverged")
    assert markup.markdown(by_name(folder.subject())["sweep_mine"]).splitlines()[4:] == [
        "| 1 | 2 | **40** |",
        "| 2 | 1 | 15 |",
        r"| n/a\* | 3 | 99, n=1 of 2 |",
    ]


def test_departures_by_hand(tmp_path):
    def scores(columns):
        return Scores(
            pd.DataFrame(
                {"scenario": scenario, "strategy": strategy, "seed": seed, "A": score}
                for (scenario, strategy), column in columns.items()
                for seed, score in enumerate(column)
            )
        )

    ours = {
        ("texture", "sup"): [100, 300, 500, 9000],
        ("texture", "sup_same_start"): [300, 400, 500],
        ("texture", "static"): [7],
        ("all", "static"): [7],
        ("all", "static_first_term"): [9],
    }
    paper = {("texture", "sup"): [574], ("all", "static"): [277]}
    table = departures_table(Folder(tmp_path).subject(), scores(ours), scores(paper))
    # With 2 degrees of freedom, t is 4.303 and F is 39.
    assert [row[2:] for row in table.sections[0]] == [
        ["100, 300, 500", "300", "200", "574"],
        ["300, 400, 500", "400", "100", "574", "100 [-148, 348]", "0.50 [0.08, 3.12]"],
        ["7", "7", "n/a", "277"],
        ["9", "9", "n/a", "277", "2", "n/a"],
    ]


def test_a_large_table_goes_on_in_further_floats_and_loses_no_cell():
    rows = [[f"row{i}", *(f"<{i}:{j}>" for j in range(30))] for i in range(60)]
    table = Table("t", "Caption.", ["", *map(str, range(30))], [rows])
    text = latex.latex(table)
    assert text.count(r"\begin{table*}") == 4 and text.count(r"\addtocounter") == 3
    assert text.count(r"\textless") == markup.html(table).count("&lt;") == 60 * 30
    assert all(sum(part.widths()) <= latex.PAGE_WIDTH for part in table.wrapped(latex.PAGE_WIDTH))


def test_text_stays_text():
    text = r"=<b>a|_\input{x}"
    data = pd.DataFrame({"text": [text], "number": [-1]})
    table = Table("t", text, [text, text], [[[text, text]]], data, notes=text)
    assert markup.csv(data) == f"text,number\n'{text},-1\n"
    assert r"| =\<b\>a\|\_\\input{x} |" in markup.markdown(table)
    assert r"\input" not in latex.latex(table) and "<b>" not in markup.html(table)
    assert latex.escape("A-GEM λ é 中 -1 [-2] 0-2 9e-05") == (
        r"A-GEM $\lambda$ é [U+4E2D] $-$1 [$-$2] 0-2 9e$-$05"
    )


def test_seed_ranges():
    assert seed_ranges([5, 0, 1, 2, 7, 8]) == "0-2, 5, 7-8"
