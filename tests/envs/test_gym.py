import copy
import pickle
import sys
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
from conftest import run
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import ClipReward

from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.scoring import Scorer

DARKENING = "episode_tics: 20\nmaps: [{light: 255}, {light: 0}, {test_only: true}]"
ONE_MAP, STREAM = "crlmaze:CRLMaze-v0", "crlmaze:CRLMazeStream-v0"


@pytest.fixture
def darkening(tmp_path):
    (path := tmp_path / "dark.yaml").write_text(DARKENING)
    return path


def vector(*arguments, **options):
    return closing(gymnasium.make_vec(*arguments, **options))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["CRLMaze-v0", "CRLMazeStream-v0"])
def test_check_env(name):
    with gymnasium.make(f"crlmaze:{name}", scenario="Texture") as env:
        check_env(env.unwrapped)


def test_an_episode():
    with gymnasium.make(ONE_MAP, scenario="texture", map=2) as env:
        frame, _ = env.reset(seed=0)
        assert (frame.shape, frame.dtype) == ((120, 160, 3), np.uint8)
        steps = [env.step(0) for _ in range(250)]
        assert [step[1:4] for step in steps] == [(-4, False, False)] * 249 + [(-4, False, True)]
        assert not np.array_equal(steps[-1][0], steps[-2][0])
        with pytest.raises(ResetNeeded):
            env.step(0)
        env.reset()
        with pytest.raises(InputError, match="actions 0"):
            env.step(-1)
        with pytest.raises(InputError, match="no options, got 'map'"):
            env.reset(options={"map": 1})


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        (ONE_MAP, "map", 4),
        (ONE_MAP, "map", 0),
        (ONE_MAP, "scenario", "x"),
        (ONE_MAP, "resolution", "1x1"),
        (ONE_MAP, "threads", 0),
        (ONE_MAP, "steps_per_map", 10),
        (STREAM, "map", 1),
    ],
)
def test_bad_arguments(make, name, key, value):
    with pytest.raises(InputError, match=key):
        make(name, **{key: value})


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_calls_out_of_order(make):
    env = make(ONE_MAP, render_mode="rgb_array").unwrapped
    calls = [partial(env.step, env.action_space.sample()), env.render]
    for call in calls:
        with pytest.raises(ResetNeeded):
            call()
    env.close()
    for call in [*calls, env.reset]:
        with pytest.raises(ClosedEnvironmentError):
            call()


def test_pickups_are_counted_by_kind_and_do_not_show_the_map(tmp_path):
    (path := tmp_path / "equal.yaml").write_text("""
        episode_tics: 120
        every_map:
          tic_reward: 0
          forward_reward: 0
          objects: {column: {reward: 1, initial: 900}, lantern: {reward: 1, initial: 0, every: 0}}
        maps:
          - objects: {ruby: {look: red_column, reward: 100, initial: 900, every: 0}}
          - objects:
              column: {initial: 0, every: 0}
              lantern: {initial: 900}
              gem: {look: red_column, reward: 100, initial: 900, every: 0}
    """)
    with gymnasium.make(STREAM, scenario=path, steps_per_map=30) as env:
        for small, large in [("column", "ruby"), ("lantern", "gem")]:
            nothing = env.reset(seed=0)[1]["pickups"]
            assert [*nothing.items()] == [("column", 0), ("lantern", 0), ("ruby", 0), ("gem", 0)]
            total = 0
            for step in range(30):
                _, reward, _, _, info = env.step(2 if step % 4 else 0)
                total += reward
                assert info == {"pickups": nothing | {small: total % 100, large: total // 100}}
            assert total % 100 and total // 100


@pytest.mark.parametrize("make", [gymnasium.make, partial(gymnasium.make_vec, num_envs=2)])
def test_copies_play_on_from_the_same_place(make, darkening):
    env = make(STREAM, scenario=darkening, steps_per_map=4)
    unused, action = copy.deepcopy(env), np.full(env.action_space.shape, 2)
    assert data_equivalence(unused.reset(seed=3), env.reset(seed=3), exact=True)
    for _ in range(2):
        env.step(action), unused.step(action)
    copies = [unused, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    darkening.unlink()

    def play_on(env):
        with closing(env):
            return (*(env.step(action) for _ in range(3)), env.reset())

    expected = play_on(env)
    assert expected[-1][0].mean() < 50
    assert all(data_equivalence(play_on(other), expected, exact=True) for other in copies)


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 2},
        {"vectorization_mode": "sync"},
        {"vectorization_mode": "async"},
        {"wrappers": [partial(ClipReward, min_reward=-4)]},
    ],
    ids=["threads", "sync", "async", "wrappers"],
)
def test_every_kind_of_vector_plays_the_same_stream(options, darkening):
    def play(**options):
        with vector(STREAM, 2, scenario=darkening, steps_per_map=20, **options) as envs:
            return envs.reset(seed=0), [envs.step(np.array([0, 1])) for _ in range(24)]

    first, steps = play(**options)
    np.testing.assert_equal((first, steps), play())
    frames, rewards, terminated, truncated, _ = zip(*steps, strict=True)
    assert [ended.all() for ended in truncated] == ([False] * 4 + [True, False]) * 4
    assert [reward[0] for reward in rewards] == [-4, -4, -4, -4, -4, 0] * 4
    assert [frame.mean() > 50 for frame in frames] == [True] * 11 + [False] * 13
    assert not np.any(terminated)


