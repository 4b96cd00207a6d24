import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
from conftest import run
from gymnasium.utils.env_checker import check_env

from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.scoring import Scorer

DARKENING = "episode_tics: 20\nmaps: [{light: 255}, {light: 0}, {test_only: true}]"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["CRLMaze-v0", "CRLMazeStream-v0"])
def test_check_env(name):
    with gymnasium.make(f"crlmaze:{name}", scenario="Texture") as env:
        check_env(env.unwrapped)


def test_an_episode():
    with gymnasium.make("crlmaze:CRLMaze-v0", scenario="texture", map=2) as env:
        frame, _ = env.reset(seed=0)
        assert (frame.shape, frame.dtype) == ((120, 160, 3), np.uint8)
        steps = [env.step(0)[1:] for _ in range(250)]
        assert steps == [(-4, False, False, {})] * 249 + [(-4, False, True, {})]
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(0)
        env.reset()
        with pytest.raises(InputError, match="actions 0"):
            env.step(-1)


@pytest.mark.parametrize(
    "arguments", [{"map": 4}, {"map": 0}, {"scenario": "x"}, {"resolution": "1x1"}]
)
def test_bad_arguments(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        gymnasium.make("crlmaze:CRLMaze-v0", **arguments)


def test_the_vector_stream_changes_map_with_no_signal(tmp_path):
    (path := tmp_path / "dark.yaml").write_text(DARKENING)
    envs = gymnasium.make_vec("crlmaze:CRLMazeStream-v0", 3, scenario=path, steps_per_map=30)
    envs.reset(seed=0)
    steps = [envs.step(np.zeros(3, int)) for _ in range(30)]
    envs.close()
    frames, rewards, terminated, truncated, infos = zip(*steps, strict=True)
    assert [bool(ended.all()) for ended in truncated] == [
        False,
        False,
        False,
        False,
        True,
        False,
    ] * 5
    assert [reward[0] for reward in rewards] == [-4, -4, -4, -4, -4, 0] * 5
    assert [frame.mean() > 50 for frame in frames] == [True] * 11 + [False] * 19
    assert not np.any(terminated) and not any(infos)


def test_scoring_is_the_same_singly_and_in_batches(tmp_path):
    (path := tmp_path / "dark.yaml").write_text(DARKENING.replace("20", "200"))
    single, batched = Scorer(path, episodes=3), Scorer(path, episodes=3)
    assert single.score(lambda frame: 0, 1) == [-200] * 3
    row = single.score(lambda frame: frame.sum() % 3, 2)
    assert row == batched.score(lambda frames: frames.sum((1, 2, 3)) % 3, 2, batched=True)
    single.save(tmp_path)
    assert pd.read_csv(tmp_path / "matrix.csv").equals(single.matrix)
    assert single.matrix["mean_return"].tolist() == [-200] * 3 + row


def test_a_policy_with_memory_is_reset_before_each_episode(tmp_path):
    class Counter(list):
        def reset(self):
            self.append(0)

        def __call__(self, frame):
            self[-1] += 1
            return 0

    (path := tmp_path / "dark.yaml").write_text(DARKENING)
    Scorer(path, episodes=2).score(counts := Counter(), 1)
    assert counts == [5] * 6


def test_the_ppo_example(working_copy):
    options = ["--scenario", "tiny", "--steps", "100", "--instances", "2", "--episodes", "2"]
    assert "A = " in run([sys.executable, SHIPPED / "examples/ppo.py", *options])
    matrix = pd.read_csv("results/ppo/matrix.csv")
    assert matrix[["trained_through", "tested_on"]].values.tolist() == [
        [1, 1],
        [1, 2],
        [2, 1],
        [2, 2],
    ]
