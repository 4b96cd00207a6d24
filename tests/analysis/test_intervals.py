import numpy as np
import pytest

from crlmaze.analysis.report.claims import verdict
from crlmaze.analysis.statistics import (
    Estimate,
    interquartile_mean,
    mean,
    probability_of_improvement,
    seeds_to_exclude,
)

TRIALS = 1000
# Three standard errors of a share near 95%.
SLACK = 0.02
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.exponential(size=size),
    "two humps": lambda random, size: random.normal(size=size) + 4 * (random.random(size) < 0.5),
}


def column(*values):
    return np.array(values, float)[:, None]


def coverage(statistic, shape, seeds, scenarios=1, copies=1):
    """`copies` repeats each score, as if a seed's scenarios always agreed."""
    random = np.random.default_rng(0)
    truth = statistic(SHAPES[shape](random, (200_000, 1))).value
    samples = SHAPES[shape](random, (TRIALS, seeds, scenarios)).repeat(copies, axis=2)
    return np.mean([e.low <= truth <= e.high for e in map(statistic, samples)])


def beats_a_half(values):
    return probability_of_improvement(values, np.full_like(values, 0.5))


@pytest.mark.parametrize("seeds", [3, 5, 10, 30])
def test_intervals_cover_normal_scores_however_the_scenarios_go_together(seeds):
    for layout in ((1, 1), (4, 1), (1, 4)):
        assert coverage(mean, "normal", seeds, *layout) == pytest.approx(0.95, abs=SLACK)
        assert coverage(interquartile_mean, "normal", seeds, *layout) > 0.95 - SLACK


@pytest.mark.parametrize("shape", ["skewed", "two humps"])
@pytest.mark.parametrize(
    ("statistic", "seeds", "scenarios", "least"),
    # The lower figures are shortfalls that docs/results.md states.
    [
        (mean, 3, 1, 0.87),
        (mean, 10, 1, 0.90),
        (mean, 3, 4, 0.93),
        (interquartile_mean, 3, 1, 0.87),
        (interquartile_mean, 5, 1, 0.95),
        (interquartile_mean, 3, 4, 0.95),
        (interquartile_mean, 30, 4, 0.95),
    ],
)
def test_coverage_of_other_shapes(shape, statistic, seeds, scenarios, least):
    assert coverage(statistic, shape, seeds, scenarios) > least - SLACK


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seeds", [1, 3, 30])
def test_the_probability_of_improvement_is_covered_whatever_the_shape(shape, seeds):
    assert (
        min(coverage(beats_a_half, shape, seeds, *each) for each in ((4, 1), (1, 4))) > 0.95 - SLACK
    )


def test_estimates_by_hand():
    first, second = column(1, 101, 202, 9), column(1, 100, 200, np.nan)
    assert probability_of_improvement(first, second)[::3] == (pytest.approx(2.5 / 3), 3)
    assert probability_of_improvement(first + 1, second)[:3] == pytest.approx(
        (1, 0.025 ** (1 / 3), 1)
    )
    # With 2 degrees of freedom, t is 4.303.
    assert mean(first - second) == pytest.approx((1, -1.484, 3.484, 3), abs=1e-3)
    assert interquartile_mean(column(-99, 1, 3, 500)).value == 2
    assert np.isnan(mean(column(1, 2)).low)


def test_the_seeds_that_would_settle_a_claim():
    # The SD is 1. t / sqrt(n) is 1.049 at 6 seeds and 0.925 at 7, and below 0.5 from 18 on.
    one, half = mean(column(0, 1, 2)), mean(column(-0.5, 0.5, 1.5))
    assert seeds_to_exclude(one, 0) == 7
    assert verdict([one, half]) == "Open: 18 seeds would support it"
    assert verdict([half, mean(column(0, -1, -2))]) == "Open: 7 seeds would contradict it"
    assert verdict([mean(column(-1, 0, 1))]) == "Open: 10,000 seeds would not settle it"
    assert verdict([one, mean(column(5))]) == "Open: it takes at least 3 seeds to judge"


def test_settled_claims():
    above, across, below = Estimate(5, 1, 9, 3), Estimate(5, -1, 11, 3), Estimate(-5, -9, -1, 3)
    assert verdict([above, above]) == verdict([below], margin=10) == "Supported"
    assert verdict([across, below]) == "Contradicted"