def test_a_vectors_wrappers_apply():
    with vector(ONE_MAP, 1, wrappers=[partial(ClipReward, min_reward=-1)]) as envs:
        envs.reset(seed=0)
        assert envs.step([0])[1] == [-1]


def test_a_vector_is_made_again_from_its_spec():
    with (
        vector(STREAM, 3, steps_per_map=9) as envs,
        vector(EnvSpec.from_json(envs.spec.to_json())) as again,
    ):
        assert (again.num_envs, again.spec) == (3, envs.spec)


def test_a_vectors_seeds_and_mask():
    with vector(ONE_MAP, 2) as envs:
        frames, following = envs.reset(seed=4)[0], envs.reset()[0]
        assert not np.array_equal(*frames)
        assert np.array_equal(envs.reset(seed=[5, 4])[0], frames[::-1])
        assert np.array_equal(envs.reset(seed=[None, 5])[0], [following[1], frames[1]])
        everyone = {"reset_mask": np.array([True, True])}
        assert np.array_equal(envs.reset(seed=4, options=everyone)[0], frames)
        with pytest.raises(InputError, match="a list of 2"):
            envs.reset(seed=[1])
        with pytest.raises(InputError, match="reset_mask"):
            envs.reset(options={"reset_mask": np.array([True, False])})


def test_scoring_is_the_same_singly_and_in_batches(tmp_path):
    (path := tmp_path / "dark.yaml").write_text(DARKENING.replace("20", "200"))
    single, batched = Scorer(path, episodes=3), Scorer(path, episodes=3)
    assert single.score(lambda frame: 0, 1) == [-200] * 3
    row = single.score(lambda frame: frame.sum() % 3, 2)
    assert row == batched.score(lambda frames: frames.sum((1, 2, 3)) % 3, 2, batched=True)
    single.save(tmp_path)
    assert pd.read_csv(tmp_path / "matrix.csv").equals(single.matrix)
    assert single.matrix["mean_return"].tolist() == [-200] * 3 + row


def test_a_policy_with_memory_is_reset_before_each_episode(darkening):
    class Counter(list):
        def reset(self):
            self.append(0)

        def __call__(self, frame):
            self[-1] += 1
            return 0

    Scorer(darkening, episodes=2).score(counts := Counter(), 1)
    assert counts == [5] * 6


def test_the_ppo_example(working_copy, monkeypatch):
    # Beside other tests, torch's threads would spend most of their time waiting for each other.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    options = ["--scenario", "tiny", "--steps", "100", "--instances", "2", "--episodes", "2"]
    assert "A = " in run([sys.executable, SHIPPED / "examples/ppo.py", *options])
    matrix = pd.read_csv("results/ppo/matrix.csv")
    assert matrix[["trained_through", "tested_on"]].values.tolist() == [
        [1, 1],
        [1, 2],
        [2, 1],
        [2, 2],
    ]
