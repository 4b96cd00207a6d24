import warnings

import pytest
from synthetic import Folder

from crlmaze.analysis.data import load_results
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path, strategies=["naive", "l2"], override={"updates": 2})


def loaded(path, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return load_results(path, **options), [str(warning.message) for warning in caught]


def test_seeds_are_a_count_or_a_list(folder):
    for seed in (0, 1, 100):
        folder.add("texture", "naive", seed)
    for seeds, expected in ((None, [0, 1, 100]), (2, [0, 1]), ([100], [100])):
        results, messages = loaded(folder.path, seeds=seeds)
        assert results.metrics["seed"].tolist() == expected and not messages
    assert loaded(folder.path, seeds=3)[1] == ["Left out: no run has finished on the seeds [2]"]


def test_it_warns_of_failed_unfinished_and_untested_runs(folder):
    folder.add("texture", "naive", 0)
    folder.fail("texture", "naive", 1, "the loss is not finite")
    folder.fail("texture", "naive", 2, "")
    folder.add("texture", "l2", 0)
    (folder.path / "runs/texture/l2/seed0/evaluation.json").unlink()
    assert [message.partition("texture/")[2] for message in loaded(folder.path)[1]] == [
        "l2/seed0 has not been tested",
        "naive/seed1 failed: the loss is not finite",
        "naive/seed2 is unfinished",
    ]
    with pytest.raises(InputError, match="seed1 failed: the loss is not finite"):
        load_results(folder.path, seeds=[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent_code": "edited"}, "Different code of the learner a2c"),
        ({"map_digests": ["x", "y", "z"]}, "other strategies in maps"),
    ],
)
def test_it_warns_of_strategies_that_cannot_be_compared(folder, change, message):
    folder.add("texture", "naive", 0)
    folder.add("texture", "l2", 0, **change)
    (found,) = loaded(folder.path)[1]
    assert message in found


def test_published_runs_count_as_the_released_learners(folder):
    published = folder.path / "runs/light"
    folder.add("texture", "l2", 0)
    published.symlink_to(SHIPPED / "results/published/light")
    assert not loaded(folder.path, seeds=1)[1]
    folder.add("texture", "l2", 0, agent_code="edited")
    assert "Different code" in loaded(folder.path, seeds=1)[1][0]


def test_external_scores_have_no_log_and_one_shape(folder):
    folder.add("texture", "ppo", 0, returns=5)
    results = load_results(folder.path)
    assert results.metrics["A"].tolist() == [5] and results.runs["kind"].tolist() == ["external"]
    assert results.log.empty and "episode_return" in results.log
    folder.add("texture", "ppo", 1, joint=True)
    with pytest.raises(InputError, match="only after the last"):
        load_results(folder.path)
