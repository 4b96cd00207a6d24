import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from crlmaze.analysis import statistics
from crlmaze.analysis.data import CELL, PAPER_STRATEGIES, paper_matrix
from crlmaze.analysis.metrics import detection, map_changes, matrix_metrics
from crlmaze.analysis.report.comparisons import improvement_table, metrics_table
from crlmaze.analysis.report.departures import departures_table
from crlmaze.analysis.report.markup import Table
from crlmaze.analysis.report.reproduction import UNRESOLVED, verdict
from crlmaze.analysis.report.tables import table2, table3
from crlmaze.analysis.statistics import Estimate

PAPER_A = {
    "light": [123.96, 181.97, 217.4, 131.65],
    "texture": [499.81, 574.39, 486.63, 575.87],
    "object": [496.67, 792.59, 463.7, 690.8],
    "all": [325.88, 464.04, 276.4, 399.59],
}
PAPER_AVERAGES = [(361.57, 154.18), (503.24, 219.96), (361.03, 116.30), (449.47, 210.78)]


def matrix(rows, first=1):
    cells = [(i, j, value) for i, row in enumerate(rows, first) for j, value in enumerate(row, 1)]
    return pd.DataFrame(cells, columns=["trained_through", "tested_on", "mean_return"])


def metrics_of(matrices):
    groups = matrices.groupby([*CELL, "seed"])
    return groups.apply(lambda rows: pd.Series(matrix_metrics(rows))).reset_index()


def test_the_papers_table_gives_the_papers_figures():
    paper = paper_matrix().assign(seed=0)
    table = table2(paper, metrics_of(paper))
    data = table.data.groupby(CELL).first()
    # The paper's cells are cut to whole numbers.
    for scenario, values in PAPER_A.items():
        assert data.loc[scenario].loc[PAPER_STRATEGIES, "A"].tolist() == pytest.approx(
            values, abs=1
        )
    averages = data.loc["all"].loc[PAPER_STRATEGIES, ["avg_A", "avg_A_sd"]].to_numpy()
    assert averages == pytest.approx(np.array(PAPER_AVERAGES), abs=0.5)
    assert "| Avg. A |  | 361.46 ± 154.12 |  |  | **503.04 ± 219.88** |" in table.markdown()
    assert (
        r"\textcolor{blue}{449.33" in table.latex() and r"\cellcolor{black!10}-987" in table.latex()
    )


def test_metrics_by_hand():
    assert matrix_metrics(matrix([[10, 1, 2, 0], [40, 20, 6, 0], [4, 16, 30, 7]])) == pytest.approx(
        {
            "A": 20,
            "final": 50 / 3,
            "forgetting": 20,
            "backward_transfer": -5,
            "forward_transfer": 3,
            "unseen": 7,
        }
    )


@pytest.mark.parametrize(("rows", "first", "a"), [([[1, 2, 6]], 3, 3), ([[5]], 1, 5)])
def test_one_network_has_a_score_and_no_forgetting(rows, first, a):
    metrics = matrix_metrics(matrix(rows, first))
    assert metrics["A"] == a and np.isnan(metrics["forgetting"])


def test_tables_state_the_seeds_and_leave_gaps_where_runs_are_missing():
    runs = [
        ("light", "sup", 0, 10),
        ("light", "sup", 1, 20),
        ("all", "sup", 0, 5),
        ("all", "naive", 0, 1),
    ]
    matrices = pd.concat(
        matrix([[value] * 2] * 2).assign(scenario=scenario, strategy=strategy, seed=seed)
        for scenario, strategy, seed, value in runs
    )
    metrics = metrics_of(matrices)
    text = table2(matrices, metrics).markdown()
    assert "| Light | seeds | n/a |  | 2 |  |" in text
    assert "| Avg. A |  | n/a |  | **10.00 ± 5.00** |  |" in text
    assert "|  | M1 | n/a | n/a | 7 | 7 |" in table3(matrices).markdown()
    assert (
        "| Light | CRL-Sup | 2 (too few for intervals) | 15 |" in metrics_table(metrics).markdown()
    )
    assert improvement_table(metrics).data["seeds"].tolist() == [0, 0]


def test_detection_by_hand():
    log = pd.DataFrame({"update": range(1, 7), "map": [1, 1, 2, 2, 2, 3]})
    assert map_changes(log) == [2, 5]
    assert detection([100, 200, 300], [40, 100, 104, 120, 260, 350], 50) == (3, [4, 50], 3)


def test_the_bootstrap_covers_the_mean_about_as_often_as_it_says():
    random = np.random.default_rng(0)
    estimates = [
        statistics.bootstrap(pd.DataFrame(random.normal(size=(20, 2)))) for _ in range(800)
    ]
    assert 0.88 < np.mean([e.low < 0 < e.high for e in estimates]) < 0.99
    assert np.isnan(statistics.bootstrap(pd.DataFrame([1.0, 2])).low)


def test_comparisons_are_paired_by_seed():
    first = pd.DataFrame({"light": [1.0, 101, 202, 9]}, index=[0, 1, 2, 7])
    second = pd.DataFrame({"light": [1.0, 100, 200]})
    assert statistics.probability_of_improvement(first, second)[::3] == (pytest.approx(2.5 / 3), 3)
    assert statistics.paired_difference(first, second) == pytest.approx(
        (1, -1.484, 3.484, 3), abs=1e-3
    )
    assert statistics.interquartile_mean(np.array([-99.0, 1, 3, 500])) == 2


def test_departures_by_hand():
    scores = {"sup": [100, 300, 500, 9000], "sup_same_start": [300, 400, 500], "static": [7]}
    metrics = pd.DataFrame(
        {"scenario": "texture", "strategy": strategy, "seed": seed, "A": score}
        for strategy, column in scores.items()
        for seed, score in enumerate(column)
    )
    # With 2 degrees of freedom, t is 4.303 and F is 39.
    assert [row[1:] for row in departures_table(metrics).sections[0]] == [
        ["100, 300, 500", "300", "200", "", ""],
        ["300, 400, 500", "400", "100", "100 [-148, 348]", "0.50 [0.08, 3.12]"],
    ]


def test_verdicts():
    above, across, below = Estimate(5, 1, 9, 3), Estimate(5, -1, 11, 3), Estimate(-5, -9, -1, 3)
    assert verdict([above, above]) == verdict([below], margin=10) == "Supported"
    assert verdict([above, across]) == verdict([Estimate(5, np.nan, np.nan, 1)]) == UNRESOLVED
    assert verdict([across, below]) == "Contradicted"


def test_text_stays_text():
    text = r"=<b>a|_\input{x}"
    table = Table("t", text, ["h"], [[[text]]], pd.DataFrame({"text": [text], "number": [-1]}))
    assert table.csv() == f"text,number\n'{text},-1\n"
    assert r"| =\<b\>a\|\_\\input{x} |" in table.markdown()
    assert r"\input" not in table.latex() and "<b>" not in table.html()


def test_tables_and_figures_import_neither_torch_nor_vizdoom():
    code = (
        "import sys, crlmaze.cli as cli, crlmaze.analysis.report.aggregate;"
        "[cli.Plan(cli.Experiment()).stamps('all', name) for name in ('replay', 'bank')];"
        "print({'torch', 'vizdoom'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
