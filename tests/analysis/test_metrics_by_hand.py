import numpy as np
import pandas as pd
import pytest
from synthetic import Folder

from crlmaze.analysis.data import RUN, load_results
from crlmaze.analysis.metrics import METRICS, detection, map_changes, matrix_metrics
from crlmaze.files import SHIPPED

NAN = np.nan
# The maps a, b, a, c, b, and one that is only tested.
REPEATS = [
    [50, 1, 50, 2, 1, 0],
    [70, 20, 70, 4, 20, 0],
    [40, 12, 40, 9, 12, 0],
    [30, 14, 30, 60, 14, 0],
    [10, 26, 10, 54, 26, 7],
]


def matrix(rows, first=1):
    cells = [(i, j, value) for i, row in enumerate(rows, first) for j, value in enumerate(row, 1)]
    return pd.DataFrame(cells, columns=["trained_through", "tested_on", "mean_return"])


def values(*arguments):
    return pytest.approx(list(matrix_metrics(*arguments).values()), nan_ok=True)


def test_three_maps_and_one_that_is_only_tested():
    rows = [[10, 1, 2, 0], [40, 20, 6, 0], [4, 16, 30, 7]]
    assert values(matrix(rows)) == [20, 50 / 3, 20, -5, 3, 7]


@pytest.mark.parametrize("maps", [None, "abacb"])
def test_a_repeated_map_counts_once_except_in_a(maps):
    assert matrix_metrics(matrix(REPEATS), maps) == pytest.approx(
        {
            "A": (50 + 90 + 92 + 134 + 126) / 15,
            "final": (10 + 26 + 54) / 3,
            # b is the map in training at the end, so only a and c can have been forgotten.
            "forgetting": ((70 - 10) + (60 - 54)) / 2,
            "backward_transfer": ((10 - 40) + (54 - 60)) / 2,
            "forward_transfer": (1 + 2 + 4 + 9) / 4,
            "unseen": 7,
        }
    )


def test_named_maps_are_not_taken_for_repeats_when_they_score_alike():
    assert values(matrix([[-1000, -1000]] * 2), "ab") == [-1000, -1000, 0, 0, -1000, NAN]


def test_one_network_has_a_score_and_no_forgetting():
    assert values(matrix([[1, 2, 6, 9]], first=3)) == [3, 3, NAN, NAN, NAN, 9]
    assert values(matrix([[5]])) == [5, 5, NAN, NAN, NAN, NAN]


@pytest.mark.parametrize(
    "kept",
    [
        "trained_through != 1",
        "trained_through != 2",
        "tested_on != 2",
        "tested_on != 3",
        "mean_return != 2",
        "mean_return < 0",
    ],
)
def test_a_matrix_with_a_gap_has_no_metrics(kept):
    assert values(matrix([[1, 2, 3], [4, 5, 6], [7, 8, 9]]).query(kept)) == [NAN] * len(METRICS)


@pytest.mark.parametrize("rows", [1, 2])
def test_the_scorers_maps_show_that_the_last_rows_are_missing(rows):
    unfinished = matrix([[1, 2, 3]] * rows)
    unfinished.attrs["maps"] = list("abc")
    assert np.isnan(matrix_metrics(unfinished)["A"])


def test_published_matrices_give_the_same_with_and_without_their_maps():
    results = load_results(SHIPPED / "results/published/studies", seeds=1)
    metrics = results.metrics.set_index(RUN)
    assert round(metrics.loc[("revisit", "bank", 0), "forward_transfer"]) == 280
    for run, rows in results.matrix.groupby(RUN):
        assert values(rows) == metrics.loc[run].tolist()


def test_detection():
    log = pd.DataFrame({"update": range(1, 7), "map": [1, 1, 2, 2, 2, 3]})
    assert map_changes(log) == [2, 5]
    assert map_changes(log, "aab") == [5]
    assert detection([100, 200, 300], [40, 100, 104, 120, 260, 350], 50) == (3, [4, 50], 3)


def test_scores_against_random_play_and_learning_from_scratch(tmp_path):
    folder = Folder(
        tmp_path,
        scenarios=["revisit"],
        strategies=["naive", "l2", "scratch"],
        seeds=1,
        training={"updates": 24},
        strategy_settings={"l2": {"updates": 36}},
    )
    # From -800 to 200, so that a tenth of the scale is 100.
    folder.add("revisit", "scratch", 0, returns=200, episodes=[-300, -300, -600, -300, -300])
    folder.add("revisit", "naive", 0, returns=-50, episodes=[0, 900, -400, -800, -700])
    folder.add("revisit", "l2", 0, returns=700, episodes=[0] * 5)
    folder.add("revisit", "ppo", 0, returns=-800)
    metrics = folder.subject(random_play={"revisit": [-800] * 5}).metrics.set_index("strategy")
    columns = ["stream_return", "normalised_A", "normalised_final", "auc_transfer"]
    expected = {
        # M2 and M3 are the new maps, and a score of 1.7 counts as 1.
        "naive": [-200, 0.75, 0.75, ((1 - 0.5) / 0.5 + (0.4 - 0.2) / 0.8) / 2],
        "scratch": [-360, 1, 1, 0],
        "l2": [0, 1.5, 1.5, NAN],
        "ppo": [NAN, 0, 0, NAN],
    }
    for name, row in expected.items():
        assert metrics.loc[name, columns].tolist() == pytest.approx(row, nan_ok=True)

    unlearned = folder.subject(random_play={"revisit": [-800, 300, -800, -800, 300]}).metrics
    assert unlearned[columns[1:]].isna().all(axis=None)
